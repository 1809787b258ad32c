"""Measures how much a model leans on the words that give a data set's labels away."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from raydebias.data.artifacts import WordTest, word_test, words_in
from raydebias.data.labels import label_among
from raydebias.data.pairs import Pairs
from raydebias.errors import require

WORDS = 20  # at each end of a label's ranking
SEEN_OVER = 20  # rows; a rarer word is not ranked
_NO_OUTPUT = -1


def why_no_probe(test: WordTest, source: str) -> str | None:
    if len(test.ranked(0, SEEN_OVER)) < 2:
        return f"The probe needs words that occur in over {SEEN_OVER} rows, and {source} has too few."
    return None


class Probe:
    """Gives a model, one at a time, the words that most and least predict each label.

    `pairs` has each word alone as a premise, and then alone as a hypothesis. Single texts have only the second half.
    """

    def __init__(self, train: Pairs, labels: Sequence[str]) -> None:
        test = word_test(train)
        are_covered = all(label_among(label, labels) for label in test.labels)
        require(are_covered, f"The model's labels {labels} do not cover the data's {test.labels}.")
        self.labels = list(labels)
        rankings = {
            label: [test.words[word] for word in test.ranked(index, SEEN_OVER)]
            for index, label in enumerate(test.labels)
        }
        count = min(WORDS, len(rankings[test.labels[0]]) // 2)
        require(count, str(why_no_probe(test, train.source)))
        self.highest = {label: ranking[:count] for label, ranking in rankings.items()}
        self.lowest = {label: ranking[-count:] for label, ranking in rankings.items()}
        self.words = sorted({word for words in (*self.highest.values(), *self.lowest.values()) for word in words})
        blanks = [""] * len(self.words)
        on_each_side = Pairs("single words", self.words + blanks, blanks + self.words, blanks + blanks)
        first_row = len(self.words) if train.is_single else 0
        self.pairs = on_each_side.take(range(first_row, len(on_each_side)))

    def _output_for(self, label: str) -> int:
        models_label = label_among(label, self.labels)
        return _NO_OUTPUT if models_label is None else self.labels.index(models_label)

    def metrics(self, probe_logits: np.ndarray, test: Pairs, test_logits: np.ndarray) -> dict[str, float]:
        """Returns each label's probe score, and the scores on the test rows that have one of its top words."""
        by_side = softmax(probe_logits.astype(float), axis=1).reshape(-1, len(self.words), len(self.labels))
        probabilities = dict(zip(self.words, by_side.mean(axis=0), strict=True))
        outputs = {label: self._output_for(label) for label in test.label_set()}
        gold = np.array([outputs[label] for label in test.label])
        measures_by_row = {
            "accuracy": test_logits.argmax(axis=1) == gold,
            "miss": 1 - softmax(test_logits.astype(float), axis=1)[np.arange(len(gold)), gold],
        }
        words_by_row = list(words_in(test))
        metrics = {}
        for label, top_words in self.highest.items():
            output = self._output_for(label)
            on_highest = np.mean([probabilities[word][output] for word in top_words])
            on_lowest = np.mean([probabilities[word][output] for word in self.lowest[label]])
            metrics[f"probe/{label}"] = float(on_highest - on_lowest)
            has_top_word = (gold != _NO_OUTPUT) & np.array([not words.isdisjoint(top_words) for words in words_by_row])
            subsets = {
                "all": has_top_word,
                "agrees": has_top_word & (gold == output),
                "disagrees": has_top_word & (gold != output),
            }
            for subset, rows in subsets.items():
                metrics[f"artifacts/{label}/{subset}/n"] = float(rows.sum())
                if rows.any():
                    for measure, values in measures_by_row.items():
                        metrics[f"artifacts/{label}/{subset}/{measure}"] = float(values[rows].mean())
        return metrics
