"""Repairing a trained model: frozen lower layers, their stored states, the anchor, and the untouched original."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from architectures import PAIRS, save_small
from support import as_json, assert_records_agree, command, refusal, serial

from raydebias.data.generated import generate
from raydebias.data.labels import NLI_LABELS
from raydebias.data.pairs import words as words_of
from raydebias.execution import trial
from raydebias.files import to_json_lines
from raydebias.losses import poe_distil
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.loading import load_start, weights_of
from raydebias.spec.file import read_study
from raydebias.steps.graph import Workbench
from raydebias.steps.runs import LocalFitter
from raydebias.steps.stored_layers import TRAINING, LayerPlan, StoredLayers
from raydebias.study.gathering import gather_data
from raydebias.train.inputs import frozen_on, prepare_inputs
from raydebias.train.learner import Learner
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def small_inputs(kind, folder, dropout=0, **more):
    save_small(kind, folder)
    start, tokenizer = load_start(ModelConfig(str(folder), dropout=dropout), NLI_LABELS, PAIRS)
    return prepare_inputs(start, tokenizer, NLI_LABELS, PAIRS, PAIRS.take([0]), [], **more), tokenizer


def with_stored_states(inputs, tops, workers):
    bench = Workbench(inputs, TrainConfig(precision="fp32"), None, workers, texts={TRAINING: inputs.tokens})
    return LayerPlan(tops, shards=2).attached(bench.texts, inputs.tokens, lambda step: step.make(bench))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("top", [1, 2, 3])
@pytest.mark.parametrize("kind", ["bert", "roberta", "electra", "distilbert", "gpt2"])
def test_logits_and_gradients_are_the_stock_models_with_those_layers_frozen(tmp_path, kind, top, device):
    inputs, tokenizer = small_inputs(kind, tmp_path)
    stock, ours = inputs.start.build().to(device), classifier_for(inputs.start.with_top(top).build()).to(device).train()
    rows = (tokenizer(*pair, return_tensors="pt").to(device) for pair in PAIRS.texts())
    expected = torch.cat([stock(**row).logits for row in rows])
    expected.square().sum().backward()
    lower = ("embed", "wte", "wpe", *(f".{layer}." for layer in range(3 - top)))
    wanted = {name: weight.grad for name, weight in stock.named_parameters() if not any(x in name for x in lower)}
    ways = [(inputs.tokens, 1e-4)]
    if kind in ("bert", "roberta", "electra"):  # their states are stored in float16
        ways.append((with_stored_states(inputs, (1, 2, 3), Workers(torch.device(device))), 5e-3))
    for tokens, tolerance in ways:
        ours.zero_grad()
        (logits := ours(tokens.take(np.arange(4)))["logits"]).square().sum().backward()
        torch.testing.assert_close(logits, expected, atol=tolerance, rtol=0)
        found = {name: weight.grad for name, weight in ours.model.named_parameters() if weight.requires_grad}
        largest = max(gradient.abs().max().item() for gradient in wanted.values())
        torch.testing.assert_close(found, wanted, atol=tolerance * largest, rtol=0)
    assert weights_of(ours.model).keys() == wanted.keys()


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_only_the_layers_that_train_have_dropout(tmp_path, kind):
    classifier = classifier_for(small_inputs(kind, tmp_path, dropout=0.3)[0].start.with_top(1).build()).train()
    drops = {name: part.training for name, part in classifier.named_modules() if isinstance(part, torch.nn.Dropout)}
    assert drops == {name: ".2." in name or name == "model.dropout" for name in drops}


def test_stored_states_are_not_used_once_a_first_stage_has_changed_those_layers(tmp_path):
    inputs, _ = small_inputs("bert", tmp_path)
    stored = replace(inputs, tokens=with_stored_states(inputs, (1, 2), Workers()))
    recipe, second = TrainConfig(top_layers=2, lr=0.05, epochs=4), Setting.of({"from_baseline": True, "top_layers": 1})
    fitted = LocalFitter(stored, recipe, 0).fit(second)
    whole = classifier_for(inputs.start.after(weights_of(fitted.classifier.model)).build()).eval()
    assert fitted.logits(stored.tokens) == pytest.approx(whole(inputs.tokens)["logits"].detach().numpy(), abs=1e-4)


def test_poe_distil_is_its_formula_and_moves_only_the_main_model():
    z, u, z0 = (torch.randn(4, 3, generator=torch.manual_seed(i), requires_grad=True) for i in range(3))
    target = z0.softmax(1) / u.softmax(1) ** 0.7
    target = target / target.sum(1, keepdim=True)
    (loss := poe_distil(z, u, z0, alpha=0.7)).backward()
    assert loss.item() == pytest.approx((target * (target / z.softmax(1)).log()).sum(1).mean().item(), abs=1e-6)
    assert u.grad is None and z0.grad is None and torch.allclose(z.grad, (z.softmax(1) - target) / 4, atol=1e-6)


def test_the_anchor_takes_the_place_of_the_loss_on_ordinary_rows_only(tmp_path):
    inputs, _ = small_inputs("bert", tmp_path, generated=replace(PAIRS.take([1, 3]), extra={"kind": ["a/b"] * 2}))
    setting = Setting.of({"anchor": 2, "mix": "a/b"})
    inputs, before = inputs.for_run(setting.rows), np.random.RandomState(0).randn(7, 3).astype(np.float32)
    learner = Learner(
        model := classifier_for(inputs.start.build()), [], None, setting, inputs, "fp32", Workers(), before
    )
    p, p0 = model(inputs.tokens)["logits"].softmax(1).detach().numpy(), torch.tensor(before).softmax(1).numpy()
    kept = 2 * (p0 * np.log(p0 / p)).sum(1)
    expected = (kept[0] + kept[2] - np.log(p[5, inputs.labels[5]])) / 3
    assert learner(np.array([0, 5, 2]), 0)["loss"].item() == pytest.approx(expected, rel=1e-4)


def test_a_frozen_bias_model_learns_from_the_whole_training_set():
    whole, setting = generate("train").take(range(1500)), Setting.of({"method": "reweight", "bias_model": "bow"})
    start, tokenizer = load_start(ModelConfig("scratch", width=8, layers=1), NLI_LABELS, whole)

    def accuracy(rows):
        given = whole.take(range(6)), generate("validation"), ["bow"], None, None
        inputs = prepare_inputs(start, tokenizer, NLI_LABELS, *given, frozen_on(rows, [setting], TrainConfig()))
        return LocalFitter(inputs, TrainConfig(), 0).fit(replace(setting, bias_capacity=0)).bias_accuracy

    assert accuracy(whole) > 0.85 > 0.7 > accuracy(whole.take(range(6)))


def test_the_rows_on_which_the_bias_model_is_most_confident_are_mixed_in_first(data_dir):
    def full_overlap(**changes):
        changes |= {
            "search.augment": [],
            "search.mix": ["wanli/train"],
            "search.ranges.mix_pairs": {"low": 9, "high": 500},
        }
        changes |= {"search.ranges.augment_pairs": None, "data.train": "snli/train_sample3000"}
        added = gather_data(read_study("hans_sweep", changes)["cpu"], data_dir, None).added
        return np.mean([set(words_of(claim)) <= set(words_of(premise)) for premise, claim in added.texts()])

    assert full_overlap() > 0.8 > 0.3 > full_overlap(**{"data.confident_first": {"wanli/train": None}})


@pytest.fixture(scope="module")
def repair(tmp_path_factory):
    """The study that `init --model` writes for a model that has learnt the generated task's shortcut."""
    home = tmp_path_factory.mktemp("repair")
    as_json("train", "generated/train", "--model", "scratch", "--set", "train.lr=0.003", "--out", home / "model")
    for split, rows in {"train": 2000, "test": 600, "challenge": 600}.items():
        (home / f"{split}.jsonl").write_text(to_json_lines(generate(split).records()[:rows]))
    files = (
        "--train",
        home / "train.jsonl",
        "--validation",
        home / "test.jsonl",
        "--challenge",
        home / "challenge.jsonl",
    )
    assert command("init", "--model", home / "model", *files, "--out", home / "repair.yaml").code == 0
    grid = [{"method": "poe", "bias_model": "hypothesis", "from_baseline": True, "interpolate": 0.5, "epochs": 1}]
    changes = {"search.methods": ["poe_distil"], "search.deeper": {"top_layers": 2}, "grid": grid, "confirm.within": 50}
    changes |= {"train.lr": 0.01, "train.epochs": 2, "confirm.pareto": 0, "search.ranges.lr.high": 0.02}
    words = ["--trials", 1, "--seeds", 2, *(x for k, v in changes.items() for x in ("--set", f"{k}={json.dumps(v)}"))]
    made, work = Counter(), trial.work

    def damaging_once(load, job, *rest):
        work(load, job, *rest)
        made[job.step] += 1
        if isinstance(job.step, StoredLayers) and job.step.texts == TRAINING and made[job.step] == 1:
            path = load.results.store.folder / load.results.name_of(job.step)
            path.write_bytes(path.read_bytes()[:-2] + b"??")

    with mock.patch.object(trial, "work", damaging_once):
        serial(home / "study", *words, study=home / "repair.yaml")
    return home, words, made


