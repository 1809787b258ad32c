"""Decoders' templates, LoRA, several models in one study, and models that are too large."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from architectures import PAIRS, save_small, small_config
from fitting import LocalFitter
from support import as_json, command, refusal, serial

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.io.storage import Store
from raydebias.models import adapters
from raydebias.models.checkpoints.files import save_model
from raydebias.models.classifier import Batching, classifier_for
from raydebias.models.config import Lora, ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.memory_needs import require_room
from raydebias.models.model_loader import load_start
from raydebias.models.tokens import tokenise
from raydebias.record.folder import Record
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting

RECIPE = TrainConfig(epochs=12, batch_size=4, lr=1e-2, precision="fp32")


def save_untuned(kind, folder, texts=None):
    """With GPT-2's own class of tokenizer, which has no pad token, and here pads on the left."""
    torch.manual_seed(0)
    transformers.AutoModel.from_config(small_config(kind, pad_token_id=None, eos_token_id=0)).save_pretrained(folder)
    untrained = transformers.GPT2Tokenizer(padding_side="left")
    untrained.train_new_from_iterator([texts or PAIRS.premise], 400).save_pretrained(folder)
    return str(folder)


def fitter_for(folder, recipe=RECIPE, checkpoints=None, **options):
    start, tokenizer = load_start(ModelConfig(str(folder), max_length=48, **options), NLI_LABELS, PAIRS)
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, PAIRS, PAIRS, ["hypothesis"])
    return LocalFitter(inputs, recipe, 0, checkpoints=checkpoints), tokenizer


def chances(classify, pairs):
    answers = classify(
        [{"text": a, "text_pair": b} for a, b in pairs.texts()], top_k=None, truncation=True, batch_size=3
    )
    return np.array([[next(x["score"] for x in row if x["label"] == name) for name in NLI_LABELS] for row in answers])


def softmax(logits):
    return torch.as_tensor(logits).softmax(1).numpy()


@pytest.mark.parametrize(
    ("template", "joined"),
    [(None, "a dog\na tree\n"), ("P:{premise} H:{hypothesis}?", "P:a dog H:a tree?"), ("", "a doga tree")],
)
def test_the_template_travels_in_the_tokenizer(template, joined, tmp_path):
    fitter, tokenizer = fitter_for(save_untuned("gpt2", tmp_path / "source"), template=template)
    fitted = fitter.fit(Setting())
    save_model(fitted.classifier.model, tokenizer, tmp_path / "trained")
    classify = transformers.pipeline("text-classification", str(tmp_path / "trained"), device="cpu")
    assert classify.tokenizer.decode(classify.tokenizer("a dog", "a tree")["input_ids"]) == joined
    assert chances(classify, PAIRS) == pytest.approx(softmax(fitted.logits(fitter.inputs.tokens)[:4]), abs=1e-4)
    cut = tokenizer.decode(tokenise(tokenizer, ["a dog " * 99], ["a tree"]).values[:, 0])
    assert cut.endswith(joined.partition("dog")[2]) and cut.count("dog") <= 32  # of 64 tokens


def test_rows_end_to_end_give_the_stock_logits_and_gradients(tmp_path):
    fitter, tokenizer = fitter_for(save_untuned("gpt2", tmp_path), dropout=0)
    tokens, found = fitter.inputs.tokens.take(np.arange(24) % 7), []  # several lines
    ours = classifier_for(model := fitter.inputs.start.build())
    stock = fitter.inputs.start.after(weights_of(model)).build()
    assert ours.batching is Batching.END_TO_END
    for logits, own in ((ours(tokens)["logits"], model), (stock(**ours.padded(tokens)).logits, stock)):
        logits.square().sum().backward()
        found.append([logits, *(weight.grad for weight in own.parameters())])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["gpt2", "bert", "modernbert", "deberta-v2"])
