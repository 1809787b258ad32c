"""How many of a model's predictions change when a text is edited."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.groups import interval
from raydebias.audit.suspects import Suspect
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases

ROWS_AN_EDIT, _EXAMPLES = 150, 3
Edit = Callable[[str], str]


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
        for row, (premise, hypothesis) in enumerate(texts):
            if len(changed) < ROWS_AN_EDIT and (after := (premise and edit(premise), edit(hypothesis))) != texts[row]:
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


def of_suspect(answers: Answers, suspect: Suspect, suspects: Sequence[Suspect]) -> dict[str, Flips | None]:
    """It is swapped for the strongest of its kind that points to another label, lest a tag's flips pass for its own."""
    if not suspect.editable:
        return {"removed": None, "swapped": None}
    phrases = Phrases([suspect.text])
    alike = [other for other in suspects if other.editable and bool(other.sign) == bool(suspect.sign)]
    rival = next((other.text for other in alike if other.label != suspect.label), None)
    return {
        "removed": answers.flips("removed", lambda text: phrases.replaced(text, None)),
        "swapped": answers.flips(f"swapped for “{rival}”", lambda text: phrases.replaced(text, rival))
        if rival
        else None,
    }


def _final_punctuation(text: str) -> str:
    return (text.rstrip(".!") or text) if text[-1] in ".!" else text + "." if text[-1].isalnum() else text


def _typo(text: str) -> str:
    if not (words := list(re.finditer(r"[^\W\d_]{5,}", text))):
        return text
    at = words[zlib.crc32(text.encode(errors="replace")) % len(words)].start() + 2
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


HARMLESS: dict[str, Edit] = {
    "all in lower case": str.lower,
    "all in capitals": str.upper,
    "final punctuation added or dropped": _final_punctuation,
    "two letters of one word exchanged": _typo,
}


def of_harmless_edits(answers: Answers) -> list[Flips]:
    return list(filter(None, (answers.flips(name, edit) for name, edit in HARMLESS.items())))
