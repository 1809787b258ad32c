"""Compares any two configurations, of one folder or of two, on every set that both have."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from raydebias.analysis.differences import Differences
from raydebias.analysis.results import Configuration, Results, require_same_set
from raydebias.analysis.verdict import COLLAPSED, Difference, Score, estimate, judge
from raydebias.data.objective import Objective
from raydebias.data.pairs import Pairs
from raydebias.errors import require

_EXAMPLES = 4  # of fixed pairs, and as many of broken ones


@dataclass(frozen=True)
class Side:
    """One of the two configurations, with the table that it belongs to."""

    differences: Differences
    key: str

    @property
    def results(self) -> Results:
        return self.differences.results

    @property
    def config(self) -> Configuration:
        return self.results.configs[self.key]

    @property
    def label(self) -> str:
        return self.results.label(self.key)

    @property
    def sets(self) -> list[str]:
        return self.results.sets_of(self.key)

    def has(self, measure: Objective) -> bool:
        return self.results.has(self.key, measure)

    def score(self, measure: Objective) -> Score:
        return self.results.score(self.key, measure)

    def is_collapsed_beside(self, other: "Side", measure: Objective) -> bool:
        """Whether this side counts as collapsed in its own folder, or would in the other side's."""
        in_other_folder = other.differences.finds_collapsed(self.differences, self.key, other.key, measure)
        return in_other_folder or self.differences.is_collapsed(self.key, measure)


@dataclass(frozen=True)
class Changes:
    """The pairs that B gets right more often than A, or less often. The counts are means over runs."""

    fixed: float
    broken: float
    examples: list[dict[str, str]]


def changes(pairs: Pairs, before: np.ndarray, after: np.ndarray) -> Changes:
    """What was fixed and broken, from each pair's share of runs that get it right. The clearest examples come first."""
    fixed = (after - before).clip(0)
    broken = (before - after).clip(0)
    shuffled = np.random.RandomState(0).permutation(len(pairs))  # ties must not all come from the top of the file
    examples = []
    for change, shares in (("fixed", fixed), ("broke", broken)):
        clearest = shuffled[np.argsort(-shares[shuffled], kind="stable")][:_EXAMPLES]
        examples += [{"change": change, **pairs.take([row]).records()[0]} for row in clearest if shares[row]]
    return Changes(float(fixed.sum()), float(broken.sum()), examples)


