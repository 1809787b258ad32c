"""How many of a model's predictions change when a text is edited."""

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

ROWS_AN_EDIT, _EXAMPLES = 150, 3
SWAPPED_FOR = "swapped for "
Edit = Callable[[Texts], Texts]


@dataclass(frozen=True)
class Example:
    before: str
    after: str
    answer_before: str
    answer_after: str


@dataclass(frozen=True)
class Flips:
    edit: str
    rows: int  # that it was tried on and changed
    flipped: int
    low: float  # the 95% interval of their share
    high: float
    examples: list[Example]


@dataclass(frozen=True)
class Answers:
    """A model's, on some rows."""

    pairs: Pairs
    given: np.ndarray
    answer: Callable[[Sequence[str], Sequence[str]], np.ndarray]

    def flips(self, name: str, edit: Edit) -> Flips | None:
        """None if the edit changes no row."""
        texts, changed = self.pairs.texts(), dict[int, tuple[str, str]]()
        for row, before in enumerate(texts):
            if len(changed) < ROWS_AN_EDIT and (after := edit(before)) != before:
                changed[row] = after
        if not changed:
            return None
        now = dict(zip(changed, self.answer(*map(list, zip(*changed.values(), strict=True))).tolist(), strict=True))
        flipped = np.array([now[row] != self.given[row] for row in changed])
        shortest = sorted(np.array(list(changed))[flipped].tolist(), key=lambda row: sum(map(len, texts[row])))
        examples = [
            Example(shown(texts[row]), shown(changed[row]), str(self.given[row]), now[row])
            for row in shortest[:_EXAMPLES]
        ]
        return Flips(name, len(changed), int(flipped.sum()), *interval(flipped[None]), examples)


def shown(texts: tuple[str, str]) -> str:
    return " ‖ ".join(filter(None, texts))


def of_suspect(answers: Answers, suspect: Suspect, rivals: Sequence[Suspect]) -> dict[str, Flips | None]:
    """It is swapped for the first of the rivals that points to another label, by the edit that a study makes."""
    if not suspect.editable:
        return {"removed": None, "swapped": None}
    alone = Shortcut([suspect.text], answers.pairs)
    removed = answers.flips("removed", lambda texts: alone.having(texts, None))
    rival = next((other.text for other in rivals if other.label != suspect.label), None)
    if not rival:
        return {"removed": removed, "swapped": None}
    both = Shortcut([suspect.text, rival], answers.pairs)
    uses = [use for use in both.first_uses if use and use.word == name_of(rival)]
    if not uses:
        return {"removed": removed, "swapped": None}
    usual = Counter(use.written for use in uses).most_common(1)[0][0]
    use = next(use for use in uses if use.written == usual)

    def swap(texts: Texts) -> Texts:
        return both.having(texts, use) if alone.uses(texts) else texts

    return {"removed": removed, "swapped": answers.flips(f"{SWAPPED_FOR}“{usual}”", swap)}


def _final_punctuation(text: str) -> str:
    return (text.rstrip(".!") or text) if text[-1] in ".!" else text + "." if text[-1].isalnum() else text


def _typo(text: str) -> str:
    parts = pieces(text)
    long_words = [place for place, part in enumerate(parts) if len(part) > 4 and part.isalpha()]
    if not long_words:
        return text
    at = sum(map(len, parts[: long_words[zlib.crc32(text.encode(errors="replace")) % len(long_words)]])) + 2
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


HARMLESS: dict[str, Callable[[str], str]] = {
    "all in lower case": str.lower,
    "all in capitals": str.upper,
    "final punctuation added or dropped": _final_punctuation,
    "two letters of one word exchanged": _typo,
}


def of_harmless_edits(answers: Answers) -> list[Flips]:
    def on_both(edit: Callable[[str], str]) -> Edit:
        return lambda texts: (texts[0] and edit(texts[0]), edit(texts[1]))

    return list(filter(None, (answers.flips(name, on_both(edit)) for name, edit in HARMLESS.items())))
