"""What a model scores when its logits are only adjusted, which teaches it nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from raydebias.analysis.results import Results, once
from raydebias.analysis.scores import AUC, SHIFTS
from raydebias.analysis.verdict import Difference, PairNoise, Score, estimate, judge
from raydebias.data.objective import Objective

ALPHAS = np.round(np.arange(0, 1.51, 0.05), 2)  # the amounts of a bias model that `less_bias` takes off


@dataclass(frozen=True, eq=False)
class Shifted:
    """One configuration under each of SHIFTS. One shift serves all the sets of a mean, as it would have to in use."""

    results: Results
    config: str

    @once
    def _scores_on_set(self, part: Objective) -> np.ndarray:
        """The scores by one set's metric, as [runs, shifts]."""
        (set_name,) = part.sets
        (metric,) = part.metrics
        if metric == AUC:  # a threshold changes answers, and not how pairs are ranked
            return self.results.values(self.config, part)[:, None].repeat(len(SHIFTS), axis=1)
        scorer = self.results.scorers[set_name]
        rows = self.results.configs[self.config].rows
        return np.array([scorer.under_shifts(row.logits(set_name), metric) for row in rows])

    def _scores(self, measure: Objective) -> np.ndarray:
        """The scores by a measure, as [runs, shifts]."""
        return np.mean([self._scores_on_set(part) for part in measure.parts], axis=0)

    @once
    def curve(self, x: Objective, y: Objective) -> np.ndarray:
        """The mean scores over runs, as [shifts, 2]."""
        return np.column_stack([self._scores(axis).mean(axis=0) for axis in (x, y)])

    @once
    def _noise(self, set_name: str, metric: str, place: int) -> PairNoise:
        if metric == AUC:
            return self.results.noise(self.config, set_name, metric)
        scorer = self.results.scorers[set_name]
        rows = self.results.configs[self.config].rows
        return scorer.noise([scorer.shifted(row.logits(set_name), SHIFTS[place]) for row in rows], metric)

    def score(self, measure: Objective, place: int) -> Score:
        """The configuration's score under the shift at that place in SHIFTS."""
        parts = zip(measure.sets, measure.metrics, strict=True)
        noise = PairNoise.of_mean([self._noise(set_name, metric, place) for set_name, metric in parts])
        return self.results.as_score(self.config, self._scores(measure)[:, place], noise)


def best_shift(curve: np.ndarray, x: float) -> int:
    """The place on a curve of [shifts, 2] that has the highest y and keeps x, or as much of it as can be kept."""
    keeps_x = curve[:, 0] >= min(x, curve[:, 0].max()) - 1e-12
    return int(np.where(keeps_x, curve[:, 1], -1).argmax())


def gains_over_best_shifts(
    results: Results, rivals: Mapping[str, Shifted], x: Objective, y: Objective
) -> dict[str, Difference]:
    """Each configuration's gain on y over the best shift of its rival that keeps the configuration's score on x.

    A clear gain is beyond what moving a threshold could do. The comparisons are one family.
    """
    family = {}
    for config, rival in rivals.items():
        place = best_shift(rival.curve(x, y), results.score(config, x).mean)
        family[config] = estimate(rival.score(y, place), results.score(config, y))
    return judge(family)


def less_bias(results: Results, x: Objective, y: Objective) -> np.ndarray | None:
    """The original's scores, as [ALPHAS, 2], with alpha times a bias model's log-probabilities taken off its logits.

    A product of experts converges to that. It needs the bias model at test time, so it is a guide and not a model.
    """
    if not results.has_original:
        return None
    (original,) = results.configs[str(results.reference)].rows
    curves = []
    for axis in (x, y):
        curves_by_set = []
        for set_name, metric in zip(axis.sets, axis.metrics, strict=True):
            bias_logits = results.bias_logits(set_name)
            if bias_logits is None:
                return None
            bias = special.log_softmax(bias_logits, axis=1)
            logits = original.logits(set_name)
            scorer = results.scorers[set_name]
            curves_by_set.append([scorer.by_metric(logits - alpha * bias, metric) for alpha in ALPHAS])
        curves.append(np.mean(curves_by_set, axis=0))
    return np.column_stack(curves)
