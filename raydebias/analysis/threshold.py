"""What a model scores when its logits are only adjusted, which teaches it nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from raydebias.analysis.results import Results, once
from raydebias.analysis.scores import AUC, SHIFTS
from raydebias.analysis.verdict import Difference, PairNoise, Score, estimate, judge
from raydebias.data.objective import Objective


def best_shift(curve: np.ndarray, x: float) -> int:
    """On [shifts, 2]: the place of the highest y that keeps x, or as much of it as can be kept."""
    allowed = curve[:, 0] >= min(x, curve[:, 0].max()) - 1e-12
    return int(np.where(allowed, curve[:, 1], -1).argmax())


@dataclass(frozen=True, eq=False)
class Shifted:
    """One configuration under each of SHIFTS. One shift serves all the sets of a mean, as it would have to in use."""

    results: Results
    config: str

    @once
    def _on_set(self, part: Objective) -> np.ndarray:
        (name,), (metric,) = part.sets, part.metrics
        if metric == AUC:  # a threshold changes answers, and not how pairs are ranked
            return self.results.values(self.config, part)[:, None].repeat(len(SHIFTS), axis=1)
        rows = self.results.configs[self.config].rows
        return np.array([self.results.scorers[name].under_shifts(row.logits(name), metric) for row in rows])

    def _values(self, measure: Objective) -> np.ndarray:
        """[runs, shifts]."""
        return np.mean([self._on_set(part) for part in measure.parts], axis=0)

    @once
    def curve(self, x: Objective, y: Objective) -> np.ndarray:
        """[shifts, 2], as means over runs."""
        return np.column_stack([self._values(axis).mean(axis=0) for axis in (x, y)])

    @once
    def _noise(self, name: str, metric: str, place: int) -> PairNoise:
        if metric == AUC:
            return self.results.noise(self.config, name, metric)
        scorer, rows = self.results.scorers[name], self.results.configs[self.config].rows
        return scorer.noise([scorer.shifted(row.logits(name), SHIFTS[place]) for row in rows], metric)

    def score(self, measure: Objective, place: int) -> Score:
        parts = [self._noise(name, metric, place) for name, metric in zip(measure.sets, measure.metrics, strict=True)]
        return self.results.as_score(self.config, self._values(measure)[:, place], PairNoise.of_mean(parts))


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


ALPHAS = np.round(np.arange(0, 1.51, 0.05), 2)


def less_bias(results: Results, x: Objective, y: Objective) -> np.ndarray | None:
    """[ALPHAS, 2]: the original model's scores with alpha times a bias model's log-probabilities taken off its logits.

    A product of experts converges to that. It needs the bias model at test time, so it is a guide and not a model.
    """
    if not results.has_original:
        return None
    (original,), means = results.configs[str(results.reference)].rows, []
    for axis in (x, y):
        parts = []
        for name, metric in zip(axis.sets, axis.metrics, strict=True):
            if (bias := results.bias_logits(name)) is None:
                return None
            logits, bias = original.logits(name), special.log_softmax(bias, axis=1)
            parts.append([results.scorers[name].by_metric(logits - alpha * bias, metric) for alpha in ALPHAS])
        means.append(np.mean(parts, axis=0))
    return np.column_stack(means)
