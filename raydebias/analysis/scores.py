"""A model's logits on a set, as scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from raydebias.data.groups import GROUP, WORST_GROUP
from raydebias.data.objective import Objective
from raydebias.data.task import EvalSet
from raydebias.record.imported import Imported

DEGENERATE_SHARE = 0.99
SHIFTS = np.round(np.arange(-12, 12.01, 0.1), 1)
_BALANCED = {"balanced_accuracy": False, "balanced_two_way": True}  # whether it is two-way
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
        self.collapse, self.metrics = collapse, scored.metrics
        self.gold = np.array([self.classes.index(label) for label in scored.pairs.label])
        groups = [[labels.index(label) for label in group] for group in scored.classes.values()]
        # A label that the set does not use competes on its own, and is always wrong.
        unused = [i for i in range(len(labels)) if not any(i in group for group in groups)]
        self.groups = groups + [[i] for i in unused]
        self.answers = self.classes + [labels[i] for i in unused]
        self.shifted_label = labels.index("entailment") if "entailment" in labels else 0
        self.by = {column: np.unique(scored.pairs.extra[column], return_inverse=True) for column in scored.by}
        self.group = self.by[GROUP][1] if GROUP in self.by else None
        self.halves = _HALVES if set(self.classes) == set(_HALVES) else {}

    def _merged(self, logits: np.ndarray, rule: str) -> np.ndarray:
        merge, logits = (
            np.maximum if rule == "argmax" else np.logaddexp,
            np.asarray(logits, np.result_type(logits, "f")),
        )
        return np.column_stack([merge.reduce(logits[:, group], axis=1) for group in self.groups])

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """Indexes into `answers`."""
        return self._merged(logits, self.collapse).argmax(axis=1)

    def _coarse(self, answers: np.ndarray, two_way: bool) -> np.ndarray:
        return (np.array(self.answers) == "entailment")[answers] if two_way else answers

    def strata(self, metric: str) -> np.ndarray:
        """The groups of pairs that weigh the same in a metric."""
        return self._coarse(self.gold, _BALANCED[metric]) if metric in _BALANCED else np.zeros_like(self.gold)

    def is_right(self, logits: np.ndarray, metric: str = "accuracy") -> np.ndarray:
        two_way = _BALANCED.get(metric, False)
        return self._coarse(self.predictions(logits), two_way) == self._coarse(self.gold, two_way)

    def _balanced(self, predicted: np.ndarray, two_way: bool) -> float:
        """The mean of each label's accuracy. Two-way, the labels are entailment and the rest."""
        gold, predicted = (self._coarse(each, two_way) for each in (self.gold, predicted))
        return float(np.mean([(predicted == gold)[gold == label].mean() for label in np.unique(gold)]))

    def _worst_group(self, predicted: np.ndarray) -> float:
        assert self.group is not None
        return float((np.bincount(self.group, predicted == self.gold) / np.bincount(self.group)).min())

    def of_predictions(self, predicted: np.ndarray) -> dict[str, float]:
        right = predicted == self.gold
        top_share = np.bincount(predicted).max() / len(predicted)
        metrics = {"accuracy": right.mean(), "degenerate": len(self.classes) > 1 and top_share >= DEGENERATE_SHARE}
        parts = {self.halves.get(label, f"label/{label}"): self.gold == i for i, label in enumerate(self.classes)}
        metrics |= {name: self._balanced(predicted, _BALANCED[name]) for name in self.metrics if name in _BALANCED}
        metrics |= {} if self.group is None else {WORST_GROUP: self._worst_group(predicted)}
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
        if len(self.classes) == 2 or "auc" in self.metrics:
            metrics["auc"] = self.score(logits, "auc")
        return metrics

    def _auc(self, logits: np.ndarray) -> float:
        """With more than two labels, the mean of each against the rest."""
        merged = self._merged(logits.astype(np.float64), "sum")[:, : len(self.classes)]
        odds = [own - np.logaddexp.reduce(np.delete(merged, i, axis=1), axis=1) for i, own in enumerate(merged.T)]
        return float(np.mean([area_under_curve(own, self.gold == i) for i, own in enumerate(odds)]))

    def score(self, logits: np.ndarray, metric: str) -> float:
        if metric == "auc":
            return self._auc(logits)
        predicted = self.predictions(logits)
        if metric == WORST_GROUP:
            return self._worst_group(predicted)
        return self._balanced(predicted, _BALANCED[metric]) if metric in _BALANCED else (predicted == self.gold).mean()

    def chance(self, metric: str) -> float:
        """The best score of one answer throughout, or of guessing at random."""
        answers = np.eye(sum(map(len, self.groups)))
        constant = (self.score(np.tile(answer, (len(self.gold), 1)), metric) for answer in answers)
        return float(max(1 / len(self.answers), *constant))

    def under_shifts(self, logits: np.ndarray, metric: str) -> np.ndarray:
        """The score with each of SHIFTS added to the entailment logit."""
        direction = np.arange(logits.shape[1]) == self.shifted_label
        return np.array([self.score(logits + shift * direction, metric) for shift in SHIFTS])


def measured(scorers: Mapping[str, Scorer], logits: Mapping[str, np.ndarray]) -> dict[str, float]:
    """A run's metrics, on those sets that it has logits for."""
    found = {name: scorer.of_logits(logits[name]) for name, scorer in scorers.items() if name in logits}
    return {f"{name}/{metric}": value for name, metrics in found.items() for metric, value in metrics.items()}


def imported_metrics(scorer: Scorer, found: Imported) -> list[dict[str, float]]:
    """A file each. Its own predictions count, and its probabilities give only the AUC."""
    each = [scorer.of_predictions(scorer.predictions(answers)) for answers in found.answers]
    for metrics, logits in zip(each, () if found.logits is None else found.logits, strict=False):
        metrics |= {key: value for key, value in scorer.of_logits(logits).items() if key == "auc"}
    return [{f"{found.set_name}/{key}": value for key, value in metrics.items()} for metrics in each]


def chance(scorers: Mapping[str, Scorer], objective: Objective) -> float:
    return float(np.mean([scorers[part.sets[0]].chance(part.metrics[0]) for part in objective.parts]))
