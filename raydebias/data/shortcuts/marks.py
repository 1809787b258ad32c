"""What Unicode says of marks, and how a text closes up around a span that is removed or inserted."""

import functools
import unicodedata

import regex

from raydebias.data.word_breaks import Tokens, is_word, tokens

_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}")  # the comma, the colon and the full stop of each script
_FULL_STOP = regex.compile(r"\p{Sentence_Terminal}")
_LEADING_PUNCTUATION = regex.compile(r"(?:\s*\p{Terminal_Punctuation}(?![\p{Pe}\p{Pd}])|\s+[\p{Dash}|](?=\s))*")
_NEEDS_SPACE = regex.compile(r"[\p{Cased}\d]{2}")
_NOTHING_LEFT = "."  # a text cannot be empty


@functools.lru_cache(10_000)
def is_punctuation(piece: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(piece))


@functools.lru_cache(10_000)
def is_full_stop(piece: str) -> bool:
    return bool(_FULL_STOP.fullmatch(piece))


def ends_sentence(cut: Tokens, place: int) -> bool:
    """The dot in an address does not, nor the one after an initial or in ST. LOUIS."""
    if not is_full_stop(cut.keys[place]):
        return False
    if place and cut.keys[place] == "." and len(cut.keys[place - 1]) <= 2 and cut.written(place - 1).isupper():
        return False
    return place + 1 == len(cut.keys) or not cut.touch(place, place + 1) or not cut.written(place).isascii()


def _encloses(before: str, after: str) -> bool:
    kinds = unicodedata.category(before), unicodedata.category(after)
    is_mirrored = unicodedata.mirrored(before) and unicodedata.mirrored(after) and before < after
    is_repeated = before == after and kinds[0][0] in "PS" and kinds[0] != "Pd" and not is_punctuation(before)
    return kinds in (("Ps", "Pe"), ("Pi", "Pf")) or bool(is_mirrored) or is_repeated


def is_enclosed(written: str) -> bool:
    return len(written) > 2 and _encloses(written[0], written[-1])


def with_markup(text: str, start: int, end: int) -> tuple[int, int]:
    """A span with the marks that enclose it, and a # or @ before it. Left behind, they would show where it was."""
    while start:
        if text[start - 1] in "#@":
            start -= 1
        elif end < len(text) and _encloses(text[start - 1], text[end]):
            start, end = start - 1, end + 1
        else:
            break
    return start, end


def starts_clause(left: str) -> bool:
    """Whether a span that follows this text does."""
    before = left.rstrip()
    return not before or is_punctuation(before[-1]) or "\n" in left[len(before) :]


def with_closing(text: str, start: int, end: int) -> int:
    """The end of a span with its punctuation, if it is a whole clause."""
    if not starts_clause(text[:start]):
        return end
    return _LEADING_PUNCTUATION.match(text, end).end()


def _least_space(left: str, right: str) -> str:
    """What keeps two words from becoming one, in a script that has spaces."""
    return " " if _NEEDS_SPACE.fullmatch(left[-1] + right[0]) else ""


def closed_up(left: str, right: str, has_spaces: bool) -> str:
    """Two parts of a text, joined as if nothing had been between them. `has_spaces` says that such texts have any."""
    before, after = left.rstrip(), right.lstrip()
    if not (before and after) or (is_punctuation(after[0]) and right == after):
        return before + after or _NOTHING_LEFT
    space = max(left[len(before) :], right[: -len(after)], key=lambda spaces: ("\n" in spaces, len(spaces)))
    return before + (space * has_spaces or _least_space(before, after)) + after


def inserted(text: str, written: str, place: float, spaces: tuple[str, str], opens_clause: bool) -> str:
    """Between two words, where 0 is the start and 1 the end. `spaces` are those that it had on each side."""
    cut, (before, after) = tokens(text), spaces
    inside = [
        cut.starts[index]
        for index in range(1, len(cut.keys))
        if is_word(cut.keys[index])
        and not (cut.touch(index - 1, index) and (before or after or cut.keys[index] == "'s"))
        and (not opens_clause or is_punctuation(cut.keys[index - 1]))
    ]
    gaps = [0, *inside, len(text)]
    at = gaps[round(place * (len(gaps) - 1))]
    left, right = text[:at].rstrip(), text[at:]
    if left:
        left += text[len(left) : at] or before or _least_space(left, written)
    if right:
        written += after or (before if 0 < place < 1 else "") or _least_space(written, right)
    return left + written + right
