"""The loop on the generated task, whose truth is known."""

import functools
import json
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from fitting import LocalFitter
from support import ROOT, TINY

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import Pairs
from raydebias.io.storage import Store
from raydebias.models.bias import Corpus, find_bias_model, overlap
from raydebias.models.bias_network import BiasHead
from raydebias.models.checkpoints.files import save_model
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.models.tokens import tokenise
from raydebias.plan.identity import steps_basis
from raydebias.record.folder import Record
from raydebias.train.inputs import prepare_inputs
from raydebias.train.learner import FeatureBias, FrozenBias, Learner
from raydebias.train.loop import Diverged
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

RECIPE = TrainConfig(batch_size=64, lr=3e-3, bias_lr=1e-2, precision="fp32")


def setting(method="none", bias_model=None, **values):
    return Setting.of({"method": method, **({"bias_model": bias_model} if bias_model else {}), **values})


def accuracy(fitted, tokenizer, split):
    pairs = generate(split)
    predicted = fitted.logits(tokenise(tokenizer, pairs.premise, pairs.hypothesis)).argmax(1)
    return np.mean(np.array(NLI_LABELS)[predicted] == pairs.label)


def small_inputs(config, bias_models=(), rows=600):
    train = generate("train").take(range(rows))
    start, tokenizer = load_start(config, NLI_LABELS, train)
    return prepare_inputs(start, tokenizer, NLI_LABELS, train, generate("validation"), bias_models), tokenizer


def test_the_baseline_takes_the_shortcut(generated):
    fitted = LocalFitter(generated[0], RECIPE, 0).fit(setting())
    assert accuracy(fitted, generated[1], "test") > 0.85 and accuracy(fitted, generated[1], "challenge") < 0.2


@pytest.mark.parametrize("method", ["poe", "dfl", "mce", "reweight", "learned_mixin"])
def test_debiasing_recovers_the_rule(generated, method):
    fitted = LocalFitter(generated[0], RECIPE, 0).fit(setting(method, "hypothesis_ngrams"))
    assert accuracy(fitted, generated[1], "challenge") > 0.8 and fitted.bias_accuracy > 0.85


def test_mce_cis_bias_model_is_scored_after_its_recalibration(generated):
    assert LocalFitter(generated[0], RECIPE, 1).fit(setting("mce_ci", "hypothesis_ngrams")).bias_accuracy > 0.8


def learner_for(inputs, chosen, biases):
    torch.manual_seed(0)
    classifier = classifier_for(inputs.start.build())
    return Learner(classifier, biases(classifier), None, chosen, inputs, "fp32", Workers())


def shared_encoder_bias(inputs, classifier):
    return FeatureBias(
        find_bias_model("hypothesis"), 8, inputs.features["hypothesis"], NLI_LABELS, Workers(), classifier
    )


@pytest.mark.parametrize("method", ["poe", "dfl", "rubi", "mce"])
def test_a_bias_model_learns_its_own_loss_and_never_trains_the_encoder(generated, method):
    inputs = generated[0]
    learner = learner_for(inputs, setting(method, "hypothesis"), lambda main: [shared_encoder_bias(inputs, main)])
    measures = learner(np.arange(30), 0.0)
    head, encoder = list(learner.biases.parameters()), list(learner.classifier.parameters())
    assert set(torch.autograd.grad(measures["bias_loss"], encoder, retain_graph=True, allow_unused=True)) == {None}
    total, own = (torch.autograd.grad(measures[key], head, retain_graph=True) for key in ("loss", "bias_loss"))
    assert all(map(torch.allclose, total, own)) == (method != "mce")


def test_annealing_ends_at_the_bias_to_the_power_four_fifths(generated):
    inputs, rows = generated[0], np.arange(30)
    logits = np.random.RandomState(0).randn(30, 3).astype(np.float32)

    def loss(progress, **values):
        chosen = setting("poe", "bow", frozen=True, **values)
        return learner_for(inputs, chosen, lambda _: [FrozenBias(logits, Workers())])(rows, progress)["loss"].item()

    assert loss(0.0, anneal=True) == pytest.approx(loss(0.0))
    assert loss(1.0, anneal=True) == pytest.approx(loss(1.0, alpha=0.8))


