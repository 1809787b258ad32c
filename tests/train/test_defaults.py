"""The default rate, a frozen bias model's fit, stated limits, damaged files, and the reach of a code hash."""

import importlib
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import transformers
from architectures import PAIRS, save_small
from fitting import LocalFitter
from support import SMALL, as_json, refusal, serial

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.io import checksummed
from raydebias.io.storage import Store
from raydebias.methods import Method, Parameter
from raydebias.models.config import Lora, ModelConfig
from raydebias.models.default_rate import suited_rate
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.plan.code_parts import source_hash_of, users_packages
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting

FROZEN = Setting.of({"method": "poe", "bias_model": "hypothesis_ngrams", "frozen": True})


def inputs_of(train, bias_model="hypothesis_ngrams"):
    start, tokenizer = load_start(ModelConfig("scratch", width=8, layers=1), NLI_LABELS, train)
    return prepare_inputs(start, tokenizer, NLI_LABELS, train, generate("validation"), [bias_model])


def flipped(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


DAMAGES = {"halved": lambda content: content[: len(content) // 2], "flipped": flipped}


@pytest.mark.parametrize(
    ("width", "layers", "trained", "adapters", "rate"),
    [
        (128, 2, False, False, 3e-4),
        (768, 12, False, False, 2e-5),
        (768, 6, True, False, 9e-6),
        (768, 6, False, True, 3e-4),
    ],
)
def test_the_default_rate_follows_the_model(width, layers, trained, adapters, rate):
    assert suited_rate(transformers.BertConfig(hidden_size=width, num_hidden_layers=layers), trained, adapters) == rate


def test_a_study_records_its_defaults_and_keeps_them(tmp_path, monkeypatch):
    words = (
        *SMALL,
        "--trials",
        0,
        "--set",
        "search.methods=[]",
        "--set",
        "train.lr=null",
        "--set",
        "model.max_length=null",
    )
    assert as_json("study", "demo", "--out", tmp_path / "a", *words, "--serial", "--dry-run")["search_runs"] == 1
    first = serial(tmp_path / "a", *words, "--seeds", 0)
    stored = json.loads((tmp_path / "a/study.json").read_text())["spec"]
    assert (stored["train"]["lr"], stored["model"]["max_length"]) == (3e-3, 128)
    monkeypatch.setattr("raydebias.models.default_rate._HIGHEST", 1e-5)
    again = serial(tmp_path / "a", *words, "--seeds", 1)
    assert set(first.runs) < set(again.runs) and [run.recipe["lr"] for run in again.where()] == [3e-3, 3e-3]


def frozen_logits(inputs, **recipe):
    fitted = (fitter := LocalFitter(inputs, TrainConfig(precision="fp32", **recipe), 0)).fit(FROZEN)
    return next(iter(fitter.results.values()))["logits"], fitted


def test_a_frozen_bias_model_converges_at_any_rate_and_memorises_nothing():
    train = generate("train").take(range(300))
    logits, fitted = frozen_logits(inputs := inputs_of(train), bias_lr=1e-9)
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert fitted.bias_accuracy > 0.8 and chances[range(len(chances)), inputs.labels].mean() > 0.65
    # Each row has a word of its own, and its label is noise.
    labels = np.random.RandomState(0).choice(NLI_LABELS, 300).tolist()
    inputs = inputs_of(replace(train, hypothesis=[f"word{row}" for row in range(300)], label=labels))
    assert (frozen_logits(inputs)[0].argmax(1) == inputs.labels)[:300].mean() < 0.45


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_each_bias_model_trains_beside_adapters_in_each_precision(precision, tmp_path):
    save_small("bert", tmp_path)
    names = ["hypothesis", "hypothesis_ngrams", "bow", "overlap", "weak"]
    start, tokenizer = load_start(ModelConfig(str(tmp_path), lora=Lora(2)), NLI_LABELS, PAIRS)
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, PAIRS, PAIRS, names)
    for name in names:
        for frozen in {True, name == "weak"}:
            setting = Setting.of({"method": "poe", "bias_model": name, "frozen": frozen})
            fitted = LocalFitter(inputs, TrainConfig(precision=precision, bias_epochs=1), 0).fit(setting)
            assert fitted.bias_accuracy in (0, 0.25, 0.5, 0.75, 1) and fitted.logits(inputs.tokens).shape == (8, 3)


def test_weights_that_do_not_fit_are_an_error(tmp_path):
    save_small("bert", tmp_path)
    for lora in (None, Lora(2)):
        start, _ = load_start(ModelConfig(str(tmp_path), lora=lora), NLI_LABELS, PAIRS)
        trained = weights_of(start.build())
        fewer = {name: array for name, array in start.weights.items() if "layer.1" not in name}
        headless = {name: array for name, array in start.weights.items() if name != "classifier.bias"}
        for unfit in (
            start.after(trained | {"renamed": np.zeros(1, np.float32)}),
            replace(start, weights=headless).after(
                {name: trained[name] for name in trained if name != "classifier.bias"}
            ),
            replace(start, weights=fewer),
        ):
            with pytest.raises(RaydebiasError, match="do not fit the model"):
                unfit.build()


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, tmp_path):
    inputs, recipe = inputs_of(generate("train").take(range(240))), TrainConfig(batch_size=8, bias_epochs=1)
    fitter = LocalFitter(inputs, recipe, 0, checkpoints=Checkpoints(Store(str(tmp_path)), 0))
    expected, newest = fitter.fit(FROZEN).logits(inputs.tokens), max(tmp_path.glob("*.safetensors"))
    newest.write_bytes(DAMAGES[damage](newest.read_bytes()))
    again = fitter.fit(FROZEN)
    assert again.history.resumed_at == [10] and np.array_equal(again.logits(inputs.tokens), expected)


def test_a_kept_file_with_a_changed_byte_is_made_again(tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 2)
    record = serial(folder := tmp_path / "study", *words)
    first, second = (folder / "trials" / run.run_id for run in record.where(stage="confirm"))
    whole = {path: path.read_bytes() for path in (first / "model.safetensors", second / "logits.safetensors")}
    for path, content in whole.items():
        path.write_bytes(flipped(content))
    assert "damaged" in refusal("export", folder, "--config", "baseline", "--out", tmp_path / "model")
    serial(folder, *words)
    assert {path: path.read_bytes() for path in whole} == whole


def test_no_changed_byte_of_a_sealed_file_goes_unnoticed():
    for content, read in (
        (checksummed.from_arrays({"a": np.arange(3.0)}), checksummed.arrays_in),
        (checksummed.from_values({"seconds": 12.5}), checksummed.values_in),
    ):
        assert list(read(content)) in (["a"], ["seconds"])
        for at in range(len(content)):
            assert read(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]) is None
            assert read(content[:at]) is None


