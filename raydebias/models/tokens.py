"""Token ids in flat arrays, which Ray shares among trials without copies."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_CHUNK = 4096  # the texts in one call of a tokenizer, which bounds the memory of its Python lists


@dataclass(frozen=True)
class StoredStates:
    """Where each row's states from the frozen layers lie. A piece has an array for each number of top layers."""

    names: tuple[str, ...]  # one for each piece, and unique among all studies
    pieces: Sequence[Mapping[int, np.ndarray]]
    piece_of: np.ndarray  # each row's piece
    starts: np.ndarray  # each row's first state in that piece

    def take(self, rows: np.ndarray | slice) -> "StoredStates":
        return StoredStates(self.names, self.pieces, self.piece_of[rows], self.starts[rows])

    def read(self, top: int, lengths: np.ndarray) -> np.ndarray:
        places = zip(self.piece_of.tolist(), self.starts.tolist(), lengths.tolist(), strict=True)
        return np.concatenate([self.pieces[piece][top][start : start + length] for piece, start, length in places])


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths, end to end. For tokens, `values` has a column of ids and perhaps one of types."""

    values: np.ndarray
    offsets: np.ndarray
    stored: StoredStates | None = None

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> "Ragged":
        return Ragged.with_lengths(np.fromiter(itertools.chain.from_iterable(rows), np.int32), map(len, rows))

    @staticmethod
    def with_lengths(values: np.ndarray, lengths: Iterable[int]) -> "Ragged":
        return Ragged(values, np.fromiter(itertools.accumulate(lengths, initial=0), np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def digest(self) -> str:
        hashed = hashlib.sha256(self.lengths.astype(np.int64).data)
        hashed.update(np.ascontiguousarray(self.values).data)
        return hashed.hexdigest()[:16]

    def positions(self) -> np.ndarray:
        """Each value's place in its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def take(self, rows: np.ndarray) -> "Ragged":
        """A copy of those rows, in that order."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], lengths.cumsum()])
        values = self.values[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)]
        return Ragged(values, offsets, self.stored and self.stored.take(rows))

    def span(self, start: int, stop: int) -> "Ragged":
        """A view of consecutive rows."""
        offsets = self.offsets[start : stop + 1]
        stored = self.stored and self.stored.take(slice(start, stop))
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0], stored)

    def grid(self, multiple: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Pads the rows to one length, which is a multiple of `multiple`.

        Returns each cell's index into `values`, and which cells are real. A padded cell has its row's first index.
        """
        places = np.arange(math.ceil(self.lengths.max() / multiple) * multiple)
        is_real = places < self.lengths[:, None]
        return self.offsets[:-1, None] + places * is_real, is_real


def tokenise(tokenizer: Any, first: Sequence[str], second: Sequence[str] | None = None, special: bool = True) -> Ragged:
    """Tokenises texts or pairs, cut to the tokenizer's model_max_length, which loading a model always sets.

    Where every first text is empty, the second ones are single texts.
    """
    if second is not None and not any(first):
        first, second = second, None
    values = []
    lengths: list[int] = []
    for start in range(0, len(first), _CHUNK):
        texts = [list(column[start : start + _CHUNK]) for column in (first, second) if column is not None]
        encoded = tokenizer(*texts, truncation=True, return_attention_mask=False, add_special_tokens=special)
        columns = [Ragged.of(encoded[key]).values for key in ("input_ids", "token_type_ids") if key in encoded]
        values.append(np.stack(columns, axis=1))
        lengths += map(len, encoded["input_ids"])
    return Ragged.with_lengths(np.concatenate(values), lengths)
