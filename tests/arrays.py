"""Tables of results made from arrays, for tests that need no study."""

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Configuration, ResultRow, Results
from raydebias.analysis.scores import Scorer, measured
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.data.groups import GROUP
from raydebias.data.objective import Objective
from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet

X, Y = Objective(("own/easy",)), Objective(("own/hard",))
PAIRS = 3000


def scorer_of(gold, groups=None, metrics=()):
    labels = "abc"[: max(gold) + 1]
    extra = {} if groups is None else {GROUP: [f"g{group}" for group in groups]}
    texts = [str(row) for row in range(len(gold))]
    pairs = Pairs("arrays", texts, texts, [labels[label] for label in gold], extra)
    return Scorer(EvalSet(pairs, {label: (label,) for label in labels}, tuple(extra), metrics), labels)


def logits_of(scorer, right):
    """Too sure for any shift of the threshold to change."""
    labels = len(scorer.classes)
    return 100 * np.eye(labels)[np.where(right, scorer.gold, (scorer.gold + 1) % labels)]


def configuration(name, scorers, runs, **about):
    """`runs` has each run's logits by set."""
    seeds = [None] * len(runs) if about.get("imported") else range(1, len(runs) + 1)
    rows = [ResultRow(measured(scorers, logits), logits.get, seed) for logits, seed in zip(runs, seeds, strict=True)]
    return Configuration(name, rows, **about)


def table(accuracies, pick=None, about=None, pairs=PAIRS, **fields):
    """From each configuration's accuracies by set: X, Y and then own/2, own/3 and so on. The first is the reference.

    A set's entry is one accuracy for all of three seeds, or one a seed, or None for one answer throughout.
    """
    count = len(next(iter(accuracies.values())))
    axes = (X, Y, *(Objective((f"own/{number}",)) for number in range(2, count)))
    scorers = {axis.only_set: scorer_of(np.arange(pairs) % 3) for axis in axes}

    def logits(name, accuracy):
        if accuracy is None:
            return np.tile([100.0, 0, 0], (pairs, 1))
        return logits_of(scorers[name], np.arange(pairs) < round(accuracy * pairs))

    configs = {}
    for name, by_set in accuracies.items():
        seeds = max((len(own) for own in by_set if np.ndim(own)), default=3)
        by_run = zip(*(own if np.ndim(own) else [own] * seeds for own in by_set), strict=True)
        runs = [{key: logits(key, own) for key, own in zip(scorers, run, strict=True)} for run in by_run]
        configs[name] = configuration(name, scorers, runs, **(about or {}).get(name, {}))
    reference = next(iter(configs))
    candidates = [Candidate(reference, "baseline", 0.9, 0.1), *([Candidate(pick, "poe", 0.9, 0.9)] if pick else [])]
    return Results(scorers, configs, {"": reference}, axes, **({"search": SearchOutcome(candidates, 12)} | fields))


def findings_from(accuracies, pick=None, **more):
    return Findings(table(accuracies, pick, **more))
