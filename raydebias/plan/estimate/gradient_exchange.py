"""What it costs a trial's workers to exchange their gradients, and how many workers that leaves worth having."""

from raydebias.models.memory_needs import ModelSize
from raydebias.spec.fields import StudySpec

LINK_BYTES_A_SECOND = 3.1e9  # as reported between cards that have no NVLink, in PyTorch's issue 127077
_BACKWARD_SHARE = 2 / 3  # of a step's work. Gradients are sent while the backward pass goes on
_LEAST_GAIN = 1.3  # a trial takes more workers only if they make it this many times as fast


def gradient_bytes(spec: StudySpec, model: ModelSize) -> int:
    """Returns the most bytes that a step exchanges. Mixed precision sends 16 bits a weight."""
    is_mixed = spec.train.precision in ("bf16", "fp16") or (spec.train.precision == "auto" and spec.resources.gpus)
    return model.trained_bytes // 2 if is_mixed else model.trained_bytes


def waiting_seconds(gradients: int, workers: int, computing_seconds: float) -> float:
    """Returns the time that exchanging `gradients` bytes adds to a step in which each worker computes that long."""
    bytes_sent = 2 * gradients * (workers - 1) / workers  # by each worker, around a ring
    return max(0.0, bytes_sent / LINK_BYTES_A_SECOND - _BACKWARD_SHARE * computing_seconds)


def workers_that_pay(gradients: int, step_seconds: float, least_seconds: float, most: int) -> int:
    """Returns how many workers, up to `most`, are worth giving to one trial.

    A step takes one worker `step_seconds`, and no share of a step takes less than `least_seconds`.
    """

    def seconds_with(workers: int) -> float:
        computing = max(step_seconds / workers, least_seconds)
        return computing + waiting_seconds(gradients, workers, computing)

    best = 1
    for workers in range(2, most + 1):
        if seconds_with(best) >= _LEAST_GAIN * seconds_with(workers):
            best = workers
    return best
