"""Decides how a new study treats a user's shortcut: by editing its words, or by making groups of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.audit.edit_preview import EditPreview, preview_edit
from raydebias.data.pairs import Pairs, read_each
from raydebias.data.phrases import Phrases
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import Shortcut, absence, require_telling
from raydebias.data.shortcuts.suspected import require_spelt_right, suspected
from raydebias.errors import require

_HAS_WORDS_COLUMN = "has_words"


@dataclass(frozen=True)
class Treatment:
    layout: Layout  # with any groups that stand for the shortcut
    notes: Sequence[str] = ()  # what the user should know
    edited_words: tuple[str, ...] = ()
    preview: EditPreview | None = None


def treatment_of(shortcut: str, meaningful: bool, train: Path, files: Sequence[Path], layout: Layout) -> Treatment:
    """`shortcut` is the option as the user typed it. `files` are all of the study's files, with `train` among them."""
    sets = {path: pairs for path, (pairs, _) in read_each(list(files), layout, others=True).items()}
    pairs = sets[train]
    suspect = suspected(shortcut, pairs)
    notes = list(suspect.notes)
    if suspect.column:
        notes.append(
            f"The values of {suspect.column} are not in the text, so there is nothing to edit. The study groups the "
            "rows by that column and the label, and raises the worst group's accuracy."
        )
        group_by = tuple(dict.fromkeys((*layout.group_by, suspect.column)))
        return Treatment(replace(layout, group_by=group_by), notes)

    require_spelt_right(suspect, list(sets.values()))
    notes += absence(require_telling(suspect.words, pairs), str(train))
    if not (meaningful or suspect.negations):
        return Treatment(layout, notes, suspect.words, preview_edit(Shortcut(suspect.words, pairs)))

    cause = "You say that the words carry meaning" if meaningful else f"“{suspect.negations[0]}” is a negation"
    _require_two_groups(suspect.words, pairs, cause)
    notes.append(
        f"{cause}, so an edit could change a row's true label, and the study edits nothing. It groups the rows by the "
        "label and by whether they have the words, and raises the worst group's accuracy."
    )
    grouped = replace(layout, cues={_HAS_WORDS_COLUMN: suspect.words}, group_by=(*layout.group_by, _HAS_WORDS_COLUMN))
    return Treatment(grouped, notes)


def _require_two_groups(words: Sequence[str], pairs: Pairs, cause: str) -> None:
    has_words = list(map(Phrases(words).is_in, pairs.hypothesis))
    require(any(has_words), "Groups are made from a pair's hypothesis, and no hypothesis has these words.")
    require(
        not all(has_words),
        f"{cause}, so the study would compare the rows that have the words with those that do not. But every row has "
        "one of them. Name only words that can be edited, or only those that point to one label.",
    )
