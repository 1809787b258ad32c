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

_LEAST_ROWS = 20  # of a label, both with the words and without, for that label to count
_LARGE_DROP = 0.1
_STANDARD_ERRORS = 3


def by_version(differences: Differences, config: str) -> dict[str, Score]:
    """A configuration's accuracy on the edited set with the words kept, removed and swapped."""
    scores = differences.by_value(config, str(differences.results.edited), GROUP)
    return {version: scores[version_group(version)] for version in VERSIONS}


def leans_on_words(differences: Differences, config: str) -> bool:
    """Whether removing or swapping the words clearly lowers the accuracy of the configuration's models at hand."""
    scores = {version: replace(score, fixed=True) for version, score in by_version(differences, config).items()}
    changes = judge({edit: estimate(scores[KEPT], scores[edit]) for edit in (REMOVED, SWAPPED)})
    return any(change.verdict == WORSE for change in changes.values())


@dataclass(frozen=True)
class LostMeaning:
    """The accuracy on two kinds of row once the words are removed, with each label weighing the same in both."""

    had_words: float
    never_had: float


def lost_meaning(results: Results, config: str) -> LostMeaning | None:
    """The two accuracies, if the rows that lost the words are clearly harder than those that never had them.

    A row that loses a mere tag is as easy as any other. One that loses a "not" now argues for another label.
    """
    edited_set = str(results.edited)
    pairs = results.pairs(edited_set)
    versions = np.array(pairs.extra[GROUP])
    kept = np.flatnonzero(versions == version_group(KEPT))
    removed = np.flatnonzero(versions == version_group(REMOVED))
    texts = zip(pairs.take(kept).texts(), pairs.take(removed).texts(), strict=True)
    was_edited = np.array([before != after for before, after in texts])
    labels = np.array(pairs.label)[removed]
    right = results.right(config, edited_set).mean(axis=0)[removed]

    by_label = []
    for label in pairs.label_set():
        edited = right[(labels == label) & was_edited]
        untouched = right[(labels == label) & ~was_edited]
        if min(len(edited), len(untouched)) >= _LEAST_ROWS:
            by_label.append((edited, untouched))
    if not by_label:
        return None

    counts = np.array([len(edited) for edited, _ in by_label])
    weights = counts / counts.sum()
    accuracies = [[edited.mean(), untouched.mean()] for edited, untouched in by_label]
    had_words, never_had = (weights @ accuracies).tolist()
    variances = [sum(rows.var(ddof=1) / len(rows) for rows in both_kinds) for both_kinds in by_label]
    error = np.sqrt(weights**2 @ variances)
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
    if not pick:
        return None
    lost = lost_meaning(results, pick)
    if lost:
        return (
            f"these words seem to carry meaning. Once they are removed, the search's pick is right on "
            f"{lost.had_words:.0%} of the rows that had them, and on {lost.never_had:.0%} of the rows that never did"
        )
    harms = on_rows_with(in_sentences, differences, pick, str(results.edited)) if in_sentences else []
    if harms:
        worst = min(harms, key=lambda harm: harm.change.difference)
        return (
            f"these words are part of their sentences, so they may be real evidence. On the {worst.change.pairs:,} "
            f"real {worst.value} rows that have them, the search's pick falls from {worst.change.a:.1%} to "
            f"{worst.change.b:.1%}"
        )
    return None
