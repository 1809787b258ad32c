"""Reads the frozen layers' stored states for a batch. A GPU keeps them, so that a step sends it only row numbers."""

import contextlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raydebias.models.fast_path.kernels import to_device
from raydebias.models.tokens import Ragged, StoredStates

_MOST_OF_ALLOWANCE = 0.4  # of a worker's share of its card. What does not fit is read from the host at each step
_COPY_ROWS = 2**16


@dataclass(frozen=True)
class _Held:
    states: Tensor  # every piece, one after another
    firsts: np.ndarray  # each piece's first row there


_held: dict[tuple[tuple[str, ...], int, torch.device], _Held] = {}  # by the pieces' names; a worker's trials share it


def release() -> None:
    _held.clear()


def allowance(device: torch.device) -> float:
    """In bytes."""
    share = torch.cuda.get_per_process_memory_fraction(device)
    return _MOST_OF_ALLOWANCE * share * torch.cuda.get_device_properties(device).total_memory


def _on_device(stored: StoredStates, top: int, device: torch.device) -> _Held | None:
    if (key := (stored.names, top, device)) not in _held:
        pieces = [piece[top] for piece in stored.pieces]
        taken = sum(held.states.nbytes for held in _held.values())
        if taken + sum(piece.nbytes for piece in pieces) > allowance(device):
            return None
        firsts = np.cumsum([0, *map(len, pieces)])
        with contextlib.suppress(torch.OutOfMemoryError):
            states = torch.empty(int(firsts[-1]), pieces[0].shape[1], dtype=torch.float16, device=device)
            for first, piece in zip(firsts.tolist(), pieces, strict=False):
                for start in range(0, len(piece), _COPY_ROWS):
                    part = torch.tensor(piece[start : start + _COPY_ROWS])
                    states[first + start : first + start + len(part)].copy_(part)
            _held[key] = _Held(states, firsts)
    return _held.get(key)


def gathered(tokens: Ragged, top: int, device: torch.device) -> Tensor | None:
    """None if the device has no room to hold them."""
    stored = tokens.stored
    assert stored
    if not (held := _on_device(stored, top, device)):
        return None
    rows = np.repeat(held.firsts[stored.piece_of] + stored.starts, tokens.lengths) + tokens.positions()
    return held.states.index_select(0, to_device(rows, device))


def states_of(tokens: Ragged, top: int, device: torch.device) -> Tensor:
    assert tokens.stored
    found = None if device.type == "cpu" else gathered(tokens, top, device)
    return to_device(tokens.stored.read(top, tokens.lengths), device) if found is None else found
