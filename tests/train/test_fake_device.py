"""The path for a device other than the CPU, on fake tensors: one left on the host raises, and so does reading one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from architectures import PAIRS
from test_top_layers import small_inputs, with_stored_states
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode

from raydebias.data.groups import GROUP, SHORTCUT
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.definitions.plugins import built_in
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.train.inputs import prepare_inputs
from raydebias.train.learner import FeatureBias, FrozenBias, Learner
from raydebias.train.predict import evaluating
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

ROWS = np.arange(12)
FAKE = Workers(torch.device("meta"))


@pytest.fixture(autouse=True)
def autocast_knows_no_meta(monkeypatch):
    real = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda kind, *rest, **more: real("cpu", *rest, **more))


def step_and_predict(method, bias_model="bow", plant=None):
    chosen = Setting.of({"method": method, **({"bias_model": bias_model} if find_method(method).uses_bias else {})})
    sites = ["ab"[row % 2] for row in ROWS]
    train = replace(generate("validation").take(ROWS), extra={GROUP: sites, SHORTCUT + "words": sites})
    config = ModelConfig("scratch", architecture="infersent" if method.startswith("adv_") else "transformer")
    inputs = prepare_inputs(*load_start(config, NLI_LABELS, train), NLI_LABELS, train, train, chosen.bias_models)
    classifier, logits = classifier_for(inputs.start.build()), np.zeros((len(ROWS), 3), np.float32)

    def bias(name):
        if chosen.frozen:
            return FrozenBias(logits, FAKE)
        model = find_bias_model(name)
        encoder = classifier if model.reads == "encoder" else None
        return FeatureBias(model, 8, inputs.features[name], NLI_LABELS, FAKE, encoder)

    prepared = {"conf_reg": logits, "ngram_reweight": logits[:, 0]}.get(method)
    learner = Learner(classifier, list(map(bias, chosen.bias_models)), prepared, chosen, inputs, "fp32", FAKE, logits)
    learner.to(FAKE.device).train()
    if plant:
        classifier.register_forward_hook(lambda _, __, outputs: outputs | {"logits": plant(outputs["logits"])})
    with FakeTensorMode(allow_non_fake_inputs=True):
        weights = [weight for weight in learner.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(learner(ROWS, 0.5)["loss"], weights, allow_unused=True)
        with evaluating(classifier):
            predicted = classifier(inputs.tokens.take(ROWS))["logits"]
    return {each.device.type for each in (*gradients, predicted) if each is not None}, tuple(predicted.shape)


@pytest.mark.parametrize("method", sorted(set(built_in("raydebias.methods")) - {"mce_ci"}))
def test_every_method_stays_on_the_device(method):
    assert step_and_predict(method) == ({"meta"}, (12, 3))


@pytest.mark.parametrize("bias_model", sorted(built_in("raydebias.models.bias")))
def test_every_bias_model_stays_on_the_device(bias_model):
    assert step_and_predict("poe", bias_model) == ({"meta"}, (12, 3))


def test_mce_ci_reads_only_to_end_its_newton_iterations(monkeypatch):
    with pytest.raises(DataDependentOutputException):
        step_and_predict("mce_ci")
    monkeypatch.setattr(torch.Tensor, "__bool__", lambda _: False)
    assert step_and_predict("mce_ci") == ({"meta"}, (12, 3))


@pytest.mark.parametrize("top", [1, 2])
@pytest.mark.parametrize("kind", ["bert", "deberta-v3"])
def test_a_step_on_stored_layers_stays_on_the_device(tmp_path, monkeypatch, kind, top):
    inputs, _ = small_inputs(kind, tmp_path, generated=replace(PAIRS.take([1, 3]), extra={"kind": ["a/b"] * 2}))
    chosen = Setting.of({"anchor": 2, "mix": "a/b"})
    inputs = replace(inputs, tokens=with_stored_states(inputs, (top,), Workers())).for_run(chosen.rows)
    classifier, before = classifier_for(inputs.start.with_top(top).build()), np.zeros((7, 3), np.float32)
    learner = Learner(classifier, [], None, chosen, inputs, "fp32", FAKE, before).train().to(FAKE.device)
    monkeypatch.setattr("raydebias.models.fast_path.state_cache.allowance", lambda _: 10**9)
    monkeypatch.setattr("raydebias.models.tokens.StoredStates.read", None)
    learner(np.arange(6), 0.5)  # the states move to the device
    with FakeTensorMode(allow_non_fake_inputs=True):
        gradient = torch.autograd.grad(learner(np.arange(6), 0.5)["loss"], classifier.model.classifier.weight)[0]
    assert gradient.device.type == "meta"


def test_a_planted_host_tensor_and_a_planted_read_are_found():
    with pytest.raises(RuntimeError, match="two devices"):
        step_and_predict("none", plant=lambda logits: logits + torch.ones(3))
    with pytest.raises(DataDependentOutputException):
        step_and_predict("none", plant=lambda logits: logits * logits.sum().item())
