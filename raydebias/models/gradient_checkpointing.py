"""Gradient checkpointing, by the names that transformers 5.17 and 5.27 share.

`make gpu-check` runs under whichever release a GPU machine has. The later one warns that version 6 drops these names,
which pyproject.toml rules out.
"""

import warnings
from typing import Any


def recompute_activations(model: Any) -> None:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model.gradient_checkpointing_enable({"use_reentrant": False})


def recomputes_activations(model: Any) -> bool:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return bool(model.is_gradient_checkpointing)
