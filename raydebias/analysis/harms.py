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
    """A clear loss on a set, or on those of its rows that have one value in one column."""

    set: str
    column: str | None  # None for the whole set
    value: str | None
    change: Difference


def _accuracy_of_fixed_models(right: np.ndarray) -> Score:
    """The accuracy of [runs, rows], with the noise of the rows and none from seeds."""
    return Score(right.mean(axis=1), noise=of_accuracy(right), fixed=True)


def _harms_by_value(set_name: str, column: str, before: Mapping[str, Score], after: Mapping[str, Score]) -> list[Harm]:
    """The clear losses among a column's values, which are one family, as in `compare`."""
    changes = judge({value: estimate(before[value], after[value]) for value in before})
    return [Harm(set_name, column, value, change) for value, change in changes.items() if change.verdict == WORSE]


def on_rows_with(words: Sequence[str], differences: Differences, config: str, set_name: str) -> list[Harm]:
    """A configuration's clear losses, by label, on the set's real rows that have the words.

    The test is about the models at hand, and says nothing of other seeds.
    """
    results = differences.results
    phrases = Phrases(words)
    pairs = results.pairs(set_name)
    has_words = np.array([any(map(phrases.is_in, texts)) for texts in pairs.texts()])
    if set_name == results.edited:
        has_words &= np.array(pairs.extra[GROUP]) == version_group(KEPT)
    rows_by_label = {label: has_words & (np.array(pairs.label) == label) for label in pairs.label_set()}

    def scores_by_label(name: str) -> dict[str, Score]:
        right = results.right(name, set_name)
        return {label: _accuracy_of_fixed_models(right[:, rows]) for label, rows in rows_by_label.items() if rows.any()}

    reference = str(results.reference_of(config))
    return _harms_by_value(set_name, HAS_WORDS, scores_by_label(reference), scores_by_label(config))


def _on_whole_set(differences: Differences, config: str, set_name: str) -> list[Harm]:
    """The configuration's clear loss by the first of the set's metrics that shows one."""
    measures = [measure for measure in differences.results.measures.values() if measure.sets == (set_name,)]
    for measure in measures:
        change = differences.from_reference(config, measure)
        if change and change.verdict == WORSE:
            return [Harm(set_name, None, None, change)]
    return []


def harms_of(differences: Differences, config: str, words: Sequence[str], edited: Sequence[str]) -> list[Harm]:
    """A configuration's clear losses against the reference, on every scored set, largest first.

    `words` are the shortcut's, and `edited` names the sets whose texts are not real.
    """
    results = differences.results
    reference = results.reference_of(config)
    if reference is None or reference == config:
        return []
    harms = []
    for set_name in results.sets_of(config):
        if set_name not in results.sets_of(reference):
            continue
        harms += _on_whole_set(differences, config, set_name)
        if set_name == results.edited:  # its parts are other sets over again
            continue
        for column in differences.columns(set_name):
            before = differences.by_value(reference, set_name, column)
            after = differences.by_value(config, set_name, column)
            harms += _harms_by_value(set_name, column, before, after)
        if words and set_name not in edited:
            harms += on_rows_with(words, differences, config, set_name)
    return sorted(harms, key=lambda harm: harm.change.difference)


def changes_between(
    scorers: Mapping[str, Scorer], before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray]
) -> dict[tuple[str, str], Difference]:
    """The differences between two given models, by set and metric, from each model's answers by set.

    One family holds all of them, so false alarms are rare.
    """
    family = {}
    for set_name, scorer in scorers.items():
        right_before = scorer.is_right(before[set_name])
        right_after = scorer.is_right(after[set_name])
        all_rows = np.ones(len(scorer.gold), bool)
        for metric, rows in (("accuracy", all_rows), *scorer.subsets()):
            family[set_name, metric] = estimate(
                _accuracy_of_fixed_models(right_before[None, rows]), _accuracy_of_fixed_models(right_after[None, rows])
            )
    return judge(family)
