"""Row weights that flatten the claim's give-away bigrams (Schuster et al. 2019)."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from typing import TYPE_CHECKING

from raydebias.data.pairs import words
from raydebias.methods._math import cross_entropy
from raydebias.methods._protocol import Method, Preparation

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

BIGRAMS_PER_LABEL = 50
PENALTY = 0.1  # on the mean square of the extra weights
_STEPS = 400

Bigram = tuple[str, str]


def give_aways(bigrams: list[set[Bigram]], labels: list[int]) -> list[Bigram]:
    """Each label's bigrams of highest local mutual information, p(w, y) log(p(y | w) / p(y))."""
    joint_counts = Counter((bigram, label) for row, label in zip(bigrams, labels, strict=True) for bigram in row)
    bigram_counts = Counter(bigram for row in bigrams for bigram in row)
    chosen: set[Bigram] = set()
    for label, label_count in Counter(labels).items():
        information = {
            bigram: count * math.log(count / bigram_counts[bigram] * len(labels) / label_count)
            for (bigram, its_label), count in joint_counts.items()
            if its_label == label
        }
        ranked = sorted(information, key=lambda bigram: (-information[bigram], bigram))
        chosen.update(ranked[:BIGRAMS_PER_LABEL])
    return sorted(chosen)


def row_weights(training: Preparation) -> ndarray:
    """Each row's weight, which is 1 and an extra of at least 0.

    The extras minimise a penalty plus the mean, over the give-away bigrams, of the largest label's weighted share.
    """
    import torch

    bigrams = [set(itertools.pairwise(words(text))) for text in training.hypotheses]
    column_of = {bigram: column for column, bigram in enumerate(give_aways(bigrams, training.labels.tolist()))}
    if not column_of:
        return torch.ones(len(bigrams)).numpy()
    occurrences = sorted(
        (row, column_of[bigram]) for row, in_row in enumerate(bigrams) for bigram in in_row if bigram in column_of
    )
    rows, columns = torch.tensor(occurrences).T
    labels = torch.tensor(training.labels)
    extra = torch.zeros(len(bigrams), requires_grad=True)
    optimiser = torch.optim.Adam([extra], lr=0.05, eps=1e-12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.01, total_iters=_STEPS)
    for _ in range(_STEPS):
        mass = torch.zeros(len(column_of), int(labels.max()) + 1)  # the weight of each bigram's rows, by label
        mass = mass.index_put((columns, labels[rows]), 1 + extra[rows], accumulate=True)
        largest_shares = mass.amax(1) / mass.sum(1)
        loss = largest_shares.mean() + PENALTY * extra.square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        extra.data.clamp_(min=0)
    return 1 + extra.detach().numpy()


def ngram_reweight(logits: Tensor, labels: Tensor, prepared: Tensor) -> Tensor:
    """The mean of weight CE(z); `prepared` holds the row weights."""
    return (prepared * cross_entropy(logits, labels)).mean()


SHORT_NAME = "n-gram reweighting"
DEFINITION = Method(ngram_reweight, prepare=row_weights)
