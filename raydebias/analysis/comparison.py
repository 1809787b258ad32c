"""Any two configurations, of one folder or of two, on every set that both have."""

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

_EXAMPLES = 4


@dataclass(frozen=True)
class Side:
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

    def score(self, measure: Objective) -> Score:
        return self.results.score(self.key, measure)

    def is_collapsed_beside(self, other: "Side", measure: Objective) -> bool:
        """In its own folder, or as it would be in the other's."""
        in_the_others = other.differences.finds_collapsed(self.differences, self.key, other.key, measure)
        return in_the_others or self.differences.is_collapsed(self.key, measure)


@dataclass(frozen=True)
class Changes:
    """Pairs that B gets right more often than A, or less. Counts are means over runs."""

    fixed: float
    broken: float
    examples: list[dict[str, str]]


def changes(pairs: Pairs, before: np.ndarray, after: np.ndarray) -> Changes:
    """From each pair's share of runs that get it right. The clearest examples come first."""
    changed = {"fixed": (after - before).clip(0), "broke": (before - after).clip(0)}
    shuffled = np.random.RandomState(0).permutation(len(pairs))
    examples = [
        {"change": change, **pairs.take([row]).records()[0]}
        for change, share in changed.items()
        for row in shuffled[np.argsort(-share[shuffled], kind="stable")][:_EXAMPLES]
        if share[row]
    ]
    return Changes(float(changed["fixed"].sum()), float(changed["broke"].sum()), examples)


