"""Each loss against its formula in plain Python, and where its gradient goes."""

import subprocess
import sys
from math import exp, log

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import torch

from raydebias import Preparation, losses
from raydebias.definitions.plugins import built_in
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.errors import RaydebiasError
from raydebias.methods import Method, Parameter, adv_cls, adv_dat, find_method, mce_ci, ngram_reweight
from raydebias.train.learner import combine

Z, U, Y = [[2.0, 0.5, -1.0], [0.0, 1.0, 0.3]], [[1.0, -0.5, 0.2], [0.4, 2.0, -1.0]], [0, 2]
TEACHER = [0.3, 1.5, -0.2]


def soft(scores):
    return [exp(score) / sum(map(exp, scores)) for score in scores]


def ce(scores, y):
    return -log(soft(scores)[y])


def sigmoid(value):
    return 1 / (1 + exp(-value))


def product(z, u, power=1.0):
    return [log(p) + power * log(b) for p, b in zip(soft(z), soft(u), strict=True)]


def soft_targets(u, y):
    raised = [t ** (1 - soft(u)[y]) for t in soft(TEACHER)]
    return [each / sum(raised) for each in raised]


def entropy(chances):
    return -sum(p * log(p) for p in chances)


ROW = {
    "none": lambda z, u, y: ce(z, y),
    "poe": lambda z, u, y: ce(product(z, u), y),
    "rubi": lambda z, u, y: ce([z[i] * sigmoid(u[i]) for i in range(3)], y),
    "rubi_log": lambda z, u, y: ce([log(soft(z)[i]) + log(sigmoid(soft(u)[i])) for i in range(3)], y),
    "rubi_norm": lambda z, u, y: ce([z[i] * sigmoid(soft(u)[i]) for i in range(3)], y),
    "dfl": lambda z, u, y: (1 - soft(u)[y]) ** 2 * ce(z, y),
    "mce": lambda z, u, y: ce(product(z, u), y) + 0.5 * ce(u, y),
    "reweight": lambda z, u, y: 2 * (1 - soft(u)[y]) * ce(z, y) / (2 - soft(U[0])[0] - soft(U[1])[2]),
    "learned_mixin": lambda z, u, y: ce(product(z, u, 0.7), y) + 0.03 * entropy(soft([0.7 * v for v in u])),
    "conf_reg": lambda z, u, y: sum(target * ce(z, i) for i, target in enumerate(soft_targets(u, y))),
}


def call(name, z, u, **given):
    method = find_method(name)
    offered = {"logits": z, "bias_logits": u, "labels": torch.tensor(Y), "prepared": torch.tensor([TEACHER] * 2)}
    offered |= {"pooled": None, "head": lambda _: torch.tensor(0.7)}
    offered |= {key: each.default for key, each in method.parameters.items()} | given
    return method.loss(**{key: value for key, value in offered.items() if key in method.arguments})


@pytest.mark.parametrize("name", ROW)
def test_value_and_gradient_flow(name):
    z, u = torch.tensor(Z, requires_grad=True), torch.tensor(U, requires_grad=True)
    loss = call(name, z, u)
    assert loss.item() == pytest.approx(sum(map(ROW[name], Z, U, Y)) / 2, abs=1e-6)
    loss.backward()
    assert z.grad.abs().min() > 0
    assert (u.grad is not None) == (name == "mce")


def test_every_method_has_a_value_test():
    elsewhere = {"mce_ci", "ngram_reweight", "adv_cls", "adv_dat", "z_filter", "forgotten"}
    elsewhere |= {"group_balanced", "group_dro", "jtt", "dfr", "poe_distil"}
    assert set(built_in("raydebias.methods")) == {*ROW, *elsewhere}


def test_identities_and_parameters():
    z, u = torch.tensor(Z), torch.tensor(U)
    plain = call("none", z, u).item()
    assert call("dfl", z, u, gamma=0).item() == pytest.approx(plain)
    assert call("poe", z, 0 * u).item() == pytest.approx(plain)
    assert call("rubi", z, 0 * u).item() == pytest.approx(call("none", z / 2, u).item())
    expected = sum(ce(product(a, b, 2.5), y) for a, b, y in zip(Z, U, Y, strict=True)) / 2
    assert call("poe", z, u, alpha=2.5).item() == pytest.approx(expected)


