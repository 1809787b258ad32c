"""Frozen lower layers, their stored states, and the losses that stay near the start. Needs no Ray or MLflow."""

import uuid
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from architectures import PAIRS, save_small
from fitting import LocalFitter

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.io.storage import Store
from raydebias.losses import poe_distil
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.fast_path import state_cache
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.steps.graph import Workbench
from raydebias.steps.stored_layers import TRAINING, LayerPlan
from raydebias.train.inputs import converging_bias_models, prepare_inputs
from raydebias.train.learner import Learner
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def small_inputs(kind, folder, dropout=0, **more):
    """Loading gets no rows, since checking their words needs icu4py, which `make gpu-check` may lack."""
    save_small(kind, folder)
    start, tokenizer = load_start(ModelConfig(str(folder), dropout=dropout), NLI_LABELS, PAIRS.take([]))
    return prepare_inputs(start, tokenizer, NLI_LABELS, PAIRS, PAIRS.take([0]), [], **more), tokenizer


def with_stored_states(inputs, tops, workers):
    bench = Workbench(inputs, TrainConfig(precision="fp32"), None, workers, texts={TRAINING: inputs.tokens})
    return LayerPlan(tops, shards=2).attached(
        bench.texts, inputs.tokens, lambda step: step.make(bench), uuid.uuid4().hex
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("top", [1, 2, 3])
@pytest.mark.parametrize("kind", ["bert", "roberta", "electra", "deberta-v3", "distilbert", "gpt2"])
def test_logits_and_gradients_are_the_stock_models_with_those_layers_frozen(tmp_path, kind, top, device):
    inputs, tokenizer = small_inputs(kind, tmp_path)
    stock, ours = inputs.start.build().to(device), classifier_for(inputs.start.with_top(top).build()).to(device).train()
    rows = (tokenizer(*pair, return_tensors="pt").to(device) for pair in PAIRS.texts())
    expected = torch.cat([stock(**row).logits for row in rows])
    expected.square().sum().backward()
    lower = ("embed", "wte", "wpe", "encoder.LayerNorm", *(f".{layer}." for layer in range(3 - top)))
    wanted = {name: weight.grad for name, weight in stock.named_parameters() if not any(x in name for x in lower)}
    ways = [(inputs.tokens, 1e-4)]
    if kind in ("bert", "roberta", "electra", "deberta-v3"):  # their states are stored in float16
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


@pytest.mark.parametrize("kind", ["bert", "deberta-v3"])
def test_frozen_weights_are_never_copied_or_written(tmp_path, kind):
    """They are mapped read-only, as from Ray's object store, where a write would end the process."""
    inputs, _ = small_inputs(kind, tmp_path)
    for name, array in inputs.start.weights.items():
        np.save(tmp_path / f"{name}.npy", array)
        inputs.start.weights[name] = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
    recipe, checkpoints = TrainConfig(top_layers=1, epochs=12), Checkpoints(Store(str(tmp_path / "saved")), 0)
    for _ in range(2):
        fitted = LocalFitter(inputs, recipe, 0, checkpoints=checkpoints).fit(Setting())
    assert fitted.history.resumed_at
    for name, weight in fitted.classifier.model.named_parameters():
        assert np.shares_memory(weight.detach().numpy(), inputs.start.weights[name]) != weight.requires_grad, name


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
        inputs = prepare_inputs(
            start, tokenizer, NLI_LABELS, *given, rows, converging_bias_models([setting], TrainConfig())
        )
        return LocalFitter(inputs, TrainConfig(), 0).fit(replace(setting, bias_capacity=0)).bias_accuracy

    assert accuracy(whole) > 0.85 > 0.7 > accuracy(whole.take(range(6)))


@pytest.mark.parametrize("device", DEVICES)
def test_a_device_holds_the_stored_states_once_if_it_has_room(tmp_path, device):
    workers = Workers(torch.device(device))
    tokens = with_stored_states(small_inputs("bert", tmp_path)[0], (1, 2), workers).take(np.array([3, 0, 4, 1]))
    with mock.patch.object(state_cache, "allowance", return_value=100):
        assert state_cache.gathered(tokens, 2, workers.device) is None
    with mock.patch.object(state_cache, "allowance", return_value=10**9):
        expected = tokens.stored.read(2, tokens.lengths)
        state_cache.gathered(tokens, 2, workers.device)
        for piece in tokens.stored.pieces:
            piece[2][:] = 0  # a second reading does not go back to the host
        assert np.array_equal(state_cache.gathered(tokens, 2, workers.device).cpu(), expected)
    state_cache.release()
