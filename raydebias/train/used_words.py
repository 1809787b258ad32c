"""Trains only the rows of the embedding table that the data uses, with the same result as AdamW on all of them.

A row that never gets a gradient has zero moments, so AdamW only decays it. That decay is applied once, at the end.
"""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.models.classifier import Classifier, PackedClassifier
from raydebias.models.top_layers import frozen_part


class _Zeros:
    """Tables of zeros that reuse one buffer. A new table each step would cost a CPU its page faults."""

    def __init__(self, like: Tensor) -> None:
        self.buffer = torch.empty_like(like)
        self.lent: weakref.ref[np.ndarray] | None = None

    def take(self) -> Tensor:
        """The buffer, unless an earlier gradient still lives in it. A GPU's allocator reuses memory by itself."""
        if not self.buffer.is_cpu or (self.lent and self.lent() is not None):
            return torch.zeros_like(self.buffer)
        array = self.buffer.numpy()  # lives exactly as long as some tensor made from it
        self.lent = weakref.ref(array)
        return torch.from_numpy(array).zero_()


class _Lookup(torch.autograd.Function):
    """An embedding whose gradient is built in a table from `zeros`."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, zeros: _Zeros) -> Tensor:
        context.rows, context.zeros = rows, zeros
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.zeros.take().index_add_(0, context.rows, gradient), None, None


class _UsedWords(nn.Module):
    def __init__(self, table: Tensor, used: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(table.detach()[used])
        row_of_id = torch.zeros(len(table), dtype=torch.long, device=used.device)
        row_of_id[used] = torch.arange(len(used), device=used.device)
        self.row_of_id = nn.Buffer(row_of_id, persistent=False)
        self.zeros, self.whole, self.used = _Zeros(self.weight), table.detach(), used

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.row_of_id[ids]
        if torch.is_grad_enabled():
            return _Lookup.apply(self.weight, rows, self.zeros)
        # A set that is scored during training has other words too, which have yet to decay.
        return torch.where((self.used[rows] == ids)[:, None], self.weight[rows], self.whole[ids])


@contextlib.contextmanager
def only_used_words(classifier: Classifier, ids: list[np.ndarray], decay: float) -> Iterator[None]:
    if not isinstance(classifier, PackedClassifier) or frozen_part(classifier.model):
        yield
        return
    tables = classifier.model.base_model.embeddings
    whole = tables.word_embeddings
    counts = sum(np.bincount(column, minlength=len(whole.weight)) for column in ids)
    used = torch.tensor(np.flatnonzero(counts), device=whole.weight.device)
    tables.word_embeddings = _UsedWords(whole.weight, used)
    yield
    with torch.no_grad():
        whole.weight.mul_(decay)[used] = tables.word_embeddings.weight
    tables.word_embeddings = whole