def test_stored_layers_are_made_once_and_again_if_damaged(repair):
    made = {step.texts: count for step, count in repair[2].items() if isinstance(step, StoredLayers)}
    assert made == {TRAINING: 2, "hypothesis": 1, "selection": 1, "tests": 1}
    assert not (repair[0] / "study/cache").exists()


def test_the_original_is_scored_untouched_and_is_the_reference(repair):
    record = assert_records_agree(repair[0] / "study")
    found = json.loads(record.paths.summary.read_text())
    original, *others = found["configs"]
    (test_set,) = record.spec.data.test_objectives[1].sets
    (repair[0] / "part.jsonl").write_text(to_json_lines(record.sets[test_set].pairs.records()))
    (scores,) = as_json("evaluate", repair[0] / "model", repair[0] / "part.jsonl")["sets"].values()
    assert (original["name"], original["n"], original["y"]) == ("original", 1, pytest.approx(scores["accuracy"]))
    assert all(config["difference"] == pytest.approx(config["y"] - original["y"]) for config in others)
    assert "poe_distil" in found["recommended"] and not found["missing"]
    assert [run.setting.recipe["top_layers"] for run in record.where(origin="deeper")] == [2]


def test_a_run_keeps_what_changed_and_exports_a_whole_model(repair, tmp_path):
    home = repair[0]
    before = safetensors.numpy.load_file(home / "model/model.safetensors")
    for config in ("baseline", "poe hypothesis:384 from_baseline epochs=1 interpolate=0.5", "original"):
        exported = as_json("export", home / "study", "--config", config, "--out", out := tmp_path / config[:4])
        after = safetensors.numpy.load_file(out / "model.safetensors")
        changed = {name for name in before if not np.array_equal(before[name], after[name])}
        if config == "original":
            assert not changed
        else:
            kept = safetensors.numpy.load_file(home / "study/trials" / exported["run_id"] / "model.safetensors")
            assert changed <= kept.keys() == {name for name in before if "embed" not in name and ".0." not in name}
    classify = transformers.pipeline("text-classification", str(out))
    assert classify({"text": "it is hot", "text_pair": "it is hot"})["label"] in NLI_LABELS


