"""Every difference within a table of results. The report and all commands ask here, so they give the same verdicts.

A family is all of one model's configurations against its reference, by one measure, whichever of them a table shows.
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
_NEARLY_ONE_CLASS = 0.95  # on a set with this share of one label, one answer throughout can be a sound model's


@dataclass(frozen=True, eq=False)
class Differences:
    """Compares the configurations of a table of results, two at a time, and remembers each answer."""

    results: Results

    def one_answer_runs(self, config: str, sets: Iterable[str]) -> list[bool]:
        """For each run of the configuration, whether it gives nearly always one answer on every one of the sets."""
        keys = [f"{set_name}/degenerate" for set_name in sets]
        return [all(row.metrics.get(key) for key in keys) for row in self.results.configs[config].rows]

    @once
    def is_collapsed(self, config: str, measure: Objective) -> bool:
        return self.finds_collapsed(self, config, self.results.reference_of(config), measure)

    def _sets_needing_varied_answers(self) -> list[str]:
        """The sets on which, taken together, a sound model gives more than one answer."""
        results = self.results
        if len(results.axes) < 2:  # nothing says that the only set is in domain
            return []
        sets = []
        for set_name in results.axes[0].sets:
            gold = results.scorers[set_name].gold
            if np.bincount(gold).max() < _NEARLY_ONE_CLASS * len(gold):
                sets.append(set_name)
        if sets and results.edited:  # a model that reads only the shortcut rightly gives one answer without it
            sets.append(results.edited)
        return sets

    def finds_collapsed(self, holder: "Differences", config: str, reference: str | None, measure: Objective) -> bool:
        """Whether a run gives one answer in domain, or its gain out of domain or by this measure comes of doing so.

        The axes and the `reference` are this table's. `holder` has the configuration, and may be another folder's.
        """
        results = self.results
        varied_sets = self._sets_needing_varied_answers()
        if varied_sets and any(holder.one_answer_runs(config, varied_sets)):
            return True

        def gains_by_one_answer(axis: Objective) -> bool:
            if not (reference and results.has(reference, axis) and holder.results.has(config, axis)):
                return False
            if not all(holder.one_answer_runs(config, axis.sets)):
                return False
            gain = holder.results.values(config, axis).mean() - results.values(reference, axis).mean()
            return bool(gain > 0 and statistics.is_large(gain))

        return any(gains_by_one_answer(axis) for axis in (*results.axes[1:2], measure))

    @once
    def _family(self, reference: str | None, measure: Objective) -> dict[str, UntestedGap]:
        """The gap from the reference to each sound configuration of the same model."""
        results = self.results
        if not (reference and results.has(reference, measure)) or self.is_collapsed(reference, measure):
            return {}
        return {
            config: estimate(results.score(reference, measure), results.score(config, measure))
            for config in results.having(measure)
            if config != reference
            and results.reference_of(config) == reference
            and not self.is_collapsed(config, measure)
        }

    @once
    def _judged_family(self, reference: str | None, measure: Objective) -> dict[str, Difference]:
        return judge(self._family(reference, measure))

    @once
    def between(self, a: str, b: str, measure: Objective) -> Difference:
        """B minus A. Both must have a score by the measure."""
        results = self.results
        reference = results.reference_of(a)
        # Each pair is tested in one direction only, so that the two directions cannot disagree.
        if a != reference and (b == reference or b < a):
            return self.between(b, a, measure).reversed()
        if a == reference and b in self._judged_family(reference, measure):
            return self._judged_family(reference, measure)[b]
        untested = estimate(results.score(a, measure), results.score(b, measure))
        collapsed = {config for config in (a, b) if self.is_collapsed(config, measure)}
        if collapsed:
            return replace(untested.uncorrected, verdict=None if collapsed == {reference} else COLLAPSED)
        return judge_one_more(untested, self._family(reference, measure))

    def from_reference(self, config: str, measure: Objective) -> Difference | None:
        """The configuration minus its reference. It is None for the reference, and where either lacks the score."""
        results = self.results
        reference = results.reference_of(config)
        if reference and reference != config and results.has(config, measure) and results.has(reference, measure):
            return self.between(reference, config, measure)
        return None

    def verdict(self, config: str, measure: Objective) -> str | None:
        """The configuration's verdict against its reference."""
        if self.is_collapsed(config, measure):
            return COLLAPSED
        difference = self.from_reference(config, measure)
        return difference.verdict if difference else None

    def points(self, x: Objective, y: Objective, model: str = "") -> list[Point]:
        """A point for each of one model's configurations that has both scores."""
        results = self.results
        configs = [config for config in results.having(x, y) if results.configs[config].model == model]
        collapsed = [config for config in configs if self.is_collapsed(config, y)]
        differences = {}
        for config in configs:
            if results.reference_of(config) in collapsed:
                continue
            on_x = self.from_reference(config, x)
            on_y = self.from_reference(config, y)
            if on_x and on_y:
                differences[config] = (on_x, on_y)
        scores = {config: np.column_stack([results.values(config, x), results.values(config, y)]) for config in configs}
        return frontier(scores, differences, collapsed)

    def from_chance(self, configs: Iterable[str], measure: Objective) -> dict[str, Difference]:
        """Each configuration's score minus the score of guessing."""
        chance = Score(np.array([self.results.chance(measure)]), fixed=True)
        family = {}
        for config in configs:
            score = self.results.score(config, measure)
            # A single run has no spread over seeds, so it is held to the error of the pairs alone.
            family[config] = estimate(chance, replace(score, fixed=len(score.runs) == 1))
        return judge(family)

    def columns(self, set_name: str) -> list[str]:
        """The columns that a set is broken down by."""
        if set_name == self.results.edited:
            # That set has each row three times, so the interval of any other part would be too narrow.
            return [GROUP]
        own_columns = self.results.scorers[set_name].by
        columns = ["label"]
        if "heuristic" in own_columns and is_hans(self.results.pairs(set_name)):
            # A heuristic of HANS has as many pairs of each label, so a gain on one would hide a loss on the other.
            columns.append(f"heuristic{AND_LABEL}")
        return list(dict.fromkeys((*columns, *own_columns)))

    @once
    def by_value(self, config: str, set_name: str, column: str) -> dict[str, Score]:
        """The configuration's accuracy on the pairs that have each value of one of the set's `columns`."""
        pairs = self.results.pairs(set_name)
        cells = pairs.label if column == "label" else pairs.extra[column.removesuffix(AND_LABEL)]
        if column.endswith(AND_LABEL) and column not in pairs.extra:
            cells = [f"{value}, {label}" for value, label in zip(cells, pairs.label, strict=True)]
        values, codes = self.results.scorers[set_name].by.get(column) or np.unique(cells, return_inverse=True)
        scores = {}
        for code, value in enumerate(values):
            right = self.results.right(config, set_name)[:, codes == code]
            scores[str(value)] = self.results.as_score(config, right.mean(axis=1), of_accuracy(right))
        return scores
