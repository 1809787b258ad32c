"""The z-test for words that give a label away (Gardner et al. 2021)."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from raydebias.data.pairs import Pairs, words

ALPHA = 0.01


@dataclass(frozen=True)
class WordTest:
    """The counts behind the test. `n`, `p` and `p0` are the paper's names."""

    labels: tuple[str, ...]
    words: list[str]
    n: np.ndarray  # the number of rows that have each word
    p: np.ndarray  # [words, labels]: the share of those with each label
    p0: np.ndarray  # each label's share where a word tells nothing

    @property
    def z(self) -> np.ndarray:
        return (self.p - self.p0) / np.sqrt(self.p0 * (1 - self.p0) / self.n[:, None])

    @property
    def threshold(self) -> float:
        """The one-sided critical z, with Bonferroni's correction for every word and label."""
        return float(-special.ndtri(ALPHA / max(1, self.p.size)))

    def rejection_curve(self, label: int, n: np.ndarray) -> np.ndarray:
        """The share of that label above which a word in `n` rows is significant."""
        return self.p0[label] + self.threshold * np.sqrt(self.p0[label] * (1 - self.p0[label]) / n)

    def ranked(self, label: int, seen_over: int = 0) -> np.ndarray:
        """The numbers of the words that are in more than `seen_over` rows, with the largest z first."""
        order = np.argsort(-self.z[:, label], kind="stable")
        return order[self.n[order] > seen_over]

    def top(self, count: int) -> dict[str, list[dict[str, Any]]]:
        """The `count` words that point most strongly to each label."""
        z = self.z
        threshold = self.threshold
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


def words_in(pairs: Pairs) -> Iterator[set[str]]:
    return (set(words(f"{premise} {hypothesis}")) for premise, hypothesis in pairs.texts())


def word_test(pairs: Pairs, uniform: bool = False, contents: Iterable[set[str]] | None = None) -> WordTest:
    """Tests every word against every label.

    `uniform` takes p0 as 1 / labels, as the paper does. `contents` gives terms to test in place of each row's words.
    """
    labels = pairs.label_set()
    rows_with = {label: Counter[str]() for label in labels}
    for label, terms in zip(pairs.label, words_in(pairs) if contents is None else contents, strict=True):
        rows_with[label].update(terms)
    vocabulary = sorted(set().union(*rows_with.values()))
    counts = np.array([[rows_with[label][word] for word in vocabulary] for label in labels], float).T
    sizes = np.array([1 if uniform else pairs.label.count(label) for label in labels])
    n = counts.sum(axis=1)
    return WordTest(labels, vocabulary, n, counts / n[:, None], sizes / sizes.sum())
