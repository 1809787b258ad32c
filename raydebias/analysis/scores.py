"""A model's logits on a set, as scores."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from scipy import special

from raydebias.analysis import pair_noise
from raydebias.analysis.verdict import PairNoise
from raydebias.data.groups import GROUP, WORST_GROUP
from raydebias.data.objective import F1
from raydebias.data.task import EvalSet

AUC, CALIBRATION_ERROR, PRECISION = "auc", "calibration_error", "precision"
_CALIBRATION_BINS = 15
DEGENERATE_SHARE = 0.99
SHIFTS = np.round(np.arange(-12, 12.01, 0.1), 1)
_BALANCED = {"balanced_accuracy": False, "balanced_two_way": True}  # whether it is two-way
_HALVES = {"entailment": "entailed", "non-entailment": "non_entailed"}


def _free(name: str, taken: Collection[str]) -> str:
    return _free(f"({name})", taken) if name in taken else name


def _breakdowns(scored: EvalSet) -> dict[str, tuple[list[str], np.ndarray]]:
    """Each `by` column's values, and each pair's place among them. No two of them share a metric's name."""
    found = {}
    for column in scored.by:
        values, codes = np.unique(cells := scored.pairs.extra[column], return_inverse=True)
        is_other_label = column == "label" and cells != scored.pairs.label
        names = [value or _free("blank", values) for value in values.tolist()]
        is_taken = is_other_label or column == PRECISION
        found[_free(column, scored.by) if is_taken else column] = names, codes
    return found


