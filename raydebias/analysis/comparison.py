"""Any two configurations, of one folder or of two, on every set that both have."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from raydebias.analysis.gaps import Gap, Part, gaps
from raydebias.analysis.results import Results
from raydebias.data.groups import WORST_GROUP
from raydebias.data.objective import Objective
from raydebias.data.pairs import Pairs
from raydebias.errors import require

_EXAMPLES = 4
_NO_MEANS = ("auc", WORST_GROUP)  # over pairs, so such a set is compared by accuracy, and group by group


@dataclass(frozen=True)
class Side:
    results: Results
    config: str

    @property
    def label(self) -> str:
        return self.results.label(self.config)

    @property
    def runs(self) -> int:
        return self.results.runs(self.config)

    def right(self, name: str) -> np.ndarray:
        return self.results.right(self.config, name)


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


def same_pairs(one: Pairs, other: Pairs) -> bool:
    return (one.premise, one.hypothesis, one.label) == (other.premise, other.hypothesis, other.label)


def require_same_set(name: str, one: Results, other: Results) -> None:
    first, second = one.sets[name], other.sets[name]
    require(
        same_pairs(first.pairs, second.pairs) and first.classes.keys() == second.classes.keys(),
        f"{name} differs between {one.folder} ({len(first.pairs):,} {first.pairs.noun}) and {other.folder} "
        f"({len(second.pairs):,} {second.pairs.noun}), so its scores cannot be compared.",
    )


class Comparison:
    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        seeds = a.results.seeds(a.config)
        self.paired = seeds is not None and seeds == b.results.seeds(b.config)
        self.objectives = {
            name: Objective(each.sets, tuple("accuracy" if m in _NO_MEANS else m for m in each.metrics), each.role)
            for name, each in a.results.objectives.items()
            if a.results.has(a.config, each) and b.results.has(b.config, each) and each.only_set in (None, name)
        }
        self.sets = [name for name, each in self.objectives.items() if each.only_set]
        self.noun = next((a.results.sets[name].pairs.noun for name in self.sets), "pairs")
        for name in self.sets if a.results is not b.results else ():
            require_same_set(name, a.results, b.results)

    def _part(self, part: Objective) -> Part:
        name, metric = part.sets[0], part.metrics[0]
        a, b = (side.results.right(side.config, name, metric) for side in (self.a, self.b))
        return a, b, self.a.results.scorers[name].strata(metric)

    def overall(self) -> dict[str, Gap]:
        return gaps({name: list(map(self._part, each.parts)) for name, each in self.objectives.items()}, self.paired)

    def breakdowns(self, name: str) -> dict[str, dict[str, Gap]]:
        """Accuracy by label, and by each of the set's `by` columns."""
        scored, a, b = self.a.results.sets[name], self.a.right(name), self.b.right(name)
        found = {}
        for column in dict.fromkeys(("label", *scored.by)):
            values = np.array(scored.pairs.extra.get(column, scored.pairs.label))
            masks = {str(value) or "blank": values == value for value in np.unique(values)}
            family = {value: [(a[:, rows], b[:, rows], np.zeros(rows.sum()))] for value, rows in masks.items()}
            found[column] = gaps(family, self.paired)
        return found

    def changes(self, name: str) -> Changes:
        return changes(self.a.results.sets[name].pairs, *(side.right(name).mean(axis=0) for side in (self.a, self.b)))

    def basis(self) -> str:
        """What the intervals and verdicts cover."""
        a, b = self.a, self.b
        if min(a.runs, b.runs) < 2:
            models = "these two models" if max(a.runs, b.runs) < 2 else "these models"
            covered = (
                f"With a single run on a side, this speaks of {models} only, and not of their methods: intervals and "
                f"verdicts cover the choice of test {self.noun}, and no seed noise."
            )
        else:
            runs = f"{a.runs} seeds, paired" if self.paired else f"{a.runs} and {b.runs} runs, unpaired"
            covered = f"Verdicts use the 95% interval from seeds ({runs}) and test {self.noun} together."
        findings = [side.results.findings for side in (a, b)]
        own = {metric for each in a.results.objectives.values() for metric in each.metrics}
        return (
            f"{covered} They have Holm's correction over the sets, or over the rows of one breakdown, but none for any "
            f"other comparison that you make. The {self.noun} count as independent, so nothing is said of other "
            "templates."
            + "".join(f" Accuracy stands in for the study's {metric} here." for metric in _NO_MEANS if metric in own)
            + " Without confirmation these are the selection sets, on which the search chose its runs."
            * any(each and not each.confirmed for each in findings)
        )

    def differences(self) -> list[str]:
        """What else differs between two folders."""
        if self.a.results is self.b.results:
            return []
        one, other = (_conditions(side.results) for side in (self.a, self.b))
        found = [f"{key}: {one[key]} against {other[key]}" for key in one if key in other and one[key] != other[key]]
        own = [set(side.results.configs[side.config]) for side in (self.a, self.b)]
        return found + [f"{name} is scored on one side only" for name in sorted(own[0] ^ own[1])]

    def as_json(self) -> dict[str, Any]:
        sets = {name: {"metric": self._metric(name), **asdict(gap)} for name, gap in self.overall().items()}
        for name in self.sets:
            by = {column: {k: asdict(v) for k, v in own.items()} for column, own in self.breakdowns(name).items()}
            sets[name] |= {"by": by, **asdict(self.changes(name))}
        about = {"a": self.a.config, "b": self.b.config, "runs": [self.a.runs, self.b.runs], "paired": self.paired}
        return {**about, "basis": self.basis(), "differences": self.differences(), "sets": sets}

    def _metric(self, name: str) -> str:
        return " and ".join(dict.fromkeys(self.objectives[name].metrics))


def _conditions(results: Results) -> dict[str, Any]:
    if not results.findings:
        return {}
    study = results.findings.record.manifest
    spec, train = study.spec, study.splits[study.spec.data.train]
    parts = {"model": vars(spec.model), "train": vars(spec.train), "version of": study.versions}
    found = {f"{part} {key}": value for part, values in parts.items() for key, value in values.items()}
    data = {"training set": spec.data.train, "training rows": f"{train.rows:,} ({train.hash})"}
    return (
        data
        | found
        | {"precision": study.precision, "collapse": spec.data.collapse, "device": study.hardware["device"]}
    )


def compare(results: Results, a: str, b: str, other: Results | None = None) -> Comparison:
    theirs = other or results
    found = Comparison(Side(results, results.config(a)), Side(theirs, theirs.config(b)))
    require(other or found.a.config != found.b.config, f"{a} and {b} are the same configuration.")
    own = [", ".join(side.results.configs[side.config]) for side in (found.a, found.b)]
    require(found.sets, f"The two have no set in common: {a} has {own[0]}, and {b} has {own[1]}.")
    return found
