"""The fast forward pass of a decoder: rows lie end to end, so that its layers see almost no padding.

transformers keeps rows apart wherever the positions start again. `checkpoints/behaviour.py` checks that it does.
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

_LINE_TOKENS = 64  # attention's cost grows with the square of a line's length, and short lines fill unevenly
_LINE_COUNTS_TRIED = 4

Shape = tuple[int, int]  # of a grid: its lines, and their length


def use_quick_modules(model: Any) -> None:
    """Swaps in modules with the same formulas that make fewer passes over the values.

    None of them has weights, so the saved model is the stock one.
    """
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is NewGELUActivation:
                setattr(module, name, nn.GELU("tanh"))
            elif type(child) is nn.Dropout:
                setattr(module, name, QuickDropout(child.p).train(child.training))


def last_token_states(base: Any, tokens: Ragged) -> Tensor:
    """The final state of each row's last token, as [rows, width]. `base` is the stock model without its head."""
    first_cells, shape = _smallest_layout(tokens.lengths)
    positions = tokens.positions()
    cells = np.repeat(first_cells, tokens.lengths) + positions
    grid = np.zeros((2, math.prod(shape)), np.int64)
    grid[0, cells] = tokens.values[:, 0]
    grid[1, cells] = positions
    input_ids, position_ids = to_device(grid.reshape(2, *shape), base.device)
    last_cells = to_device(first_cells + tokens.lengths - 1, base.device)
    with _last_block_only_at(base, last_cells, shape):
        states = base(input_ids=input_ids, position_ids=position_ids, use_cache=False).last_hidden_state
    return states.flatten(0, 1).index_select(0, last_cells)


def _smallest_layout(lengths: np.ndarray) -> tuple[np.ndarray, Shape]:
    most_lines = max(1, lengths.sum() // max(_LINE_TOKENS, lengths.max()))
    line_counts = range(most_lines, max(0, most_lines - _LINE_COUNTS_TRIED), -1)
    layouts = (_layout(lengths, line_count) for line_count in line_counts)
    return min(layouts, key=lambda layout: math.prod(layout[1]))


def _layout(lengths: np.ndarray, line_count: int) -> tuple[np.ndarray, Shape]:
    """Each row's first cell in a grid, and the grid's shape. The longest rows go first, each to the emptiest line."""
    line_lengths = np.zeros(line_count, int)
    line_of_row = np.zeros(len(lengths), int)
    place_in_line = np.zeros(len(lengths), int)
    for row in np.argsort(-lengths, kind="stable"):
        line = line_lengths.argmin()
        line_of_row[row] = line
        place_in_line[row] = line_lengths[line]
        line_lengths[line] += lengths[row]
    longest_line = int(line_lengths.max())
    return line_of_row * longest_line + place_in_line, (int(line_count), longest_line)


@contextlib.contextmanager
def _last_block_only_at(base: Any, cells: Tensor, shape: Shape) -> Iterator[None]:
    """Runs the last feed-forward block on those cells alone, since nothing reads its other outputs."""
    layers = max((module for module in base.modules() if isinstance(module, nn.ModuleList)), key=len)
    block = getattr(layers[-1], "mlp", None)
    # Gradient checkpointing runs the layer again later, when the hooks are gone.
    if block is None or recomputes_activations(base):
        yield
        return

    def pick_cells(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return inputs[0].flatten(0, 1)[None, cells]

    def put_cells_back(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        grid = output.new_zeros(math.prod(shape), output.shape[-1])
        return grid.index_copy(0, cells, output[0]).unflatten(0, shape)

    with block.register_forward_pre_hook(pick_cells), block.register_forward_hook(put_cells_back):
        yield