def test_a_hypothesis_only_model_cannot_see_the_premise():
    pairs = Pairs("", ["it is true that", "on day it is false"], ["clearly the door is open"] * 2, ["neutral"] * 2)
    start, tokenizer = load_start(ModelConfig("scratch"), NLI_LABELS, generate("validation"))
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, pairs, pairs, ["hypothesis", "hypothesis_ngrams"])
    ngrams = FeatureBias(
        find_bias_model("hypothesis_ngrams"), 4, inputs.features["hypothesis_ngrams"], NLI_LABELS, Workers()
    )
    for bias in (shared_encoder_bias(inputs, classifier_for(start.build()).train()), ngrams):
        torch.testing.assert_close(*bias(np.arange(2)), atol=1e-6, rtol=0)


def test_overlap_features():
    premises, claims = ["The cat sat on a mat."] * 3, ["a mat", "The mat sat", "at s"]
    parses = ["( ( The cat ) ( sat ( on ( a mat ) ) ) )"] * 3
    found = overlap.features(Corpus(premises, claims, 3, parses))
    assert found[:, [0, 1, 5]].tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert found[:, 2].tolist() == pytest.approx([2 / 6, 3 / 6, 0])


def test_capacity_is_the_hidden_width_and_overlap_splits_the_rest_evenly():
    linear, wide = (BiasHead(find_bias_model("overlap"), capacity, 5, False, NLI_LABELS) for capacity in (0, 7))
    assert [tuple(w.shape) for w in linear.parameters() if w.ndim > 1] == [(2, 5)]
    assert [tuple(w.shape) for w in wide.parameters() if w.ndim > 1] == [(7, 5), (7, 7), (2, 7)]
    logits = wide(torch.randn(4, 5))
    assert torch.equal(logits[:, 1], logits[:, 2])


class Killed(Exception):
    pass


@pytest.mark.parametrize("damage", [False, True])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, damage):
    inputs, _ = small_inputs(ModelConfig("scratch", dropout=0.1), ["bow"])
    recipe, chosen = replace(RECIPE, batch_size=16, epochs=2, precision="auto"), setting("mce", "bow", bias_capacity=8)
    whole = LocalFitter(inputs, recipe, 3).fit(chosen)

    def die(history, _):
        if history.step == 60:
            raise Killed

    fitter = LocalFitter(inputs, recipe, 3, checkpoints=Checkpoints(Store(str(tmp_path)), 0))
    with pytest.raises(Killed):
        fitter.fit(chosen, die)
    if damage:
        newest = max(tmp_path.iterdir())
        newest.write_bytes(newest.read_bytes()[:-100])
    resumed = fitter.fit(chosen)
    assert resumed.history.resumed_at == [40 if damage else 50]
    torch.testing.assert_close(resumed.classifier.state_dict(), whole.classifier.state_dict(), atol=0, rtol=0)


def test_frozen_models_are_shared_but_never_across_data():
    train = generate("train").take(range(200))
    start, tokenizer = load_start(ModelConfig("scratch"), NLI_LABELS, train)
    fitter = LocalFitter(prepare_inputs(start, tokenizer, NLI_LABELS, train, train.take([0]), ["bow"]), RECIPE, 0)

    def made_after(chosen):
        fitter.fit(chosen)
        return len(fitter.results)

    assert made_after(setting("reweight", "bow")) == made_after(setting("learned_mixin", "bow")) == 1
    assert made_after(setting("reweight", "bow", bias_capacity=0)) == 2
    manifest = Record.open(ROOT / "tests/fixtures/format-2").manifest
    for name, about in manifest.splits.items():
        reordered = replace(manifest, splits=manifest.splits | {name: replace(about, hash="other")})
        assert steps_basis(reordered) != steps_basis(manifest)


def test_fp16_skips_a_step_that_overflows_resumes_its_scale_and_learns_as_float32_does(tmp_path):
    inputs, tokenizer = small_inputs(ModelConfig("scratch", dropout=0), rows=1280)
    recipe = replace(RECIPE, precision="fp16", batch_size=32)
    fitter = LocalFitter(inputs, recipe, 0, checkpoints=Checkpoints(Store(str(tmp_path)), 0))
    with mock.patch("torch.amp.GradScaler", functools.partial(torch.amp.GradScaler, init_scale=2.0**22)):
        whole = fitter.fit(setting())
        resumed = fitter.fit(setting())
    notes = json.loads(safetensors.numpy.load_file(max(tmp_path.iterdir()))["notes"].tobytes())
    assert 1 < notes["scaler"]["scale"] < 2**22 and resumed.history.resumed_at == [30]
    torch.testing.assert_close(resumed.classifier.state_dict(), whole.classifier.state_dict(), atol=0, rtol=0)
    exact = LocalFitter(inputs, replace(recipe, precision="fp32"), 0).fit(setting())
    assert accuracy(whole, tokenizer, "validation") == pytest.approx(accuracy(exact, tokenizer, "validation"), abs=0.03)
    assert accuracy(whole, tokenizer, "validation") > 0.8


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_nan_loss_is_an_error(generated):
    with pytest.raises(Diverged, match="NaN"):
        LocalFitter(generated[0], replace(RECIPE, lr=1e30), 0).fit(setting())


SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
FAMILIES = {
    "roberta": lambda **both: transformers.RobertaConfig(pad_token_id=0, **SMALL, **both),
    "electra": lambda **both: transformers.ElectraConfig(embedding_size=16, **SMALL, **both),
    "distilbert": lambda **both: transformers.DistilBertConfig(dim=32, n_layers=2, n_heads=4, hidden_dim=64, **both),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_other_encoders_train(generated, tmp_path, family):
    torch.manual_seed(0)
    config = FAMILIES[family](vocab_size=len(generated[1]), initializer_range=0.15)
    save_model(transformers.AutoModel.from_config(config), generated[1], tmp_path)
    inputs, tokenizer = small_inputs(ModelConfig(str(tmp_path), dropout=0), ["hypothesis"], 3000)
    fitted = LocalFitter(inputs, replace(RECIPE, batch_size=32), 0).fit(
        setting("rubi_log", "hypothesis", bias_capacity=8)
    )
    assert accuracy(fitted, tokenizer, "validation") > 0.75


def test_training_starts_from_an_earlier_models_weights_in_any_label_order(generated, tmp_path):
    model = LocalFitter(generated[0], RECIPE, 0).fit(setting(), rows=np.arange(100)).classifier.model
    save_model(model, generated[1], tmp_path)
    start, _ = load_start(ModelConfig(str(tmp_path), max_length=32), NLI_LABELS[::-1], generate("validation"))
    assert np.array_equal(start.weights["classifier.weight"], weights_of(model)["classifier.weight"][::-1])
    assert set(start.weights) == set(weights_of(model))


def test_infersent_trains_on_glove_vectors_and_on_a_hub_models_table(tmp_path):
    random = np.random.RandomState(0)
    words = ("clearly", "maybe", "oddly", "true", "false", "the", ". . .")
    (tmp_path / "glove.txt").write_text("".join(f"{word} {' '.join(map(str, random.randn(8)))}\n" for word in words))
    for source in ({"vectors": str(tmp_path / "glove.txt")}, {"name": TINY}):
        inputs, tokenizer = small_inputs(ModelConfig(architecture="infersent", width=16, **source), rows=2000)
        fitted = LocalFitter(inputs, replace(RECIPE, lr=1e-2, batch_size=32), 0).fit(setting())
        assert accuracy(fitted, tokenizer, "validation") > 0.85
        tokens = inputs.tokens.take(np.arange(3))
        assert fitted.logits(tokens)[:1] == pytest.approx(fitted.logits(tokens.take(np.arange(1))), abs=1e-5)
    (tmp_path / "glove.txt").write_text("the 1 2\ntrue 1 x\n")
    with pytest.raises(RaydebiasError, match="line 2"):
        small_inputs(ModelConfig(architecture="infersent", vectors=str(tmp_path / "glove.txt")))


def test_training_needs_only_torch_transformers_numpy_and_pyarrow(tmp_path):
    code = f"""
import sys
from importlib.machinery import PathFinder
absent, find = "ray optuna mlflow pandas pydantic scipy sklearn datasets pooch".split(), PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
sys.path.insert(0, {str(ROOT / "benchmarks")!r})
import pyarrow.parquet, train_speed
from raydebias.data import pairs
from raydebias.data.named_sets import generated
pyarrow.parquet.write_table(pyarrow.Table.from_pylist(generated.generate("validation").records()), "a.parquet")
train = pairs.read_pairs(train_speed.Path("a.parquet"))
bench = train_speed.Bench("scratch", train, train, 32, 2, ["overlap"])
print(bench.ours(bench.rows)[0] > 0)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).strip() == "True"
