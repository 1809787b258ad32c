"""Reads the frozen layers' stored states for a batch. A GPU keeps them, so that a step sends it only row numbers."""

import contextlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raydebias.models.fast_path.kernels import to_device
from raydebias.models.tokens import Ragged, StoredStates

_MOST_OF_CARD = 0.4  # of a worker's share of it. States that do not fit are read from the host at each step
_ROWS_PER_COPY = 2**16


@dataclass(frozen=True)
class _CachedStates:
    states: Tensor  # every piece, one after another
    piece_starts: np.ndarray


# The key is the pieces' names, the number of top layers and the device. All of a worker's trials share the cache.
_cache: dict[tuple[tuple[str, ...], int, torch.device], _CachedStates] = {}


def release() -> None:
    _cache.clear()


def allowance(device: torch.device) -> float:
    """The bytes that the cache may take on a card."""
    workers_share = torch.cuda.get_per_process_memory_fraction(device)
    return _MOST_OF_CARD * workers_share * torch.cuda.get_device_properties(device).total_memory


def _cached(stored: StoredStates, top: int, device: torch.device) -> _CachedStates | None:
    key = (stored.names, top, device)
    if key not in _cache:
        pieces = [piece[top] for piece in stored.pieces]
        used_bytes = sum(cached.states.nbytes for cached in _cache.values())
        if used_bytes + sum(piece.nbytes for piece in pieces) <= allowance(device):
            with contextlib.suppress(torch.OutOfMemoryError):
                _cache[key] = _copy_to_device(pieces, device)
    return _cache.get(key)


def _copy_to_device(pieces: list[np.ndarray], device: torch.device) -> _CachedStates:
    piece_starts = np.cumsum([0, *map(len, pieces)])
    states = torch.empty(int(piece_starts[-1]), pieces[0].shape[1], dtype=torch.float16, device=device)
    for piece_start, piece in zip(piece_starts.tolist(), pieces, strict=False):
        for offset in range(0, len(piece), _ROWS_PER_COPY):
            chunk = torch.tensor(piece[offset : offset + _ROWS_PER_COPY])
            start = piece_start + offset
            states[start : start + len(chunk)].copy_(chunk)
    return _CachedStates(states, piece_starts)


def gathered(tokens: Ragged, top: int, device: torch.device) -> Tensor | None:
    """The tokens' states from the device's cache, or None if the device has no room for one."""
    stored = tokens.stored
    assert stored
    cached = _cached(stored, top, device)
    if cached is None:
        return None
    row_starts = cached.piece_starts[stored.piece_of] + stored.starts
    indices = np.repeat(row_starts, tokens.lengths) + tokens.positions()
    return cached.states.index_select(0, to_device(indices, device))


def states_of(tokens: Ragged, top: int, device: torch.device) -> Tensor:
    """The stored input of the `top` last layers for these tokens, on the device."""
    assert tokens.stored
    states = None if device.type == "cpu" else gathered(tokens, top, device)
    return to_device(tokens.stored.read(top, tokens.lengths), device) if states is None else states
