"""Mixed-capacity ensemble with conditional independence (Clark et al. 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import log_probabilities
from raydebias.methods._protocol import Method, Parameter
from raydebias.methods.mce import mce

if TYPE_CHECKING:
    from collections.abc import Callable

    from torch import Tensor

PENALTY = 0.002
_SMOOTHING = 1e-6  # norm(W) has no derivative at 0
_RIDGE = 1e-6  # adding one number to every class changes nothing, so the fit needs a tie-break


def calibration(logits: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    """Fits W and c to minimise mean CE(x + xW + c) + PENALTY norm(W), and returns the map from logits to x + xW + c."""
    import torch

    def inputs(scores: Tensor) -> Tensor:
        return torch.nn.functional.pad(log_probabilities(scores).double(), (0, 1), value=1.0)

    x = inputs(logits)
    classes = logits.shape[1]
    gold = torch.nn.functional.one_hot(labels, classes)
    in_w = (torch.arange(x.shape[1] * classes, device=x.device) < classes * classes).double()

    def scores(fit: Tensor, rows: Tensor) -> Tensor:
        return rows[:, :-1] + rows @ fit.view(-1, classes)

    def norm(fit: Tensor) -> Tensor:
        return ((fit * in_w).square().sum() + _SMOOTHING).sqrt()

    def objective(fit: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(scores(fit, x), labels) + PENALTY * norm(fit) + _RIDGE / 2 * fit @ fit

    def newton_step(fit: Tensor) -> Tensor:
        p = scores(fit, x).softmax(-1)
        w = fit * in_w / norm(fit)
        gradient = (x.T @ (p - gold)).flatten() / len(x) + PENALTY * w + _RIDGE * fit
        with torch.no_grad():
            spread = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
            hessian = torch.einsum("na,nb,ncd->acbd", x, x, spread).reshape(len(fit), -1) / len(x)
            hessian += PENALTY * (torch.diag(in_w) - w.outer(w)) / norm(fit) + _RIDGE * torch.eye(len(fit)).to(fit)
        return torch.linalg.solve(hessian, gradient)

    fit = torch.zeros_like(in_w)
    with torch.no_grad():
        for _ in range(100):
            step, before = newton_step(fit), objective(fit)
            while objective(fit - step) > before + 1e-14:
                step /= 2
            fit = fit - step
            if not step.abs().max() > 1e-7:
                break
    # At the optimum this step is zero, and its derivative is that of the whole fit (implicit function theorem).
    step = newton_step(fit)
    fit = fit - (step - step.detach())
    return lambda other: scores(fit, inputs(other)).float()


def mce_ci(logits: Tensor, bias_logits: Tensor, labels: Tensor, w: float = 0.2) -> Tensor:
    """`mce` on heads that are each recalibrated on this batch."""
    return mce(calibration(logits, labels)(logits), calibration(bias_logits, labels)(bias_logits), labels, w)


SHORT_NAME = "independent ensemble"
DEFINITION = Method(
    mce_ci,
    parameters={
        "w": Parameter(
            0.2, Range(0.05, 2, log=True), meaning="the weight of the bias model's own loss beside the ensemble's"
        )
    },
    bias="joint",
    finish=calibration,
    balanced_batch=256,
)