def test_only_the_adapters_and_the_head_train_and_they_merge(kind, tmp_path):
    save_small(kind, tmp_path)
    fitter, _ = fitter_for(tmp_path, lora=Lora(2))
    start, tokens = fitter.inputs.start, fitter.inputs.tokens
    fitted = fitter.fit(Setting.of({"method": "poe", "bias_model": "hypothesis", "lora_rank": 3}))
    kept, body = weights_of(model := fitted.classifier.model), f"{model.base_model_prefix}."
    assert all("lora_" in name or not name.startswith(body) for name in kept)
    assert {len(array) for name, array in kept.items() if "lora_A" in name} == {3}
    assert all(np.abs(array).max() > 0 for name, array in kept.items() if "lora_B" in name)
    merged = start.merged(kept)
    assert merged.state_dict().keys() == start.weights.keys()
    assert np.array_equal(merged.get_input_embeddings().weight.detach(), start.embeddings())
    with torch.no_grad():
        assert classifier_for(merged.eval())(tokens)["logits"].numpy() == pytest.approx(fitted.logits(tokens), abs=1e-3)


def test_an_interpolation_of_adapters_is_that_of_the_whole_weights(tmp_path):
    fitter, _ = fitter_for(save_untuned("gpt2", tmp_path), lora=Lora(2, alpha=3))
    settings = [{}, {"from_baseline": True}, {"from_baseline": True, "interpolate": 0.3}]
    trained = (weights_of(fitter.fit(Setting.of(each)).classifier.model) for each in settings)
    first, last, mixed = (weights_of(fitter.inputs.start.merged(each)) for each in trained)
    assert max(np.abs(first[name] - last[name]).max() for name in first if "attn" in name) > 1e-3
    for name, array in mixed.items():
        np.testing.assert_allclose(array, 0.7 * first[name] + 0.3 * last[name], atol=1e-5)


def test_resuming_and_gradient_checkpointing_change_no_weight(tmp_path):
    source, store = save_untuned("llama", tmp_path / "source"), Store(str(tmp_path / "work"))
    whole, resumed = (
        fitter_for(source, checkpoints=Checkpoints(store, 0), lora=Lora(2))[0].fit(Setting()) for _ in "ab"
    )
    expected = weights_of(whole.classifier.model)
    assert resumed.history.resumed_at == [10]
    np.testing.assert_equal(weights_of(resumed.classifier.model), expected)
    saved = [name for name in safetensors.numpy.load(store.read(store.names()[-1])) if name.startswith("model/")]
    assert sorted(saved) == sorted(f"model/classifier.model.{name}" for name in expected)
    plain, lean = (
        fitter_for(source, lora=Lora(2, dropout=0), gradient_checkpointing=on)[0].fit(Setting()).classifier.model
        for on in (False, True)
    )
    assert lean.is_gradient_checkpointing
    torch.testing.assert_close(weights_of(lean), weights_of(plain), atol=1e-3, rtol=0)


def test_frozen_weights_train_in_bf16_and_are_scored_whole(tmp_path):
    source, recipe = save_untuned("gpt2", tmp_path), replace(RECIPE, epochs=1, precision="bf16")
    low = fitter_for(source, replace(recipe, score_in_fp32=False), lora=Lora(2))[0].fit(Setting()).classifier.model
    assert {(w.requires_grad, w.dtype) for w in low.parameters() if w.ndim > 1} == {
        (False, torch.bfloat16),
        (True, torch.float32),
    }
    fitter = fitter_for(source, recipe, lora=Lora(2))[0]
    model = fitter.fit(Setting()).classifier.model
    assert np.array_equal(model.get_input_embeddings().weight, fitter.inputs.start.embeddings())


def test_targets_choose_the_layers(tmp_path):
    model = fitter_for(source := save_untuned("llama", tmp_path), lora=Lora(targets=("q_proj",)))[
        0
    ].inputs.start.build()
    assert adapters.has_adapters(model) and all("q_proj" in name for name in weights_of(model) if "lora" in name)
    with pytest.raises(RaydebiasError, match="'query' is not one of down_proj"):
        fitter_for(source, lora=Lora(targets=("query",)))


