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
_MOST_NEWTON_STEPS = 100


def calibration(logits: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    """Fits W and c to minimise mean CE(x + xW + c) + PENALTY norm(W), where x is the logits' log-softmax.

    Returns the function from logits to x + xW + c. Gradients flow through the fit to `logits`.
    """
    import torch

    def with_constant(some_logits: Tensor) -> Tensor:
        return torch.nn.functional.pad(log_probabilities(some_logits).double(), (0, 1), value=1.0)

    # `fit` is W and then c, flattened. Each row of x ends in a 1, which multiplies c.
    x = with_constant(logits)
    classes = logits.shape[1]
    one_hot_labels = torch.nn.functional.one_hot(labels, classes)
    is_in_w = (torch.arange(x.shape[1] * classes, device=x.device) < classes * classes).double()

    def calibrated(fit: Tensor, rows: Tensor) -> Tensor:
        return rows[:, :-1] + rows @ fit.view(-1, classes)

    def norm_of_w(fit: Tensor) -> Tensor:
        return ((fit * is_in_w).square().sum() + _SMOOTHING).sqrt()

    def objective(fit: Tensor) -> Tensor:
        loss = torch.nn.functional.cross_entropy(calibrated(fit, x), labels)
        return loss + PENALTY * norm_of_w(fit) + _RIDGE / 2 * fit @ fit

    def newton_step(fit: Tensor) -> Tensor:
        p = calibrated(fit, x).softmax(-1)
        unit_w = fit * is_in_w / norm_of_w(fit)
        gradient = (x.T @ (p - one_hot_labels)).flatten() / len(x) + PENALTY * unit_w + _RIDGE * fit
        with torch.no_grad():
            covariance = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
            hessian = torch.einsum("na,nb,ncd->acbd", x, x, covariance).reshape(len(fit), -1) / len(x)
            penalty_hessian = PENALTY * (torch.diag(is_in_w) - unit_w.outer(unit_w)) / norm_of_w(fit)
            hessian += penalty_hessian + _RIDGE * torch.eye(len(fit)).to(fit)
        return torch.linalg.solve(hessian, gradient)

    fit = torch.zeros_like(is_in_w)
    with torch.no_grad():
        for _ in range(_MOST_NEWTON_STEPS):
            step = newton_step(fit)
            objective_before = objective(fit)
            while objective(fit - step) > objective_before + 1e-14:
                step /= 2
            fit = fit - step
            if not step.abs().max() > 1e-7:  # a step of NaN ends the loop too
                break
    # At the optimum this step is zero, and its derivative is that of the whole fit (implicit function theorem).
    step = newton_step(fit)
    fit = fit - (step - step.detach())
    return lambda new_logits: calibrated(fit, with_constant(new_logits)).float()


def mce_ci(logits: Tensor, bias_logits: Tensor, labels: Tensor, w: float = 0.2) -> Tensor:
    """The loss `mce`, after each model's logits are recalibrated on this batch."""
    calibrated_logits = calibration(logits, labels)(logits)
    calibrated_bias_logits = calibration(bias_logits, labels)(bias_logits)
    return mce(calibrated_logits, calibrated_bias_logits, labels, w)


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