class Scorer:
    """Scores logits over `labels` against one set, whose own labels may be fewer or coarser."""

    def __init__(self, scored: EvalSet, labels: Sequence[str], collapse: str = "argmax") -> None:
        self.scored, self.classes = scored, list(scored.classes)
        self.collapse, self.metrics = collapse, scored.metrics
        self.gold = np.array([self.classes.index(label) for label in scored.pairs.label])
        groups = [[labels.index(label) for label in group] for group in scored.classes.values()]
        # A label that the set does not use competes on its own, and is always wrong.
        unused = [i for i in range(len(labels)) if not any(i in group for group in groups)]
        self.groups = groups + [[i] for i in unused]
        self.answers = self.classes + [labels[i] for i in unused]
        self.shifted_label = labels.index("entailment") if "entailment" in labels else 0
        self.by = _breakdowns(scored)
        self.halves = _HALVES if set(self.classes) == set(_HALVES) else {}

    def _merged(self, logits: np.ndarray, rule: str) -> np.ndarray:
        merge = np.maximum if rule == "argmax" else np.logaddexp
        logits = np.asarray(logits, np.result_type(logits, "f"))
        return np.column_stack([merge.reduce(logits[:, group], axis=1) for group in self.groups])

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """Indexes into `answers`."""
        return self._merged(logits, self.collapse).argmax(axis=1)

    def _coarse(self, answers: np.ndarray, metric: str) -> np.ndarray:
        """Two-way, the labels are entailment and the rest."""
        return (np.array(self.answers) == "entailment")[answers] if _BALANCED.get(metric) else answers

    def is_right(self, predicted: np.ndarray, metric: str = "accuracy") -> np.ndarray:
        return self._coarse(predicted, metric) == self._coarse(self.gold, metric)

    def _strata(self, metric: str) -> np.ndarray:
        """Each pair's, from 0. A metric is the mean of their accuracies, or the lowest."""
        if metric == WORST_GROUP:
            return self.by[GROUP][1]
        if metric in _BALANCED:
            return np.unique(self._coarse(self.gold, metric), return_inverse=True)[1]
        return np.zeros_like(self.gold)

    def _of_hits(self, hits: np.ndarray, strata: np.ndarray, metric: str) -> np.ndarray:
        """From the number that each stratum has right, along the last axis."""
        accuracies = hits / np.bincount(strata)
        return accuracies.min(axis=-1) if metric == WORST_GROUP else accuracies.mean(axis=-1)

    def score(self, predicted: np.ndarray, metric: str) -> float:
        """By any metric but the AUC, which needs logits."""
        if metric == F1:
            return float(pair_noise.f1_by_label(predicted, self.gold).mean())
        strata = self._strata(metric)
        return float(self._of_hits(np.bincount(strata, self.is_right(predicted, metric)), strata, metric))

    def by_metric(self, logits: np.ndarray, metric: str) -> float:
        return self.of_ranking(logits)[AUC] if metric == AUC else self.score(self.predictions(logits), metric)

    def confidence(self, logits: np.ndarray) -> np.ndarray:
        """Each prediction's probability."""
        return special.softmax(self._merged(logits, "sum"), axis=1)[np.arange(len(logits)), self.predictions(logits)]

    def calibration_error(self, logits: np.ndarray) -> float:
        """The mean gap between confidence and accuracy, over equal bins of confidence (Guo et al. 2017)."""
        predicted, confidence = self.predictions(logits), self.confidence(logits)
        bins = np.ceil(confidence * _CALIBRATION_BINS).astype(int)
        return float(np.abs(np.bincount(bins, confidence - (predicted == self.gold))).sum() / len(logits))

    @functools.cached_property
    def _labels(self) -> dict[str, np.ndarray]:
        return {self.halves.get(label, f"label/{label}"): self.gold == i for i, label in enumerate(self.classes)}

    def subsets(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each metric that is the accuracy on some of the rows, with their mask."""
        yield from self._labels.items()
        for column, (values, codes) in self.by.items():
            for code, value in enumerate(values):
                yield (name := f"{column}/{value}"), (inside := codes == code)
                if self.halves and all((inside & rows).any() for rows in self._labels.values()):
                    yield from ((f"{name}/{half}", inside & rows) for half, rows in self._labels.items())

    def given(self, predicted: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each label's precision, with the mask of the rows that were given that label."""
        return ((f"{PRECISION}/{label}", predicted == answer) for answer, label in enumerate(self.classes))

    def of_predictions(self, predicted: np.ndarray) -> dict[str, float]:
        right = predicted == self.gold
        top_share = np.bincount(predicted).max() / len(predicted)
        metrics = {"accuracy": right.mean(), "degenerate": len(self.classes) > 1 and top_share >= DEGENERATE_SHARE}
        metrics |= {name: self.score(predicted, name) for name in self.metrics if name in _BALANCED}
        if GROUP in self.by:
            metrics[WORST_GROUP] = self.score(predicted, WORST_GROUP)
        metrics[F1] = self.score(predicted, F1)
        metrics |= {name: right[rows].sum() / max(1, rows.sum()) for name, rows in self.given(predicted)}
        metrics |= {name: right[rows].mean() for name, rows in self.subsets()}
        return {name: float(value) for name, value in metrics.items()}

    def of_logits(self, logits: np.ndarray) -> dict[str, float]:
        calibration = {CALIBRATION_ERROR: self.calibration_error(logits)}
        return self.of_predictions(self.predictions(logits)) | self.of_ranking(logits) | calibration

    def _odds(self, logits: np.ndarray) -> np.ndarray:
        """[labels, pairs]: the log-odds of each against the rest."""
        merged = self._merged(logits.astype(np.float64), "sum")[:, : len(self.classes)]
        rests = [np.logaddexp.reduce(np.delete(merged, i, axis=1), axis=1) for i in range(len(self.classes))]
        return np.nan_to_num(merged.T - rests)

    def of_ranking(self, logits: np.ndarray) -> dict[str, float]:
        """The AUC, where the set has one. With more than two labels, it is the mean of each against the rest."""
        present = np.unique(self.gold)
        if len(present) < 2 or not (len(self.classes) == 2 or AUC in self.metrics):
            return {}
        from sklearn.metrics import roc_auc_score  # takes over a second to import

        odds = self._odds(logits)
        labels = present[:1] if len(self.classes) == 2 else present
        return {AUC: float(np.mean([roc_auc_score(self.gold == label, odds[label]) for label in labels]))}

    def noise(self, logits: Sequence[np.ndarray], metric: str) -> PairNoise:
        """Of the mean score of several runs."""
        if metric == AUC:
            return pair_noise.of_auc(list(map(self._odds, logits)), self.gold)
        if metric == F1:
            return pair_noise.of_f1(list(map(self.predictions, logits)), self.gold)
        right, strata = self.is_right(np.array(list(map(self.predictions, logits))), metric), self._strata(metric)
        if metric == WORST_GROUP:
            return pair_noise.of_worst_group(right, strata)
        return pair_noise.of_accuracy(right, [strata == stratum for stratum in range(strata.max() + 1)])

    def chance(self, metric: str) -> float:
        """The best score of one answer throughout, or of guessing at random."""
        if metric == AUC:
            return 0.5
        constant = (self.score(np.full_like(self.gold, answer), metric) for answer in range(len(self.answers)))
        return max(1 / len(self.answers), *constant)

    def shifted(self, logits: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """With one shift, or one for each pair, added to the entailment logit."""
        return logits + np.reshape(shift, (-1, 1)) * (np.arange(logits.shape[1]) == self.shifted_label)

    def under_shifts(self, logits: np.ndarray, metric: str) -> np.ndarray:
        """The score at each of SHIFTS. A pair's answer changes at most once along them, so this bisects for where."""
        if metric == F1:  # it is no mean over pairs
            return np.array([self.by_metric(self.shifted(logits, shift), F1) for shift in SHIFTS])
        first, last = (self.predictions(self.shifted(logits, SHIFTS[end])) for end in (0, -1))
        before, after = np.zeros_like(first), np.full_like(first, len(SHIFTS) - 1)
        while (after - before > 1).any():
            middle = (before + after) // 2
            changed = self.predictions(self.shifted(logits, SHIFTS[middle])) != first
            before, after = np.where(changed, before, middle), np.where(changed, middle, after)
        strata, at_first = self._strata(metric), self.is_right(first, metric).astype(int)
        gained = np.zeros((len(SHIFTS), strata.max() + 1))
        np.add.at(gained, (after, strata), self.is_right(last, metric) - at_first)
        return self._of_hits(np.bincount(strata, at_first) + gained.cumsum(axis=0), strata, metric)


def measured(scorers: Mapping[str, Scorer], logits: Mapping[str, np.ndarray]) -> dict[str, float]:
    """A run's metrics, on those sets that it has logits for."""
    found = {name: scorer.of_logits(logits[name]) for name, scorer in scorers.items() if name in logits}
    return {f"{name}/{metric}": value for name, metrics in found.items() for metric, value in metrics.items()}
