"""Puts weights into a model. Any that do not fit are an error, since the model would run on random ones."""

from collections.abc import Collection, Mapping
from typing import Any

from torch import Tensor

from raydebias.errors import require


def some_of(names: Collection[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(sorted(names)[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def require_fit(model: Any, weights: Mapping[str, Any], needed: Collection[str] = ()) -> None:
    """Refuses weights that the model has no place for, and the lack of any that are `needed`."""
    shapes = {name: tuple(weight.shape) for name, weight in model.state_dict().items()}
    unfit = {name for name, weight in weights.items() if shapes.get(name) != tuple(weight.shape)}
    unfit |= set(needed) - weights.keys()
    require(
        not unfit,
        f"The weights do not fit the model that is built here: {some_of(unfit)}. Use the same versions of "
        "transformers and raydebias on every node, and those that the study recorded.",
    )


def load_into(model: Any, weights: Mapping[str, Tensor], needed: Collection[str] = ()) -> None:
    """Copies the weights into the model. Its others stay as they are."""
    require_fit(model, weights, needed)
    model.load_state_dict(weights, strict=False)
