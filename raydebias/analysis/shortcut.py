"""What the edited rows show of a shortcut's words: whether a model leans on them, and whether they carry meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydebias.analysis.differences import Differences
from raydebias.analysis.harms import on_rows_with
from raydebias.analysis.results import Results
from raydebias.analysis.verdict import WORSE, Score, estimate, judge
from raydebias.data.groups import GROUP
from raydebias.data.shortcuts.editing import KEPT, REMOVED, SWAPPED, VERSIONS, version_group

_LEAST_ROWS, _LARGE_DROP, _STANDARD_ERRORS = 20, 0.1, 3


def by_version(differences: Differences, config: str) -> dict[str, Score]:
    scores = differences.by_value(config, str(differences.results.edited), GROUP)
    return {version: scores[version_group(version)] for version in VERSIONS}


def leans_on_words(differences: Differences, config: str) -> bool:
    """Whether removing or swapping them clearly lowers the accuracy of its models at hand, whatever others would do."""
    scores = {version: replace(score, fixed=True) for version, score in by_version(differences, config).items()}
    changes = judge({edit: estimate(scores[KEPT], scores[edit]) for edit in (REMOVED, SWAPPED)})
    return any(change.verdict == WORSE for change in changes.values())


@dataclass(frozen=True)
class LostMeaning:
    """Accuracies once the words are removed, with each label weighing the same in both."""

    had_words: float
    never_had: float


def lost_meaning(results: Results, config: str) -> LostMeaning | None:
    """A row that loses a mere tag is as easy as any other. One that loses a "not" now argues for another label."""
    pairs, right = results.pairs(str(results.edited)), results.right(config, str(results.edited)).mean(axis=0)
    kept, removed = (np.flatnonzero(np.array(pairs.extra[GROUP]) == version_group(own)) for own in (KEPT, REMOVED))
    had = np.array(
        [one != other for one, other in zip(pairs.take(kept).texts(), pairs.take(removed).texts(), strict=True)]
    )
    labels, right = np.array(pairs.label)[removed], right[removed]
    sides = [[right[(labels == label) & (had == has)] for has in (True, False)] for label in pairs.label_set()]
    if not (sides := [both for both in sides if min(map(len, both)) >= _LEAST_ROWS]):
        return None
    weights = np.array([len(with_words) for with_words, _ in sides]) / sum(len(both[0]) for both in sides)
    had_words, never_had = (weights @ [[side.mean() for side in both] for both in sides]).tolist()
    error = np.sqrt(weights**2 @ [sum(side.var(ddof=1) / len(side) for side in both) for both in sides])
    is_clear = never_had - had_words > max(_LARGE_DROP, _STANDARD_ERRORS * error)
    return LostMeaning(had_words, never_had) if is_clear else None


def objection_to_words(
    differences: Differences, reference: str, pick: str | None, in_sentences: Sequence[str]
) -> str | None:
    """Why a study's shortcut is nothing to remove, whatever any configuration scores.

    Giving up any shortcut costs accuracy on the real rows where it was right. That is the aim if it is a mere mark. For
    the words `in_sentences`, which show no sign of being one, it may be the loss of real evidence.
    """
    results = differences.results
    if not leans_on_words(differences, reference):
        return f"{results.the_reference} does not clearly lean on these words, so there is nothing to mend"
    if pick and (lost := lost_meaning(results, pick)):
        return (
            f"these words seem to carry meaning. Once they are removed, the search's pick is right on "
            f"{lost.had_words:.0%} of the rows that had them, and on {lost.never_had:.0%} of the rows that never did"
        )
    if pick and in_sentences and (harms := on_rows_with(in_sentences, differences, pick, str(results.edited))):
        worst = min(harms, key=lambda harm: harm.change.difference)
        return (
            f"these words are part of their sentences, so they may be real evidence. On the {worst.change.pairs:,} "
            f"real {worst.value} rows that have them, the search's pick falls from {worst.change.a:.1%} to "
            f"{worst.change.b:.1%}"
        )
    return None
