"""Every difference within a table of results. Each view asks here, so all give the same interval and verdict.

A family is all of one model's configurations against its reference, by one measure, whichever of them a view shows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.frontier import Point, frontier
from raydebias.analysis.pair_noise import of_accuracy
from raydebias.analysis.results import Results, once
from raydebias.analysis.verdict import COLLAPSED, Difference, Score, UntestedGap, estimate, judge, judge_one_more
from raydebias.data.catalogue import is_hans
from raydebias.data.groups import GROUP
from raydebias.data.objective import Objective

AND_LABEL = " and label"
_NEARLY_ONE_CLASS = 0.95  # on such a set, one answer throughout can be a sound model's


@dataclass(frozen=True, eq=False)
class Differences:
    """Compares the configurations of a table of results, two at a time, and remembers each answer."""

    results: Results

    def one_answer_runs(self, config: str, sets: Iterable[str]) -> list[bool]:
        keys = [f"{name}/degenerate" for name in sets]
        return [all(row.metrics.get(key) for key in keys) for row in self.results.configs[config].rows]

    @once
    def is_collapsed(self, config: str, measure: Objective) -> bool:
        return self.finds_collapsed(self, config, self.results.reference_of(config), measure)

    def finds_collapsed(self, holder: "Differences", config: str, reference: str | None, measure: Objective) -> bool:
        """Whether a run gives one answer in domain, or its gain out of domain or by this measure comes of doing so.

        The axes and the `reference` are this table's. `holder` has the configuration, and may be another folder's.
        """
        results = self.results
        in_domain, *out_of_domain = results.axes[:2]
        gold = {name: results.scorers[name].gold for name in in_domain.sets if out_of_domain}
        varied = [name for name, labels in gold.items() if np.bincount(labels).max() < _NEARLY_ONE_CLASS * len(labels)]
        if varied and results.edited:  # a model that reads only the shortcut rightly gives one answer without it
            varied.append(results.edited)
        if varied and any(holder.one_answer_runs(config, varied)):
            return True

        def gains_by_one_answer(axis: Objective) -> bool:
            if not (reference and results.has(reference, axis) and holder.results.has(config, axis)):
                return False
            if not all(holder.one_answer_runs(config, axis.sets)):
                return False
            gain = holder.results.values(config, axis).mean() - results.values(reference, axis).mean()
            return bool(gain > 0 and statistics.is_large(gain))

        return any(map(gains_by_one_answer, (*out_of_domain, measure)))

    @once
    def _family(self, reference: str | None, measure: Objective) -> dict[str, UntestedGap]:
        results = self.results
        if not (reference and results.has(reference, measure)) or self.is_collapsed(reference, measure):
            return {}
        return {
            config: estimate(results.score(reference, measure), results.score(config, measure))
            for config in results.having(measure)
            if results.reference_of(config) == reference != config and not self.is_collapsed(config, measure)
        }

    @once
    def _judged(self, reference: str | None, measure: Objective) -> dict[str, Difference]:
        return judge(self._family(reference, measure))

    @once
    def between(self, a: str, b: str, measure: Objective) -> Difference:
        """B minus A. Both must have a score by the measure."""
        results, reference = self.results, self.results.reference_of(a)
        if a != reference and (b == reference or b < a):
            return self.between(b, a, measure).reversed()
        if a == reference and b in (judged := self._judged(reference, measure)):
            return judged[b]
        found = estimate(results.score(a, measure), results.score(b, measure))
        if collapsed := {config for config in (a, b) if self.is_collapsed(config, measure)}:
            return replace(found.uncorrected, verdict=None if collapsed == {reference} else COLLAPSED)
        return judge_one_more(found, self._family(reference, measure))

    def from_reference(self, config: str, measure: Objective) -> Difference | None:
        """None for the reference itself, and where either has no such score."""
        results, reference = self.results, self.results.reference_of(config)
        if reference and reference != config and results.has(config, measure) and results.has(reference, measure):
            return self.between(reference, config, measure)
        return None

    def verdict(self, config: str, measure: Objective) -> str | None:
        if self.is_collapsed(config, measure):
            return COLLAPSED
        return found.verdict if (found := self.from_reference(config, measure)) else None

    def points(self, x: Objective, y: Objective, model: str = "") -> list[Point]:
        results = self.results
        configs = [config for config in results.having(x, y) if results.configs[config].model == model]
        collapsed = [config for config in configs if self.is_collapsed(config, y)]
        differences = {
            config: (across, up)
            for config in configs
            if results.reference_of(config) not in collapsed
            and (across := self.from_reference(config, x))
            and (up := self.from_reference(config, y))
        }
        arms = {config: np.column_stack([results.values(config, axis) for axis in (x, y)]) for config in configs}
        return frontier(arms, differences, collapsed)

    def from_chance(self, configs: Iterable[str], measure: Objective) -> dict[str, Difference]:
        """A single run has no spread over seeds, so it is held to the error of the pairs alone."""
        chance = Score(np.array([self.results.chance(measure)]), fixed=True)
        scores = {config: self.results.score(config, measure) for config in configs}
        return judge({name: estimate(chance, replace(own, fixed=len(own.runs) == 1)) for name, own in scores.items()})

    def columns(self, name: str) -> list[str]:
        """Those that a set is broken down by. A heuristic of HANS has as many pairs of each label, which hides both."""
        by = self.results.scorers[name].by
        if name == self.results.edited:  # it has each row three times, so any other part's interval would be too narrow
            return [GROUP]
        split = [f"heuristic{AND_LABEL}"] if "heuristic" in by and is_hans(self.results.pairs(name)) else []
        return list(dict.fromkeys(("label", *split, *by)))

    @once
    def by_value(self, config: str, name: str, column: str) -> dict[str, Score]:
        """Its accuracy on the pairs that have each label, or each value of one of the set's `by` columns."""
        pairs, right = self.results.pairs(name), self.results.right(config, name)
        cells = pairs.label if column == "label" else pairs.extra[column.removesuffix(AND_LABEL)]
        if column.endswith(AND_LABEL) and column not in pairs.extra:
            cells = [f"{value}, {label}" for value, label in zip(cells, pairs.label, strict=True)]
        values, codes = self.results.scorers[name].by.get(column) or np.unique(cells, return_inverse=True)
        parts = {str(value): right[:, codes == code] for code, value in enumerate(values)}
        return {key: self.results.as_score(config, own.mean(axis=1), of_accuracy(own)) for key, own in parts.items()}
