"""A model's logits on a set, as accuracies."""

from collections.abc import Sequence

import numpy as np

from raydebias.data.task import EvalSet

DEGENERATE_SHARE = 0.99
SHIFTS = np.round(np.arange(-12, 12.01, 0.1), 1)
_HALVES = {"entailment": "entailed", "non-entailment": "non_entailed"}


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def area_under_curve(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties as a half."""
    others = np.sort(scores[~positive])
    below = others.searchsorted(scores[positive], "left") + others.searchsorted(scores[positive], "right")
    return float(below.mean() / 2 / len(others))


class Scorer:
    """Scores logits over `labels` against one set, whose own labels may be fewer or coarser."""

    def __init__(self, scored: EvalSet, labels: Sequence[str], collapse: str = "argmax") -> None:
        self.classes = list(scored.classes)
        self.collapse, self.metric = collapse, scored.metric
        self.gold = np.array([self.classes.index(label) for label in scored.pairs.label])
        groups = [[labels.index(label) for label in group] for group in scored.classes.values()]
        # A label that the set does not use competes on its own, and is always wrong.
        unused = [i for i in range(len(labels)) if not any(i in group for group in groups)]
        self.groups = groups + [[i] for i in unused]
        self.answers = self.classes + [labels[i] for i in unused]
        self.shifted_label = labels.index("entailment") if "entailment" in labels else 0
        self.by = {column: np.unique(scored.pairs.extra[column], return_inverse=True) for column in scored.by}
        self.halves = _HALVES if set(self.classes) == set(_HALVES) else {}

    def _merged(self, logits: np.ndarray, rule: str) -> np.ndarray:
        merge = np.maximum if rule == "argmax" else np.logaddexp
        return np.column_stack([merge.reduce(logits[:, group], axis=1) for group in self.groups])

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """Indexes into `answers`."""
        return self._merged(logits, self.collapse).argmax(axis=1)

    def _balanced(self, predicted: np.ndarray, two_way: bool) -> float:
        """The mean of each label's accuracy. Two-way, the labels are entailment and the rest."""
        gold = self.gold
        if two_way:
            gold, predicted = (np.array(self.answers)[each] == "entailment" for each in (gold, predicted))
        return float(np.mean([(predicted == gold)[gold == label].mean() for label in np.unique(gold)]))

    def of_predictions(self, predicted: np.ndarray) -> dict[str, float]:
        right = predicted == self.gold
        top_share = np.bincount(predicted).max() / len(predicted)
        metrics = {"accuracy": right.mean(), "degenerate": len(self.classes) > 1 and top_share >= DEGENERATE_SHARE}
        parts = {self.halves.get(label, f"label/{label}"): self.gold == i for i, label in enumerate(self.classes)}
        if self.metric != "accuracy":
            metrics[self.metric] = self._balanced(predicted, two_way=self.metric == "balanced_two_way")
        metrics |= {name: right[rows].mean() for name, rows in parts.items()}
        for column, (values, codes) in self.by.items():
            for code, value in enumerate(values):
                inside = codes == code
                name = f"{column}/{value or 'blank'}"
                metrics[name] = right[inside].mean()
                if self.halves and all((inside & rows).any() for rows in parts.values()):
                    metrics |= {f"{name}/{half}": right[inside & rows].mean() for half, rows in parts.items()}
        return {name: float(value) for name, value in metrics.items()}

    def of_logits(self, logits: np.ndarray) -> dict[str, float]:
        metrics = self.of_predictions(self.predictions(logits))
        if len(self.classes) == 2:
            merged = self._merged(logits.astype(np.float64), "sum")
            metrics["auc"] = area_under_curve(merged[:, 0] - merged[:, 1], self.gold == 0)
        return metrics

    def under_shifts(self, logits: np.ndarray) -> np.ndarray:
        """For each of SHIFTS added to the entailment logit: the accuracy, then each class's."""
        counts = np.bincount(self.gold, minlength=len(self.classes))
        direction = np.arange(logits.shape[1]) == self.shifted_label
        curve = []
        for shift in SHIFTS:
            right = np.bincount(self.gold, self.predictions(logits + shift * direction) == self.gold, len(counts))
            curve.append([right.sum() / counts.sum(), *(right / counts)])
        return np.array(curve)