@dataclass(frozen=True)
class HeadToHead:
    """B minus A."""

    a: Side
    b: Side

    @cached_property
    def measures(self) -> dict[str, Objective]:
        """Those of A's study, and for a set that B's judges by another metric, accuracy if only that is shared."""
        found = {}
        for name, own in self.a.results.measures.items():
            choices = [own, Objective(own.sets)] if own.only_set == name else [own]
            shared = [one for one in choices if all(side.results.has(side.key, one) for side in (self.a, self.b))]
            if shared:
                found[name] = shared[0]
        return found

    @property
    def sets(self) -> list[str]:
        return [name for name, measure in self.measures.items() if measure.only_set == name]

    @property
    def noun(self) -> str:
        return self.a.results.pairs(self.sets[0]).noun

    @property
    def paired(self) -> bool:
        measure = self.measures[self.sets[0]]
        return self.a.score(measure).pairs_off_with(self.b.score(measure))

    @property
    def in_one_folder(self) -> bool:
        return self.a.results is self.b.results

    def overall(self) -> dict[str, Difference]:
        """Two folders have no family in common, so there the sets are one."""
        a, b = self.a, self.b
        if self.in_one_folder:
            return {name: a.differences.between(a.key, b.key, own) for name, own in self.measures.items()}
        estimates = {name: estimate(a.score(measure), b.score(measure)) for name, measure in self.measures.items()}
        collapsed = {
            name: replace(estimates[name].uncorrected, verdict=COLLAPSED)
            for name, measure in self.measures.items()
            if a.is_collapsed_beside(b, measure) or b.is_collapsed_beside(a, measure)
        }
        judged = judge({name: estimates[name] for name in estimates if name not in collapsed}) | collapsed
        return {name: judged[name] for name in estimates}

    def breakdowns(self, name: str) -> dict[str, dict[str, Difference]]:
        """Accuracy by label, and by each of the set's `by` columns. Each breakdown is a family."""
        found = {}
        for column in self.a.differences.columns(name):
            if column in self.b.differences.columns(name):
                a, b = (side.differences.by_value(side.key, name, column) for side in (self.a, self.b))
                found[column] = judge({value: estimate(a[value], b[value]) for value in a if value in b})
        return found

    def changes(self, name: str) -> Changes:
        shares = (side.results.right(side.key, name).mean(axis=0) for side in (self.a, self.b))
        return changes(self.a.results.pairs(name), *shares)

    def _coverage(self) -> str:
        counts = [len(side.config.rows) for side in (self.a, self.b) if not side.config.fixed]
        pairs = f"the choice of test {self.noun}"
        if not counts:
            return (
                "With a single file on each side, this speaks of these two models only, and not of their methods: "
                f"intervals and verdicts cover {pairs}, and no seed noise."
            )
        if min(counts) < 2:
            return (
                f"One seed says nothing of seed noise, so there is no verdict. The intervals cover {pairs}, and "
                "speak of these models only."
            )
        if len(counts) == 1:
            runs = f"{counts[0]} runs, against one model that stands for itself and not for its method"
        else:
            runs = f"{counts[0]} seeds, paired" if self.paired else f"{counts[0]} and {counts[1]} runs, unpaired"
        return f"Intervals and verdicts cover seeds ({runs}) and test {self.noun} together."

    def basis(self) -> str:
        """What the intervals and verdicts cover."""
        family = "the folder's configurations, as in its report" if self.in_one_folder else "the sets"
        sentences = [
            self._coverage(),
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
        one, other = (_conditions(side.results) for side in (self.a, self.b))
        found = [f"{key}: {one[key]} against {other[key]}" for key in one if key in other and one[key] != other[key]]
        own = [set(side.results.sets_of(side.key)) for side in (self.a, self.b)]
        return found + [f"{name} is scored on one side only" for name in sorted(own[0] ^ own[1])]

    def as_json(self) -> dict[str, Any]:
        sets = {
            name: {"metric": " and ".join(dict.fromkeys(self.measures[name].metrics)), **asdict(found)}
            for name, found in self.overall().items()
        }
        for name in self.sets:
            by = {column: {k: asdict(v) for k, v in own.items()} for column, own in self.breakdowns(name).items()}
            sets[name] |= {"by": by, **asdict(self.changes(name))}
        runs = [len(side.config.rows) for side in (self.a, self.b)]
        about = {"a": self.a.key, "b": self.b.key, "runs": runs, "paired": self.paired, "basis": self.basis()}
        return {**about, "differences": self.other_differences(), "sets": sets}


def _conditions(results: Results) -> dict[str, Any]:
    if not results.study:
        return {}
    study = results.study.manifest
    spec, train = study.spec, study.splits[study.spec.data.train]
    parts = {"model": vars(spec.model), "train": vars(spec.train), "version of": study.versions}
    found = {f"{part} {key}": value for part, values in parts.items() for key, value in values.items()}
    data = {"training set": spec.data.train, "training rows": f"{train.rows:,} ({train.hash})"}
    return (
        data
        | found
        | {"precision": study.precision, "collapse": spec.data.collapse, "device": study.hardware["device"]}
    )


def compare(results: Results, a: str, b: str, other: Results | None = None) -> HeadToHead:
    ours = Differences(results)
    theirs = Differences(other) if other and other.folder.resolve() != results.folder.resolve() else ours
    found = HeadToHead(Side(ours, results.config(a)), Side(theirs, theirs.results.config(b)))
    require(found.a != found.b, f"{a} and {b} are the same configuration.")
    own = [", ".join(side.results.sets_of(side.key)) for side in (found.a, found.b)]
    require(found.sets, f"The two have no set in common: {a} has {own[0]}, and {b} has {own[1]}.")
    for name in found.sets:
        require_same_set(name, results, theirs.results)
    return found


def against_rivals(differences: Differences, config: str) -> dict[str, list[Difference]]:
    """Its lead over every other configuration, on each of the first two axes."""
    results, axes = differences.results, differences.results.axes[:2]
    rivals = [rival for rival in results.having(*axes) if rival != config]
    require(rivals and config in results.having(*axes), f"{results.label(config)} has no rival with the same sets.")
    return {rival: [differences.between(rival, config, axis) for axis in axes] for rival in rivals}
