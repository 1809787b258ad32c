"""Counts how many of a model's predictions change when a text is edited."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.groups import interval
from raydebias.audit.suspects import Suspect
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import name_of
from raydebias.data.shortcuts.editing import Shortcut, Texts
from raydebias.data.word_breaks import pieces

ROWS_AN_EDIT = 150
SWAPPED_FOR = "swapped for "
_MOST_EXAMPLES = 3
Edit = Callable[[Texts], Texts]


@dataclass(frozen=True)
class FlippedRow:
    before: str
    after: str
    answer_before: str
    answer_after: str


@dataclass(frozen=True)
class Flips:
    edit: str
    rows: int  # that the edit was tried on and changed
    flipped: int
    low: float  # the 95% interval of the share that flipped
    high: float
    examples: list[FlippedRow]


@dataclass(frozen=True)
class ModelAnswers:
    """A model's predicted labels for some rows, and the means to predict edited ones."""

    pairs: Pairs
    unedited: np.ndarray
    predict: Callable[[Sequence[str], Sequence[str]], np.ndarray]

    def flips(self, name: str, edit: Edit) -> Flips | None:
        """Returns None if the edit changes no row."""
        originals = self.pairs.texts()
        edited: dict[int, Texts] = {}
        for row, before in enumerate(originals):
            if len(edited) == ROWS_AN_EDIT:
                break
            after = edit(before)
            if after != before:
                edited[row] = after
        if not edited:
            return None
        premises, hypotheses = map(list, zip(*edited.values(), strict=True))
        new_answers = dict(zip(edited, self.predict(premises, hypotheses).tolist(), strict=True))
        has_flipped = np.array([new_answers[row] != self.unedited[row] for row in edited])
        flipped_rows = np.array(list(edited))[has_flipped].tolist()
        shortest_first = sorted(flipped_rows, key=lambda row: sum(map(len, originals[row])))
        examples = [
            FlippedRow(as_one_text(originals[row]), as_one_text(edited[row]), str(self.unedited[row]), new_answers[row])
            for row in shortest_first[:_MOST_EXAMPLES]
        ]
        return Flips(name, len(edited), len(flipped_rows), *interval(has_flipped[None]), examples)


def as_one_text(texts: Texts) -> str:
    return " ‖ ".join(filter(None, texts))


def of_suspect(answers: ModelAnswers, suspect: Suspect, replacements: Sequence[Suspect]) -> dict[str, Flips | None]:
    """Removes the suspect, and swaps it for the first replacement that points to another label, as a study would."""
    if not suspect.editable:
        return {"removed": None, "swapped": None}
    shortcut = Shortcut([suspect.text], answers.pairs)
    removed = answers.flips("removed", lambda texts: shortcut.having(texts, None))
    replacement = next((other.text for other in replacements if other.label != suspect.label), None)
    swapped = _of_swap(answers, shortcut, replacement) if replacement else None
    return {"removed": removed, "swapped": swapped}


def _of_swap(answers: ModelAnswers, shortcut: Shortcut, replacement: str) -> Flips | None:
    """The replacement goes in with the commonest spelling of its span, such as its brackets."""
    with_replacement = Shortcut([*shortcut.words, replacement], answers.pairs)
    uses = [use for use in with_replacement.first_uses if use and use.word == name_of(replacement)]
    if not uses:
        return None
    spelling = Counter(use.written for use in uses).most_common(1)[0][0]
    usual_use = next(use for use in uses if use.written == spelling)

    def swap(texts: Texts) -> Texts:
        return with_replacement.having(texts, usual_use) if shortcut.uses(texts) else texts

    return answers.flips(f"{SWAPPED_FOR}“{spelling}”", swap)


def _toggle_final_punctuation(text: str) -> str:
    if text[-1] in ".!":
        return text.rstrip(".!") or text
    return text + "." if text[-1].isalnum() else text


def _add_typo(text: str) -> str:
    """Exchanges the third and fourth letters of one long word. The text's checksum chooses the word."""
    parts = pieces(text)
    long_words = [place for place, part in enumerate(parts) if len(part) > 4 and part.isalpha()]
    if not long_words:
        return text
    chosen = long_words[zlib.crc32(text.encode(errors="replace")) % len(long_words)]
    third = sum(map(len, parts[:chosen])) + 2
    return text[:third] + text[third + 1] + text[third] + text[third + 2 :]


_HARMLESS_EDITS: dict[str, Callable[[str], str]] = {
    "all in lower case": str.lower,
    "all in capitals": str.upper,
    "final punctuation added or dropped": _toggle_final_punctuation,
    "two letters of one word exchanged": _add_typo,
}


def of_harmless_edits(answers: ModelAnswers) -> list[Flips]:
    def on_both_texts(edit: Callable[[str], str]) -> Edit:
        return lambda texts: (texts[0] and edit(texts[0]), edit(texts[1]))

    tried = (answers.flips(name, on_both_texts(edit)) for name, edit in _HARMLESS_EDITS.items())
    return [flips for flips in tried if flips]
