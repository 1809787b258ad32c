"""Turns a time stamp, a date or a like run of numbers into a regular expression, since no one number names it."""

from collections import Counter
from collections.abc import Sequence

import regex

from raydebias.data.phrases import PATTERN
from raydebias.data.shortcuts.surroundings import NEARLY_ALL

_PART = regex.compile(r"(?P<number>\d+)|(?P<word>\p{L}[\p{L}\p{M}]*)|(?P<space>\s+)|.", regex.DOTALL)
_EXPRESSIONS = {"number": r"\d+", "word": r"[\p{L}\p{M}]+", "space": r"\s+"}
_MOST_ALTERNATIVES = 12  # such as the names of the months


def _shape(text: str) -> tuple[str, ...]:
    """Returns an expression for each part of the text. It matches any number, word or space, but only the same mark."""
    return tuple(_EXPRESSIONS.get(part.lastgroup or "") or regex.escape(part[0]) for part in _PART.finditer(text))


def stamp_pattern(spans: Sequence[str]) -> str | None:
    """Returns a pattern for the spans if nearly all have one shape, with several numbers that are not all fixed."""
    shape, count = Counter(map(_shape, spans)).most_common(1)[0]
    if count < NEARLY_ALL * len(spans) or shape.count(_EXPRESSIONS["number"]) < 2:
        return None
    parts_by_span = [[part[0] for part in _PART.finditer(span)] for span in spans if _shape(span) == shape]
    expressions = []
    has_varying_number = False
    for expression, parts in zip(shape, zip(*parts_by_span, strict=True), strict=True):
        spellings = sorted(set(parts))
        if expression == _EXPRESSIONS["number"] and len(spellings) > 1:
            has_varying_number = True
        if expression == _EXPRESSIONS["word"] and len(spellings) <= _MOST_ALTERNATIVES:
            expressions.append(spellings[0] if len(spellings) == 1 else f"(?:{'|'.join(spellings)})")
        else:
            expressions.append(expression)
    return PATTERN + "".join(expressions) if has_varying_number else None