@pytest.mark.parametrize(
    ("change", "limit"),
    [
        ("train.epochs=1000000000", "from 1 to 10,000"),
        ("train.bias_epochs=1000000000", "from 1 to 10,000"),
        ("train.batch_size=1000000000", "from 1 to 65,536"),
        ("model.layers=1000000000", "at most 256"),
        ("grid=[{epochs: 1000000}]", "from 1 to 10,000"),
        ("grid=[{method: poe, bias_model: bow, bias_capacity: 100000}]", "from 0 to 8,192"),
        ("train={epochs: 10000, batch_size: 1}", "the limit is 10,000,000"),
    ],
)
def test_a_huge_number_is_refused_with_its_limit(change, limit, tmp_path):
    assert limit in refusal("study", "demo", "--serial", "--out", tmp_path / "out", "--set", change)


def test_a_parameter_cannot_hide_a_part_of_the_recipe():
    with pytest.raises(RaydebiasError, match="cannot be named 'warmup'"):
        Method(lambda logits, warmup: logits, parameters={"warmup": Parameter(3)})


REACHED = {  # the loss's imports, how it gets its scale, and the module that holds it
    "a module's helper": ("from lab import util", "util.scale()", "lab/util"),
    "a module's constant": ("import lab.util", "lab.util.SCALE", "lab/util"),
    "a table": ("from lab import util", "util.TABLE['a']", "lab/util"),
    "another package's helper": ("from tools import scale", "scale()", "tools"),
    "another package": ("import tools", "tools.scale()", "tools"),
    "a late import": ("def late():\n from lab import util\n return util.scale()", "late()", "lab/util"),
}


@pytest.fixture
def write_package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").touch()

    def forget():
        for name in ("lab", "lab.loss", "lab.util", "tools"):
            sys.modules.pop(name, None)

    def write(kind, scale):
        imports, value, home = REACHED[kind]
        loss = f"def loss(logits, labels): return {value} * torch.nn.functional.cross_entropy(logits, labels)"
        (tmp_path / "lab/loss.py").write_text(
            f"import torch, raydebias\n{imports}\n{loss}\nMINE = raydebias.Method(loss)\n"
        )
        (tmp_path / f"{home}.py").write_text(
            f"SCALE = {scale}\nTABLE = {{'a': {scale}}}\ndef scale(): return {scale}.0\n"
        )
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("lab.loss").MINE

    yield write
    forget()


@pytest.mark.parametrize("kind", REACHED)
def test_a_helper_is_hashed_however_it_is_reached(kind, write_package):
    hashes = []
    for scale in (1, 2, 1):
        method = write_package(kind, scale)
        hashes.append(source_hash_of("lab.loss:MINE"))
    assert hashes[0] == hashes[2] != hashes[1]
    packages = users_packages({("raydebias.methods", "lab.loss:MINE"): method})
    assert packages == {"lab", REACHED[kind][2].partition("/")[0]}


def test_another_packages_helper_travels_with_the_loss(write_package, tmp_path):
    from ray import cloudpickle

    method = write_package("another package", 7)
    modules = [sys.modules[name] for name in users_packages({("raydebias.methods", "lab.loss:MINE"): method})]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    sent = cloudpickle.dumps(method.loss.__globals__["tools"])
    for module in modules:
        cloudpickle.unregister_pickle_by_value(module)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).scale())"
    assert subprocess.check_output([sys.executable, "-c", code], input=sent, cwd=tmp_path.parent).strip() == b"7.0"


def test_a_study_refuses_an_edited_helper(write_package, tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", "grid=[{method: 'lab.loss:MINE'}]")
    write_package("a module's helper", 1)
    serial(tmp_path / "a", *words)
    write_package("a module's helper", 2)
    assert "of lab.loss:MINE was" in refusal("study", "demo", "--out", tmp_path / "a", *words, "--serial")