def test_a_model_too_large_is_refused_before_its_weights_are_read(tmp_path):
    transformers.LlamaConfig(hidden_size=2**17, num_hidden_layers=25, num_attention_heads=64).save_pretrained(
        tmp_path / "huge"
    )
    for words in (
        ("train", "generated/train", "--model", tmp_path / "huge", "--out", tmp_path / "out"),
        (
            "study",
            "demo",
            "--serial",
            "--out",
            tmp_path / "out",
            "--set",
            f"model={{name: {tmp_path}/huge, width: null}}",
        ),
        ("evaluate", tmp_path / "huge", "generated/test"),
    ):
        assert re.search(r"billion weights. Loading it needs at least [\d,.]+ GB", refusal(*words))
    transformers.GPT2Config().save_pretrained(tmp_path / "gpt2")  # 0.5 GB
    with pytest.raises(RaydebiasError, match=r"Training it needs at least 2.0 GB.*model.lora.rank=8"):
        require_room(ModelConfig(str(tmp_path / "gpt2")), 10**9)
    require_room(ModelConfig(str(tmp_path / "gpt2"), lora=Lora()), 10**9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("model.lora.rank=4", "only to a pretrained"),
        ("grid=[{lora_rank: 4}]", "needs adapters"),
        ("model={name: a/b, width: null, template: '{hypothesis}'}", "needs {premise} and then"),
        ("models={a: {model: {width: 8}}}", "No entry of grid names"),
    ],
)
def test_a_mistake_is_named(change, cause, tmp_path):
    assert cause in refusal("study", "demo", "--out", tmp_path / "out", "--set", change)


@pytest.mark.slow
def test_a_study_over_a_decoder_with_lora_and_an_encoder(tmp_path):
    rows, folder = generate("train"), tmp_path / "study"
    source = save_untuned("gpt2", tmp_path / "source", rows.premise[:300] + rows.hypothesis[:300])
    decoder = {"model": {"name": source, "width": None, "max_length": 48, "lora": {"rank": 2}}}
    decoder |= {"search": {"ranges": {"lr": None, "lora_rank": {"low": 3, "high": 4}}}}
    changes = {
        "models": {"decoder": decoder, "small": {"model": {"width": 8, "layers": 1}}},
        "grid": [{"model": ["small", "decoder"], "method": "poe", "bias_model": "hypothesis_ngrams"}],
        "search.methods": [],
        "data.train_rows": 200,
        "data.in_domain": {"select": "generated/validation_sample60", "test": "generated/test_sample60"},
        "data.out_of_domain": {"select": "generated/challenge_dev_sample60", "test": "generated/challenge_sample60"},
        "train.epochs": 1,
    }
    words = ["--trials", 1, "--seeds", 2, *(f"--set={key}={json.dumps(value)}" for key, value in changes.items())]
    found = as_json("study", "demo", "--serial", "--out", folder, *words)
    record, other = Record.open(folder / "decoder"), Record.open(folder / "small")
    assert list(found["baselines"]) == list(found["methods"]["poe"]["models"]) == ["small", "decoder"]
    own = json.loads((folder / "decoder/frontier.json").read_text())["configs"]
    gain = found["methods"]["poe"]["models"]["decoder"]
    assert gain["difference"] == pytest.approx(next(c["y"] for c in own if c["name"] == gain["name"]) - own[0]["y"])
    assert record.where(origin="sampled")[0].setting.values()["lora_rank"] in (3, 4) and not other.spec.model.lora
    assert 'href="decoder/report.html"' in (folder / "report.html").read_text()
    assert as_json("report", folder) == found and "Give one of them" in refusal(
        "export", folder, "--out", tmp_path / "x"
    )
    again = serial(folder / "decoder", *words, "--model", "decoder")
    assert again.runs.keys() == record.runs.keys() and "--model decoder" in again.manifest.command

    run, pairs = record.where(config="baseline", seed=1)[0], record.sets["generated/test_sample60"].pairs
    assert all("lora" in name or "score" in name for name in safetensors.numpy.load_file(record.weights(run)))
    for name, flags in {"merged": [], "adapter": ["--adapter"]}.items():
        assert command("export", folder / "decoder", "--config", "baseline", "--out", tmp_path / name, *flags).code == 0
        code = re.search("```python\n(.*)```", (tmp_path / name / "README.md").read_text(), re.DOTALL)[1]
        exec(code.replace("THIS_FOLDER", str(tmp_path / name)), scope := {})
        expected = softmax(record.logits(run, "generated/test_sample60"))
        assert chances(scope["classify"], pairs) == pytest.approx(expected, abs=1e-4)
        assert (tmp_path / name / "model.safetensors").exists() == (name == "merged")