def test_layers_that_would_not_fit_the_disk_are_recomputed_to_the_same_result(repair, tmp_path):
    home, words, _ = repair
    words = [*words, "--trials", 0, "--seeds", 0, "--set", "grid=[]", "--set", "search.deeper=null"]
    dry = ("study", home / "repair.yaml", "--serial", *words, "--dry-run", "--out", tmp_path / "study")
    with mock.patch("raydebias.execution.machine.Machine.has_room_now", return_value=False):
        assert as_json(*dry)["stores_layers"]
        with mock.patch("raydebias.plan.layers._free_bytes", return_value=10**6):
            plan, record = as_json(*dry), serial(tmp_path / "study", *words, study=home / "repair.yaml")
    assert not plan["stores_layers"] and 10**6 < plan["stored_layers_bytes"] < 10**7
    stored = assert_records_agree(home / "study")
    for run in record.where():
        name = record.spec.data.validation
        assert record.logits(run, name) == pytest.approx(stored.logits(run, name), abs=0.1)


def test_a_new_set_is_scored_without_training(repair, tmp_path):
    home, words, _ = repair
    folder = shutil.copytree(home / "study", tmp_path / "study")
    with mock.patch("raydebias.train.fit.optimise", side_effect=AssertionError):
        record = serial(
            folder, *words, "--set", "data.also=[generated/validation_sample60]", study=home / "repair.yaml"
        )
    assert all(run.has_score("generated/validation_sample60") for run in record.where(stage="confirm"))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (["train.top_layers=1"], "pretrained transformer"),
        (["grid=[{anchor: 1}]"], "is not trained for these labels"),
        (["grid=[{method: poe_distil, bias_model: bow}]"], "is not trained for these labels"),
    ],
)
def test_what_needs_a_trained_model_is_refused_without_one(tmp_path, changes, said):
    words = [word for change in changes for word in ("--set", change)]
    assert said in refusal("study", "demo", "--serial", "--dry-run", "--out", tmp_path / "study", *words)


def test_init_writes_a_study_of_snli_and_hans_for_a_model_alone(tmp_path):
    save_small("bert", tmp_path / "nli")
    assert command("init", "--model", tmp_path / "nli", "--out", tmp_path / "s.yaml").code == 0
    spec = read_study(str(tmp_path / "s.yaml"))["cpu"]
    assert (spec.model.name, spec.data.train, spec.train.top_layers) == (str(tmp_path / "nli"), "snli/train", 1)
    save_small("bert", tmp_path / "moods", labels=("sad", "glad"))
    assert "sad, glad" in refusal("init", "--model", tmp_path / "moods", "--out", tmp_path / "t.yaml")
