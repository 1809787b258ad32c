"""The z-test for words that give a label away (Gardner et al. 2021)."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from raydebias.data.pairs import Pairs, words

ALPHA = 0.01


@dataclass(frozen=True)
class WordTest:
    labels: tuple[str, ...]
    words: list[str]
    n: np.ndarray  # pairs that contain each word
    p: np.ndarray  # [words, labels]: the share of those with each label
    p0: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return (self.p - self.p0) / np.sqrt(self.p0 * (1 - self.p0) / self.n[:, None])

    @property
    def threshold(self) -> float:
        """The one-sided critical z, with Bonferroni's correction for every word and label."""
        return float(-special.ndtri(ALPHA / max(1, self.p.size)))

    def rejection_curve(self, label: int, n: np.ndarray) -> np.ndarray:
        return self.p0[label] + self.threshold * np.sqrt(self.p0[label] * (1 - self.p0[label]) / n)

    def ranked(self, label: int, seen_over: int = 0) -> np.ndarray:
        """Word numbers, largest z first."""
        order = np.argsort(-self.z[:, label], kind="stable")
        return order[self.n[order] > seen_over]

    def top(self, count: int) -> dict[str, list[dict[str, Any]]]:
        z, threshold = self.z, self.threshold
        return {
            name: [
                {
                    "word": self.words[word],
                    "n": int(self.n[word]),
                    "p": float(self.p[word, label]),
                    "z": float(z[word, label]),
                    "significant": bool(z[word, label] > threshold),
                }
                for word in self.ranked(label)[:count]
            ]
            for label, name in enumerate(self.labels)
        }


def words_in(pairs: Pairs) -> Any:
    return (set(words(f"{premise} {hypothesis}")) for premise, hypothesis in pairs.texts())


def word_test(pairs: Pairs, uniform: bool = False, contents: Iterable[set[str]] | None = None) -> WordTest:
    """`uniform` takes p0 as 1 / labels, as the paper does. `contents` stands in for each row's words."""
    labels = pairs.label_set()
    seen = {label: Counter[str]() for label in labels}
    for label, found in zip(pairs.label, words_in(pairs) if contents is None else contents, strict=True):
        seen[label].update(found)
    vocabulary = sorted(set().union(*seen.values()))
    counts = np.array([[seen[label][word] for word in vocabulary] for label in labels], float).T
    sizes = np.array([1 if uniform else pairs.label.count(label) for label in labels])
    n = counts.sum(axis=1)
    return WordTest(labels, vocabulary, n, counts / n[:, None], sizes / sizes.sum())
