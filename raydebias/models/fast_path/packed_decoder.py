"""The fast forward pass of a decoder: rows lie end to end, so that its layers see almost no padding.

transformers keeps rows apart wherever the positions start again. The contract checks that for each checkpoint.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from raydebias.models.fast_path.kernels import QuickDropout, to_device
from raydebias.models.gradient_checkpointing import recomputes_activations
from raydebias.models.tokens import Ragged

_LINE_TOKENS = 64  # attention grows with the square of a line, and short lines fill unevenly
_LAYOUTS = 4  # numbers of lines to try


def use_quick_modules(model: Any) -> None:
    """The same formulas, in fewer passes over the values. None has weights, so the saved model is the stock one."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is NewGELUActivation:
                setattr(module, name, nn.GELU("tanh"))
            elif type(child) is nn.Dropout:
                setattr(module, name, QuickDropout(child.p).train(child.training))


def _starts(lengths: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Each row's first cell in a grid of lines, and its shape. The longest rows go first, to the emptiest line."""
    most = max(1, lengths.sum() // max(_LINE_TOKENS, lengths.max()))
    layouts = (_in_lines(lengths, count) for count in range(most, max(0, most - _LAYOUTS), -1))
    return min(layouts, key=lambda layout: math.prod(layout[1]))


def _in_lines(lengths: np.ndarray, count: int) -> tuple[np.ndarray, tuple[int, int]]:
    filled = np.zeros(count, int)
    lines, places = np.zeros((2, len(lengths)), int)
    for row in np.argsort(-lengths, kind="stable"):
        lines[row] = filled.argmin()
        places[row] = filled[lines[row]]
        filled[lines[row]] += lengths[row]
    return lines * filled.max() + places, (len(filled), int(filled.max()))


@contextlib.contextmanager
def _last_block_only_at(base: Any, cells: Tensor, shape: tuple[int, int]) -> Iterator[None]:
    """Nothing reads the last feed-forward block's other outputs."""
    layers = max((module for module in base.modules() if isinstance(module, nn.ModuleList)), key=len)
    block = getattr(layers[-1], "mlp", None)
    # Checkpointing runs the layer again later, when the hooks are gone.
    if block is None or recomputes_activations(base):
        yield
        return

    def pick(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return inputs[0].flatten(0, 1)[None, cells]

    def put_back(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        whole = output.new_zeros(shape[0] * shape[1], output.shape[-1])
        return whole.index_copy(0, cells, output[0]).unflatten(0, shape)

    with block.register_forward_pre_hook(pick), block.register_forward_hook(put_back):
        yield


def last_token_states(base: Any, tokens: Ragged) -> Tensor:
    """The final state of each row's last token: [rows, width]."""
    starts, shape = _starts(tokens.lengths)
    grid, positions = np.zeros((2, shape[0] * shape[1]), np.int64), tokens.positions()
    grid[:, np.repeat(starts, tokens.lengths) + positions] = tokens.values[:, 0], positions
    ids, places = to_device(grid.reshape(2, *shape), base.device)
    last = to_device(starts + tokens.lengths - 1, base.device)
    with _last_block_only_at(base, last, shape):
        states = base(input_ids=ids, position_ids=places, use_cache=False).last_hidden_state
    return states.flatten(0, 1).index_select(0, last)