def test_the_joint_term_alone_trains_mces_bias_model():
    u = torch.tensor(U, requires_grad=True)
    call("mce", torch.tensor(Z), u, w=0).backward()
    expected = [
        [(p - (i == y)) / 2 for i, p in enumerate(soft(product(a, b)))] for a, b, y in zip(Z, U, Y, strict=True)
    ]
    torch.testing.assert_close(u.grad, torch.tensor(expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", [*ROW, "mce_ci"])
def test_a_certain_bias_model_gives_finite_numbers(name, dtype):
    z = torch.tensor(Z, dtype=dtype, requires_grad=True)
    loss = call(name, z, torch.tensor([[100.0, -100, -100]] * 2, dtype=dtype), gamma=0.5)
    loss.backward()
    assert loss.dtype == torch.float32 and loss.isfinite() and z.grad.isfinite().all()


def recalibrated(logits, labels):
    x = scipy.special.log_softmax(logits, axis=1)

    def scores(fit):
        return scipy.special.log_softmax(x + x @ fit[:9].reshape(3, 3) + fit[9:], axis=1)

    def objective(fit):
        return -scores(fit)[range(len(x)), labels].mean() + 0.002 * np.linalg.norm(fit[:9])

    return scores(scipy.optimize.minimize(objective, np.full(12, 0.01), tol=1e-9).x)


def test_mce_ci_matches_scipys_fit_and_differentiates_through_it():
    random, y = np.random.RandomState(0), np.arange(90) % 3
    z, u = (random.randn(90, 3) * 2 + signal * np.eye(3)[y] for signal in (2, 1))
    main, bias = recalibrated(z, y), recalibrated(u, y)
    expected = -(scipy.special.log_softmax(main + bias, axis=1) + 0.2 * bias)[range(90), y].mean()
    z, u, y = torch.tensor(z).float(), torch.tensor(u, requires_grad=True), torch.tensor(y)
    loss = mce_ci.mce_ci(z, u, y)
    assert loss.item() == pytest.approx(expected, abs=1e-3)
    # Recalibration undoes a constant added to a class, which a gradient that ignored the fit would not show.
    loss.backward()
    step = torch.tensor([0.05, 0, 0])
    slope = (mce_ci.mce_ci(z, u + step, y) - mce_ci.mce_ci(z, u - step, y)).item() / 0.1
    assert u.grad[:, 0].sum().item() == pytest.approx(slope, abs=1e-4)


def test_ngram_weights_flatten_a_give_away():
    claims = ["did not go"] * 40 + ["was a cat"] * 40
    labels = np.array([1] * 32 + [0] * 8 + [0, 1] * 20)
    weights = ngram_reweight.row_weights(
        Preparation(labels, claims, None, (), early_logits=None, groups=(), parameters={})
    )
    assert weights.min() >= 1 and weights[:32].max() == pytest.approx(1, abs=0.01)
    assert weights[:32].sum() / weights[:40].sum() < 0.65
    loss = ngram_reweight.ngram_reweight(torch.tensor(Z), torch.tensor(Y), torch.tensor([1.0, 3.0]))
    assert loss.item() == pytest.approx((ce(Z[0], 0) + 3 * ce(Z[1], 2)) / 2)


def test_adv_cls_reverses_the_encoders_gradient_and_not_the_adversarys():
    vector, scale = torch.tensor(U, requires_grad=True), torch.tensor(1.0, requires_grad=True)
    loss = adv_cls.adv_cls(torch.tensor(Z), torch.tensor(Y), vector, lambda v: scale * v, weight=0.5, reversal=0.2)
    assert loss.item() == pytest.approx(sum(ce(z, y) + 0.5 * ce(u, y) for z, u, y in zip(Z, U, Y, strict=True)) / 2)
    loss.backward()
    plain = 0.5 * (vector.detach().softmax(1) - torch.eye(3)[Y]) / 2
    torch.testing.assert_close(vector.grad, -0.2 * plain)
    torch.testing.assert_close(scale.grad, (plain * vector).sum())


def test_adv_dat_swaps_a_premise_blocks_its_gradient_and_reverses_the_other():
    premise, hypothesis = torch.tensor(Z, requires_grad=True), torch.tensor(U, requires_grad=True)
    loss = adv_dat.adv_dat(torch.tensor(Z), torch.tensor(Y), premise, hypothesis, torch.add, share=0.5)
    mixed = np.add(Z[1], U[0])
    assert loss.item() == pytest.approx((ce(mixed, 0) + ce(Z[1], 2)) / 2)
    loss.backward()
    assert premise.grad is None
    torch.testing.assert_close(hypothesis.grad[0], -(torch.tensor(soft(mixed)) - torch.eye(3)[0]) / 2)


def test_several_bias_models_add_logits_or_average_probabilities():
    z, u = torch.tensor(Z), torch.tensor(U)
    assert torch.equal(combine([z, u], find_method("poe").several), z + u)
    mean = (z.softmax(1) + u.softmax(1)) / 2
    torch.testing.assert_close(combine([z, u], find_method("dfl").several).softmax(1), mean)


def test_losses_import_without_ray():
    code = "import sys, raydebias.losses; print({'ray', 'mlflow', 'optuna', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert losses.dfl is find_method("dfl").loss


@pytest.mark.parametrize("name", SETTING_KEYS)
def test_a_parameter_cannot_take_the_name_of_a_settings_own_key(name):
    with pytest.raises(RaydebiasError, match="cannot be named"):
        Method(lambda logits: logits, parameters={name: Parameter(1)})