@dataclass(frozen=True)
class HeadToHead:
    """Two configurations side by side. Every difference is B minus A."""

    a: Side
    b: Side

    @cached_property
    def measures(self) -> dict[str, Objective]:
        """The measures of A's study that both sides have. A set falls back on accuracy if they share only that."""
        shared = {}
        for name, measure in self.a.results.measures.items():
            choices = [measure, Objective(measure.sets)] if measure.only_set == name else [measure]
            for choice in choices:
                if self.a.has(choice) and self.b.has(choice):
                    shared[name] = choice
                    break
        return shared

    @property
    def sets(self) -> list[str]:
        return [name for name, measure in self.measures.items() if measure.only_set == name]

    @property
    def noun(self) -> str:
        """What a row of the sets is called, in the plural."""
        return self.a.results.pairs(self.sets[0]).noun

    @property
    def paired(self) -> bool:
        measure = self.measures[self.sets[0]]
        return self.a.score(measure).pairs_off_with(self.b.score(measure))

    @property
    def in_one_folder(self) -> bool:
        return self.a.results is self.b.results

    def overall(self) -> dict[str, Difference]:
        """The difference by each measure. Two folders have no family in common, so there the measures are one."""
        a, b = self.a, self.b
        if self.in_one_folder:
            return {name: a.differences.between(a.key, b.key, measure) for name, measure in self.measures.items()}
        untested = {name: estimate(a.score(measure), b.score(measure)) for name, measure in self.measures.items()}
        collapsed = {
            name: replace(untested[name].uncorrected, verdict=COLLAPSED)
            for name, measure in self.measures.items()
            if a.is_collapsed_beside(b, measure) or b.is_collapsed_beside(a, measure)
        }
        judged = judge({name: gap for name, gap in untested.items() if name not in collapsed}) | collapsed
        return {name: judged[name] for name in self.measures}

    def breakdowns(self, set_name: str) -> dict[str, dict[str, Difference]]:
        """The differences in accuracy by label, and by each of the set's `by` columns. Each column is a family."""
        by_column = {}
        for column in self.a.differences.columns(set_name):
            if column in self.b.differences.columns(set_name):
                before = self.a.differences.by_value(self.a.key, set_name, column)
                after = self.b.differences.by_value(self.b.key, set_name, column)
                family = {value: estimate(before[value], after[value]) for value in before if value in after}
                by_column[column] = judge(family)
        return by_column

    def changes(self, set_name: str) -> Changes:
        before = self.a.results.right(self.a.key, set_name).mean(axis=0)
        after = self.b.results.right(self.b.key, set_name).mean(axis=0)
        return changes(self.a.results.pairs(set_name), before, after)

    def _noise_covered(self) -> str:
        run_counts = [len(side.config.rows) for side in (self.a, self.b) if not side.config.fixed]
        choice_of_pairs = f"the choice of test {self.noun}"
        if not run_counts:
            return (
                "With a single file on each side, this speaks of these two models only, and not of their methods: "
                f"intervals and verdicts cover {choice_of_pairs}, and no seed noise."
            )
        if min(run_counts) < 2:
            return (
                f"One seed says nothing of seed noise, so there is no verdict. The intervals cover {choice_of_pairs}, "
                "and speak of these models only."
            )
        if len(run_counts) == 1:
            runs = f"{run_counts[0]} runs, against one model that stands for itself and not for its method"
        elif self.paired:
            runs = f"{run_counts[0]} seeds, paired"
        else:
            runs = f"{run_counts[0]} and {run_counts[1]} runs, unpaired"
        return f"Intervals and verdicts cover seeds ({runs}) and test {self.noun} together."

    def basis(self) -> str:
        """Sentences on what the intervals and verdicts cover."""
        family = "the folder's configurations, as in its report" if self.in_one_folder else "the sets"
        sentences = [
            self._noise_covered(),
            f"Verdicts are corrected over {family}, or over the rows of one breakdown. The {self.noun} count as "
            "independent, so nothing is said of other templates.",
        ]
        if not (self.a.results.confirmed and self.b.results.confirmed):
            sentences.append("Without confirmation these are the selection sets, on which the search chose its runs.")
        return " ".join(sentences)

    def other_differences(self) -> list[str]:
        """What else differs between two folders."""
        if self.in_one_folder:
            return []
        conditions_a = _conditions(self.a.results)
        conditions_b = _conditions(self.b.results)
        lines = [
            f"{key}: {value} against {conditions_b[key]}"
            for key, value in conditions_a.items()
            if key in conditions_b and value != conditions_b[key]
        ]
        on_one_side = sorted(set(self.a.sets) ^ set(self.b.sets))
        return lines + [f"{set_name} is scored on one side only" for set_name in on_one_side]

    def as_json(self) -> dict[str, Any]:
        sets = {
            name: {"metric": " and ".join(dict.fromkeys(self.measures[name].metrics)), **asdict(difference)}
            for name, difference in self.overall().items()
        }
        for set_name in self.sets:
            sets[set_name]["by"] = {
                column: {value: asdict(difference) for value, difference in by_value.items()}
                for column, by_value in self.breakdowns(set_name).items()
            }
            sets[set_name] |= asdict(self.changes(set_name))
        return {
            "a": self.a.key,
            "b": self.b.key,
            "runs": [len(self.a.config.rows), len(self.b.config.rows)],
            "paired": self.paired,
            "basis": self.basis(),
            "differences": self.other_differences(),
            "sets": sets,
        }


def _conditions(results: Results) -> dict[str, Any]:
    """The conditions that all of a study's runs had, by their names for a reader."""
    if not results.study:
        return {}
    manifest = results.study.manifest
    spec = manifest.spec
    train = manifest.splits[spec.data.train]
    return {
        "training set": spec.data.train,
        "training rows": f"{train.rows:,} ({train.hash})",
        **{f"model {key}": value for key, value in vars(spec.model).items()},
        **{f"train {key}": value for key, value in vars(spec.train).items()},
        **{f"version of {package}": version for package, version in manifest.versions.items()},
        "precision": manifest.precision,
        "collapse": spec.data.collapse,
        "device": manifest.hardware["device"],
    }


def compare(results: Results, a: str, b: str, other: Results | None = None) -> HeadToHead:
    """Sets the configuration that `a` names in `results` against the one that `b` names there, or in `other`."""
    differences_a = Differences(results)
    differences_b = differences_a
    if other and other.folder.resolve() != results.folder.resolve():
        differences_b = Differences(other)
    side_a = Side(differences_a, results.config(a))
    side_b = Side(differences_b, differences_b.results.config(b))
    require(side_a != side_b, f"{a} and {b} are the same configuration.")
    head_to_head = HeadToHead(side_a, side_b)
    require(
        head_to_head.sets,
        f"The two have no set in common: {a} has {', '.join(side_a.sets)}, and {b} has {', '.join(side_b.sets)}.",
    )
    for set_name in head_to_head.sets:
        require_same_set(set_name, side_a.results, side_b.results)
    return head_to_head


def against_rivals(differences: Differences, config: str) -> dict[str, list[Difference]]:
    """A configuration's lead over every other, on each of the first two axes."""
    results = differences.results
    axes = results.axes[:2]
    scored = results.having(*axes)
    rivals = [rival for rival in scored if rival != config]
    require(rivals and config in scored, f"{results.label(config)} has no rival with the same sets.")
    return {rival: [differences.between(rival, config, axis) for axis in axes] for rival in rivals}
