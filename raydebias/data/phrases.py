"""Finds a user's words and phrases in a text, and removes, replaces or inserts them."""

import re
import unicodedata
from collections.abc import Sequence

from raydebias.errors import require

# A word with its inner apostrophes and hyphens, or a run of other marks.
TOKEN = re.compile(r"\w+(?:(?:['’](?![sS]\b)|-)\w+)*|[^\w\s]+")
_BRACKETS = {"[": "]", "(": ")", "<": ">", "{": "}"}
_CLOSING_MARKS = ".,:;!?|"
_NOTHING_LEFT = "."  # a text cannot be empty


def plain(phrase: str) -> str:
    return " ".join(phrase.lower().replace("’", "'").split())


def _has_edge(character: str) -> bool:
    """Scripts that are written without spaces have no edge of a word to look for."""
    return bool(re.match(r"\w", character)) and unicodedata.east_asian_width(character) != "W"


def _pattern(phrase: str) -> str:
    body = r"\s+".join(re.escape(part).replace("'", "['’]") for part in phrase.split())
    before = r"(?<!\w)(?<!\w['’])" if _has_edge(phrase[0]) else ""
    after = r"(?!\w|['’](?!s\b)\w)" if _has_edge(phrase[-1]) else ""
    return before + body + after


def _with_brackets(text: str, start: int, end: int) -> tuple[int, int]:
    """Brackets that were left behind would still show where the word had been."""
    while start and (text[start - 1] in "#@" or _BRACKETS.get(text[start - 1]) == text[end : end + 1]):
        start, end = start - 1, end + (text[start - 1] in _BRACKETS)
    return start, end


def is_bracketed(phrase: str) -> bool:
    return _BRACKETS.get(phrase[0]) == phrase[-1]


def _closed_up(left: str, right: str) -> str:
    left, right = left.rstrip(), right.lstrip()
    if not left or left[-1] in _CLOSING_MARKS:
        right = right.lstrip(_CLOSING_MARKS + "-– ")
    return left + right if not (left and right) or right[0] in _CLOSING_MARKS else f"{left} {right}"


class Phrases:
    """They match whole words, in any letter case and spacing."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self.phrases = sorted(dict.fromkeys(map(plain, phrases)), key=len, reverse=True)  # the longest wins
        require(self.phrases and all(self.phrases), "A shortcut needs at least one word, and none may be empty.")
        self._search = re.compile("|".join(map(_pattern, self.phrases)), re.IGNORECASE)

    def find(self, text: str) -> list[tuple[str, int, int]]:
        """Each occurrence's phrase, start and end."""
        return [(plain(found[0]), *_with_brackets(text, *found.span())) for found in self._search.finditer(text)]

    def is_in(self, text: str) -> bool:
        return bool(self._search.search(text))

    def replaced(self, text: str, by: str | None) -> str:
        """None removes them."""
        if not (found := self.find(text)):
            return text
        for _, start, end in reversed(found):
            text = _closed_up(text[:start], text[end:]) if by is None else text[:start] + by + text[end:]
        return text or _NOTHING_LEFT


def inserted(text: str, phrase: str, place: float) -> str:
    """Between two words, where 0 is the start of the text and 1 its end."""
    gaps = [0, *(gap.end() for gap in re.finditer(r"\s+", text)), len(text)]
    at = gaps[round(place * (len(gaps) - 1))]
    return " ".join(filter(None, [text[:at].rstrip(), phrase, text[at:]]))
