"""Training on each device, in each precision and in pieces. `make gpu-check` runs this without the other fixtures."""

import numpy as np
import pytest
import torch
from fitting import LocalFitter
from test_two_workers import CASES, assert_close, setting_of, trained

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.train.inputs import prepare_inputs
from raydebias.train.learner import Learner
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


def inputs_of(config, rows):
    train = generate("train").take(range(rows))
    return prepare_inputs(*load_start(config, NLI_LABELS, train), NLI_LABELS, train, train.take([0]), [])


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("case", CASES, ids=[setting_of(case).name for case in CASES])
def test_a_batch_in_pieces_gives_the_weights_of_a_whole_one_on_the_host(case, device):
    whole, pieces = trained(case, Workers()), trained(case, Workers(torch.device(device), pieces=3))
    assert np.linalg.norm(pieces["gradient"] - whole["gradient"]) < 1e-2 * np.linalg.norm(whole.pop("gradient"))
    for name, expected in whole.items():
        assert_close(pieces[name], expected, name, case)


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_piece_is_computed_again_with_the_same_dropout_and_only_one_is_held(device):
    inputs, rows = inputs_of(ModelConfig("scratch", dropout=0.3), 64), np.arange(64)
    classifier = classifier_for(inputs.start.build()).to(device).train()
    labels = torch.tensor(inputs.labels[rows], device=device)

    def gradient_and_held(loss):
        held = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda kept: held.append(kept.numel()) or kept, lambda x: x):
            value = loss()
        return torch.cat([each.flatten() for each in torch.autograd.grad(value, classifier.parameters())]), sum(held)

    def all_held():
        logits = [classifier(inputs.tokens.take(piece))["logits"] for piece in np.split(rows, 4)]
        return torch.nn.functional.cross_entropy(torch.cat(logits), labels)

    learner = Learner(classifier, [], None, Setting(), inputs, "fp32", Workers(torch.device(device), pieces=4))
    (ours, held), (expected, whole) = gradient_and_held(lambda: learner(rows, 0)["loss"]), gradient_and_held(all_held)
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-3)
    assert held < 0.3 * whole


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), GPU])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("architecture", ["transformer", "infersent"])
def test_half_precision_learns(architecture, precision, device):
    inputs = inputs_of(ModelConfig("scratch", architecture=architecture, width=16, dropout=0), 800)
    recipe = TrainConfig(lr=1e-2, batch_size=16, precision=precision, score_in_fp32=False)
    fitted = LocalFitter(inputs, recipe, 0, Workers(torch.device(device), pieces=2)).fit(Setting())
    assert (fitted.logits(inputs.tokens).argmax(1) == inputs.labels).mean() > 0.8
