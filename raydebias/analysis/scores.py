"""Turns a model's logits on a set into scores."""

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
DEGENERATE_SHARE = 0.99  # a model that gives one answer to this share of a set is degenerate on it
SHIFTS = np.round(np.arange(-12, 12.01, 0.1), 1)  # what is added to one logit to move the threshold
_CALIBRATION_BINS = 15
_TWO_WAY = "balanced_two_way"
_BALANCED = ("balanced_accuracy", _TWO_WAY)
_HALVES = {"entailment": "entailed", "non-entailment": "non_entailed"}  # the metrics of a set with HANS's labels


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"({name})"
    return name


def _breakdowns(scored: EvalSet) -> dict[str, tuple[list[str], np.ndarray]]:
    """Each `by` column's values, and each pair's place among them.

    A column is renamed where its metrics would otherwise have the names of the labels' or the precisions'.
    """
    breakdowns = {}
    for column in scored.by:
        cells = scored.pairs.extra[column]
        values, codes = np.unique(cells, return_inverse=True)
        value_names = [value or _unused_name("blank", values) for value in values.tolist()]
        clashes = column == PRECISION or (column == "label" and cells != scored.pairs.label)
        column_name = _unused_name(column, scored.by) if clashes else column
        breakdowns[column_name] = (value_names, codes)
    return breakdowns


