"""How much a model leans on a data set's give-away words."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from raydebias.data.artifacts import WordTest, word_test, words_in
from raydebias.data.labels import label_among
from raydebias.data.pairs import Pairs
from raydebias.errors import require

WORDS = 20
SEEN_OVER = 20


def why_no_probe(test: WordTest, source: str) -> str | None:
    if len(test.ranked(0, SEEN_OVER)) < 2:
        return f"The probe needs words that occur in over {SEEN_OVER} rows, and {source} has too few."
    return None


class Probe:
    """`pairs` holds each extreme word alone as a premise, and then as a hypothesis or a single text."""

    def __init__(self, train: Pairs, labels: Sequence[str]) -> None:
        test = word_test(train)
        covered = all(label_among(label, labels) for label in test.labels)
        require(covered, f"The model's labels {labels} do not cover the data's {test.labels}.")
        self.labels = list(labels)
        ranked = {name: [test.words[w] for w in test.ranked(i, SEEN_OVER)] for i, name in enumerate(test.labels)}
        half = min(WORDS, len(ranked[test.labels[0]]) // 2)
        require(half, str(why_no_probe(test, train.source)))
        self.highest = {name: found[:half] for name, found in ranked.items()}
        self.lowest = {name: found[-half:] for name, found in ranked.items()}
        self.words = sorted({word for found in (*self.highest.values(), *self.lowest.values()) for word in found})
        blank = [""] * len(self.words)
        both = Pairs("single words", self.words + blank, blank + self.words, blank + blank)
        self.pairs = both.take(range(len(blank) * train.is_single, len(both)))

    def _output(self, label: str) -> int:
        """The model's output for a label, or -1."""
        own = label_among(label, self.labels)
        return -1 if own is None else self.labels.index(own)

    def metrics(self, probe_logits: np.ndarray, test: Pairs, test_logits: np.ndarray) -> dict[str, float]:
        chances = (
            softmax(probe_logits.astype(float), axis=1).reshape(-1, len(self.words), len(self.labels)).mean(axis=0)
        )
        alone = dict(zip(self.words, chances, strict=True))
        outputs = {label: self._output(label) for label in test.label_set()}
        gold = np.array([outputs[label] for label in test.label])
        known = gold >= 0
        measures = {
            "accuracy": test_logits.argmax(axis=1) == gold,
            "miss": 1 - softmax(test_logits.astype(float), axis=1)[np.arange(len(gold)), gold],
        }
        contents = list(words_in(test))
        found = {}
        for name, highest in self.highest.items():
            label = self._output(name)
            high, low = (
                np.mean([alone[word][label] for word in extremes]) for extremes in (highest, self.lowest[name])
            )
            found[f"probe/{name}"] = float(high - low)
            holds = known & np.array([not present.isdisjoint(highest) for present in contents])
            for part, rows in {
                "all": holds,
                "agrees": holds & (gold == label),
                "disagrees": holds & (gold != label),
            }.items():
                found[f"artifacts/{name}/{part}/n"] = float(rows.sum())
                if rows.any():
                    found |= {
                        f"artifacts/{name}/{part}/{key}": float(values[rows].mean()) for key, values in measures.items()
                    }
        return found
