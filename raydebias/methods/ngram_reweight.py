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
PENALTY = 0.1  # on the mean of a squared, against the mean of the largest shares


def give_aways(bigrams: list[set[tuple[str, str]]], labels: list[int]) -> list[tuple[str, str]]:
    """Each label's bigrams of highest local mutual information, p(w, y) log(p(y | w) / p(y))."""
    together = Counter((bigram, label) for row, label in zip(bigrams, labels, strict=True) for bigram in row)
    alone = Counter(bigram for row in bigrams for bigram in row)
    chosen = set()
    for label, rows in Counter(labels).items():
        information = {
            bigram: count * math.log(count / alone[bigram] * len(labels) / rows)
            for (bigram, other), count in together.items()
            if other == label
        }
        chosen |= set(sorted(information, key=lambda bigram: (-information[bigram], bigram))[:BIGRAMS_PER_LABEL])
    return sorted(chosen)


def row_weights(training: Preparation) -> ndarray:
    """1 + a, with a >= 0 minimising the mean over give-aways of the largest weighted class share, plus a penalty."""
    import torch

    bigrams = [set(itertools.pairwise(words(text))) for text in training.hypotheses]
    index = {bigram: i for i, bigram in enumerate(give_aways(bigrams, training.labels.tolist()))}
    extra = torch.zeros(len(bigrams), requires_grad=True)
    if index:
        hits = sorted((row, index[bigram]) for row, found in enumerate(bigrams) for bigram in found if bigram in index)
        rows, columns = torch.tensor(hits).T
        labels = torch.tensor(training.labels)
        optimiser = torch.optim.Adam([extra], lr=0.05, eps=1e-12)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.01, total_iters=400)
        for _ in range(400):
            mass = torch.zeros(len(index), int(labels.max()) + 1)
            mass = mass.index_put((columns, labels[rows]), 1 + extra[rows], accumulate=True)
            optimiser.zero_grad()
            ((mass.amax(1) / mass.sum(1)).mean() + PENALTY * extra.square().mean()).backward()
            optimiser.step()
            schedule.step()
            extra.data.clamp_(min=0)
    return 1 + extra.detach().numpy()


def ngram_reweight(logits: Tensor, labels: Tensor, prepared: Tensor) -> Tensor:
    """The mean of weight CE(z); `prepared` holds the row weights."""
    return (prepared * cross_entropy(logits, labels)).mean()


SHORT_NAME = "n-gram reweighting"
DEFINITION = Method(ngram_reweight, prepare=row_weights)
