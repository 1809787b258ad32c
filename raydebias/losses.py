"""Each built-in loss that takes `bias_logits`, as a plain function for another training loop, such as `losses.poe`.

Each returns the batch's scalar loss. All but `mce` and `mce_ci` pass no gradient to `bias_logits`, so to train a bias
model alongside, add its own cross-entropy. Importing this module imports neither Ray nor MLflow.
"""

from collections.abc import Callable
from typing import Any

from raydebias import methods
from raydebias.definitions.plugins import built_in

__all__ = [name for name in built_in(methods.__name__) if methods.find_method(name).uses_bias]


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return methods.find_method(name).loss


def __dir__() -> list[str]:
    return __all__
