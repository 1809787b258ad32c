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


@contextlib.contextmanager
def only_used_words(classifier: Classifier, ids: list[np.ndarray], decay: float) -> Iterator[None]:
    """Within the block, the classifier trains a table that has only the rows in `ids`.

    Afterwards it has its whole table back, in which the other rows have been multiplied by `decay`.
    """
    if not isinstance(classifier, PackedClassifier) or frozen_part(classifier.model):
        yield
        return
    embeddings = classifier.model.base_model.embeddings
    whole_table = embeddings.word_embeddings
    counts = sum(np.bincount(text_ids, minlength=len(whole_table.weight)) for text_ids in ids)
    used_ids = torch.tensor(np.flatnonzero(counts), device=whole_table.weight.device)
    embeddings.word_embeddings = _UsedWords(whole_table.weight, used_ids)
    yield
    with torch.no_grad():
        whole_table.weight.mul_(decay)
        whole_table.weight[used_ids] = embeddings.word_embeddings.weight
    embeddings.word_embeddings = whole_table


class _ReusedZeros:
    """Gives tables of zeros from one buffer, since a new table at each step would cost a CPU its page faults."""

    def __init__(self, like: Tensor) -> None:
        self.buffer = torch.empty_like(like)
        self.last_lent: weakref.ref[np.ndarray] | None = None

    def take(self) -> Tensor:
        """The buffer, unless an earlier gradient still lives in it. A GPU's allocator reuses memory by itself."""
        is_in_use = self.last_lent and self.last_lent() is not None
        if not self.buffer.is_cpu or is_in_use:
            return torch.zeros_like(self.buffer)
        array = self.buffer.numpy()  # This array lives exactly as long as some tensor that is made from it.
        self.last_lent = weakref.ref(array)
        return torch.from_numpy(array).zero_()


class _Lookup(torch.autograd.Function):
    """An embedding whose gradient is built in a table from `zeros`."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, zeros: _ReusedZeros) -> Tensor:
        context.rows = rows
        context.zeros = zeros
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.zeros.take().index_add_(0, context.rows, gradient), None, None


class _UsedWords(nn.Module):
    """An embedding that trains only the rows of `whole_table` that are in `used_ids`."""

    def __init__(self, whole_table: Tensor, used_ids: Tensor) -> None:
        super().__init__()
        self.whole_table = whole_table.detach()
        self.used_ids = used_ids
        self.weight = nn.Parameter(self.whole_table[used_ids])
        row_of_id = torch.zeros(len(whole_table), dtype=torch.long, device=used_ids.device)
        row_of_id[used_ids] = torch.arange(len(used_ids), device=used_ids.device)
        self.row_of_id = nn.Buffer(row_of_id, persistent=False)
        self.zeros = _ReusedZeros(self.weight)

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.row_of_id[ids]
        if torch.is_grad_enabled():
            return _Lookup.apply(self.weight, rows, self.zeros)
        # A set that is scored during training has other words too, which have yet to decay.
        is_used = self.used_ids[rows] == ids
        return torch.where(is_used[:, None], self.weight[rows], self.whole_table[ids])