class Scorer:
    """Scores a model's logits over `labels` against one set, whose own labels (its classes) may be fewer or coarser."""

    def __init__(self, scored: EvalSet, labels: Sequence[str], collapse: str = "argmax") -> None:
        self.scored = scored
        self.collapse = collapse
        self.metrics = scored.metrics
        self.classes = list(scored.classes)
        self.gold = np.array([self.classes.index(label) for label in scored.pairs.label])
        outputs_by_class = [[labels.index(label) for label in merged] for merged in scored.classes.values()]
        # A label that the set does not use competes on its own, and is always wrong.
        unused = [output for output in range(len(labels)) if not any(output in used for used in outputs_by_class)]
        self.answers = self.classes + [labels[output] for output in unused]
        self.groups = outputs_by_class + [[output] for output in unused]  # the model's outputs behind each answer
        self.shifted_label = labels.index("entailment") if "entailment" in labels else 0
        self.by = _breakdowns(scored)
        self.halves = _HALVES if set(self.classes) == set(_HALVES) else {}

    def _merged(self, logits: np.ndarray, rule: str) -> np.ndarray:
        """A logit for each of `answers`: the largest of its outputs' for "argmax", or else their log-sum."""
        merge = np.maximum if rule == "argmax" else np.logaddexp
        logits = np.asarray(logits, np.result_type(logits, "f"))
        return np.column_stack([merge.reduce(logits[:, outputs], axis=1) for outputs in self.groups])

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """Each pair's answer, as an index into `answers`."""
        return self._merged(logits, self.collapse).argmax(axis=1)

    def _as_metric_sees(self, answers: np.ndarray, metric: str) -> np.ndarray:
        """The answers themselves or, for the two-way metric, whether each is entailment."""
        if metric == _TWO_WAY:
            return (np.array(self.answers) == "entailment")[answers]
        return answers

    def is_right(self, predicted: np.ndarray, metric: str = "accuracy") -> np.ndarray:
        return self._as_metric_sees(predicted, metric) == self._as_metric_sees(self.gold, metric)

    def _strata(self, metric: str) -> np.ndarray:
        """Each pair's stratum, counted from 0. The metric is the mean of the strata's accuracies, or the lowest."""
        if metric == WORST_GROUP:
            return self.by[GROUP][1]
        if metric in _BALANCED:
            return np.unique(self._as_metric_sees(self.gold, metric), return_inverse=True)[1]
        return np.zeros_like(self.gold)

    def _of_hits(self, hits: np.ndarray, strata: np.ndarray, metric: str) -> np.ndarray:
        """The metric, from the number of right answers in each stratum along the last axis."""
        accuracies = hits / np.bincount(strata)
        return accuracies.min(axis=-1) if metric == WORST_GROUP else accuracies.mean(axis=-1)

    def score(self, predicted: np.ndarray, metric: str) -> float:
        """The score of some answers by any metric but the AUC, which needs logits."""
        if metric == F1:
            return float(pair_noise.f1_by_label(predicted, self.gold).mean())
        strata = self._strata(metric)
        hits = np.bincount(strata, self.is_right(predicted, metric))
        return float(self._of_hits(hits, strata, metric))

    def by_metric(self, logits: np.ndarray, metric: str) -> float:
        """The score of some logits by one metric."""
        return self.of_ranking(logits)[AUC] if metric == AUC else self.score(self.predictions(logits), metric)

    def confidence(self, logits: np.ndarray) -> np.ndarray:
        """Each prediction's probability."""
        probabilities = special.softmax(self._merged(logits, "sum"), axis=1)
        return probabilities[np.arange(len(logits)), self.predictions(logits)]

    def calibration_error(self, logits: np.ndarray) -> float:
        """The mean gap between confidence and accuracy, over equal bins of confidence (Guo et al. 2017)."""
        right = self.predictions(logits) == self.gold
        confidence = self.confidence(logits)
        bins = np.ceil(confidence * _CALIBRATION_BINS).astype(int)
        return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(logits))

    @functools.cached_property
    def _label_rows(self) -> dict[str, np.ndarray]:
        """The mask of each class's rows, by the name of the metric that is their accuracy."""
        return {self.halves.get(label, f"label/{label}"): self.gold == code for code, label in enumerate(self.classes)}

    def subsets(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each metric that is the accuracy on some of the rows, with their mask."""
        yield from self._label_rows.items()
        for column, (values, codes) in self.by.items():
            for code, value in enumerate(values):
                has_value = codes == code
                yield f"{column}/{value}", has_value
                if self.halves and all((has_value & rows).any() for rows in self._label_rows.values()):
                    for half, rows in self._label_rows.items():
                        yield f"{column}/{value}/{half}", has_value & rows

    def precision_rows(self, predicted: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each label's precision, with the mask of the rows that were given that label."""
        for answer, label in enumerate(self.classes):
            yield f"{PRECISION}/{label}", predicted == answer

    def of_predictions(self, predicted: np.ndarray) -> dict[str, float]:
        """Every metric that needs only the answers."""
        right = predicted == self.gold
        commonest_share = np.bincount(predicted).max() / len(predicted)
        is_degenerate = len(self.classes) > 1 and commonest_share >= DEGENERATE_SHARE
        metrics = {"accuracy": right.mean(), "degenerate": is_degenerate}
        metrics |= {name: self.score(predicted, name) for name in self.metrics if name in _BALANCED}
        if GROUP in self.by:
            metrics[WORST_GROUP] = self.score(predicted, WORST_GROUP)
        metrics[F1] = self.score(predicted, F1)
        metrics |= {name: right[rows].sum() / max(1, rows.sum()) for name, rows in self.precision_rows(predicted)}
        metrics |= {name: right[rows].mean() for name, rows in self.subsets()}
        return {name: float(value) for name, value in metrics.items()}

    def of_logits(self, logits: np.ndarray) -> dict[str, float]:
        """Every metric that the set has."""
        calibration = {CALIBRATION_ERROR: self.calibration_error(logits)}
        return self.of_predictions(self.predictions(logits)) | self.of_ranking(logits) | calibration

    def _odds(self, logits: np.ndarray) -> np.ndarray:
        """The log-odds of each class against the rest, as [classes, pairs]."""
        classes = len(self.classes)
        merged = self._merged(logits.astype(np.float64), "sum")[:, :classes]
        rests = [np.logaddexp.reduce(np.delete(merged, code, axis=1), axis=1) for code in range(classes)]
        return np.nan_to_num(merged.T - rests)

    def of_ranking(self, logits: np.ndarray) -> dict[str, float]:
        """The AUC, where the set has one. With more than two labels, it is the mean of each against the rest."""
        present = np.unique(self.gold)
        if len(present) < 2 or not (len(self.classes) == 2 or AUC in self.metrics):
            return {}
        odds = self._odds(logits)
        labels = present[:1] if len(self.classes) == 2 else present
        return {AUC: float(np.mean([pair_noise.auc(odds[label], self.gold == label) for label in labels]))}

    def noise(self, logits_by_run: Sequence[np.ndarray], metric: str) -> PairNoise:
        """How the mean score of several runs depends on the choice of pairs."""
        if metric == AUC:
            return pair_noise.of_auc([self._odds(logits) for logits in logits_by_run], self.gold)
        predictions = [self.predictions(logits) for logits in logits_by_run]
        if metric == F1:
            return pair_noise.of_f1(predictions, self.gold)
        right = self.is_right(np.array(predictions), metric)
        strata = self._strata(metric)
        if metric == WORST_GROUP:
            return pair_noise.of_worst_group(right, strata)
        return pair_noise.of_accuracy(right, [strata == stratum for stratum in range(strata.max() + 1)])

    def chance(self, metric: str) -> float:
        """The best score of one answer throughout, or of guessing at random."""
        if metric == AUC:
            return 0.5
        of_one_answer = [self.score(np.full_like(self.gold, answer), metric) for answer in range(len(self.answers))]
        return max(1 / len(self.answers), *of_one_answer)

    def shifted(self, logits: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The logits with one shift, or one for each pair, added to entailment's or else to the first label's."""
        return logits + np.reshape(shift, (-1, 1)) * (np.arange(logits.shape[1]) == self.shifted_label)

    def _places_of_change(self, logits: np.ndarray, first_answers: np.ndarray) -> np.ndarray:
        """For each pair, the first place in SHIFTS with another answer, or the last place if there is none.

        A pair's answer changes at most once along SHIFTS, so this can bisect.
        """
        before = np.zeros_like(first_answers)
        after = np.full_like(first_answers, len(SHIFTS) - 1)
        while (after - before > 1).any():
            middle = (before + after) // 2
            has_changed = self.predictions(self.shifted(logits, SHIFTS[middle])) != first_answers
            before = np.where(has_changed, before, middle)
            after = np.where(has_changed, middle, after)
        return after

    def under_shifts(self, logits: np.ndarray, metric: str) -> np.ndarray:
        """The score at each of SHIFTS."""
        if metric == F1:  # it is no mean over pairs
            return np.array([self.by_metric(self.shifted(logits, shift), F1) for shift in SHIFTS])
        first_answers = self.predictions(self.shifted(logits, SHIFTS[0]))
        last_answers = self.predictions(self.shifted(logits, SHIFTS[-1]))
        right_at_first = self.is_right(first_answers, metric).astype(int)
        change_by_pair = self.is_right(last_answers, metric) - right_at_first
        strata = self._strata(metric)
        hits_gained = np.zeros((len(SHIFTS), strata.max() + 1))
        np.add.at(hits_gained, (self._places_of_change(logits, first_answers), strata), change_by_pair)
        hits = np.bincount(strata, right_at_first) + hits_gained.cumsum(axis=0)
        return self._of_hits(hits, strata, metric)


def measured(scorers: Mapping[str, Scorer], logits: Mapping[str, np.ndarray]) -> dict[str, float]:
    """A run's metrics, named SET/METRIC, on those sets that it has logits for."""
    return {
        f"{set_name}/{metric}": value
        for set_name, scorer in scorers.items()
        if set_name in logits
        for metric, value in scorer.of_logits(logits[set_name]).items()
    }
