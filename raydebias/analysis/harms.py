"""Where a model is clearly worse than another: on a set, on one of its labels or groups, or on a shortcut's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.differences import Differences
from raydebias.analysis.pair_noise import of_accuracy
from raydebias.analysis.scores import Scorer
from raydebias.analysis.verdict import WORSE, Difference, Score, estimate, judge
from raydebias.data.groups import GROUP
from raydebias.data.phrases import Phrases
from raydebias.data.shortcuts.editing import HAS_WORDS, KEPT, version_group


@dataclass(frozen=True)
class Harm:
    set: str
    column: str | None  # None for the whole set
    value: str | None
    change: Difference


def _as_given(right: np.ndarray) -> Score:
    """The accuracy of [runs, rows], with the noise of the rows alone."""
    return Score(right.mean(axis=1), noise=of_accuracy(right), fixed=True)


def _worse(name: str, column: str, before: Mapping[str, Score], after: Mapping[str, Score]) -> list[Harm]:
    """Each breakdown is a family, as in `compare`."""
    changes = judge({value: estimate(before[value], after[value]) for value in before})
    return [Harm(name, column, value, change) for value, change in changes.items() if change.verdict == WORSE]


def on_rows_with(words: Sequence[str], differences: Differences, config: str, name: str) -> list[Harm]:
    """By label, on the set's real rows that have the words. It is about the models at hand, and not their seeds."""
    results, phrases = differences.results, Phrases(words)
    pairs = results.pairs(name)
    has_words = np.array([any(map(phrases.is_in, texts)) for texts in pairs.texts()])
    if name == results.edited:
        has_words &= np.array(pairs.extra[GROUP]) == version_group(KEPT)
    by_label = {label: has_words & (np.array(pairs.label) == label) for label in pairs.label_set()}

    def scores(model: str) -> dict[str, Score]:
        parts = {label: results.right(model, name)[:, rows] for label, rows in by_label.items() if rows.any()}
        return {label: _as_given(right) for label, right in parts.items()}

    return _worse(name, HAS_WORDS, scores(str(results.reference_of(config))), scores(config))


def harms_of(differences: Differences, config: str, words: Sequence[str], edited: Sequence[str]) -> list[Harm]:
    """Against the reference, on every scored set, largest first. `edited` has the sets whose texts are not real."""
    results, reference = differences.results, differences.results.reference_of(config)
    if reference in (None, config):
        return []
    harms = []
    for name in results.sets_of(config):
        if name not in results.sets_of(reference):
            continue
        whole = [
            differences.from_reference(config, measure)
            for measure in results.measures.values()
            if measure.sets == (name,)
        ]
        harms += [Harm(name, None, None, change) for change in whole if change and change.verdict == WORSE][:1]
        if name == results.edited:  # its parts are other sets over again
            continue
        for column in differences.columns(name):
            harms += _worse(name, column, *(differences.by_value(model, name, column) for model in (reference, config)))
        if words and name not in edited:
            harms += on_rows_with(words, differences, config, name)
    return sorted(harms, key=lambda harm: harm.change.difference)


def changes_between(
    scorers: Mapping[str, Scorer], before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray]
) -> dict[tuple[str, str], Difference]:
    """Of two given models, from their answers, by set and metric. One family holds all, so false alarms are rare."""
    family = {}
    for name, scorer in scorers.items():
        sides = [scorer.is_right(answers[name]) for answers in (before, after)]
        for metric, rows in (("accuracy", np.ones(len(scorer.gold), bool)), *scorer.subsets()):
            family[name, metric] = estimate(*(_as_given(right[None, rows]) for right in sides))
    judged = judge({str(number): member for number, member in enumerate(family.values())})
    return dict(zip(family, judged.values(), strict=True))
