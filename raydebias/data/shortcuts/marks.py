"""Classifies punctuation and markup, and mends the spacing where a span is removed or inserted."""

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


def ends_sentence(text: Tokens, place: int) -> bool:
    """Whether that token ends a sentence. The dot in an address does not, nor one after an initial or in ST. LOUIS."""
    if not is_full_stop(text.keys[place]):
        return False
    follows_initials = place and len(text.keys[place - 1]) <= 2 and text.written(place - 1).isupper()
    if follows_initials and text.keys[place] == ".":
        return False
    is_last = place + 1 == len(text.keys)
    return is_last or not text.touch(place, place + 1) or not text.written(place).isascii()


def _encloses(before: str, after: str) -> bool:
    """Whether two marks are a pair, such as brackets, quotation marks or asterisks."""
    category = unicodedata.category(before)
    are_opening_and_closing = (category, unicodedata.category(after)) in (("Ps", "Pe"), ("Pi", "Pf"))
    are_mirrored = unicodedata.mirrored(before) and unicodedata.mirrored(after) and before < after
    is_repeated = before == after and category[0] in "PS" and category != "Pd" and not is_punctuation(before)
    return are_opening_and_closing or bool(are_mirrored) or is_repeated


def is_enclosed(written: str) -> bool:
    return len(written) > 2 and _encloses(written[0], written[-1])


def with_markup(text: str, start: int, end: int) -> tuple[int, int]:
    """Widens a span over the marks that enclose it, and a # or @ before it, which would show where it had been."""
    while start:
        if text[start - 1] in "#@":
            start -= 1
        elif end < len(text) and _encloses(text[start - 1], text[end]):
            start -= 1
            end += 1
        else:
            break
    return start, end


def starts_clause(left: str) -> bool:
    """Whether what follows the text `left` starts a clause."""
    before = left.rstrip()
    return not before or is_punctuation(before[-1]) or "\n" in left[len(before) :]


def with_closing(text: str, start: int, end: int) -> int:
    """The end of a span with the punctuation after it, if the span starts a clause."""
    if not starts_clause(text[:start]):
        return end
    return _LEADING_PUNCTUATION.match(text, end).end()


def _least_space(left: str, right: str) -> str:
    """A space if two words would otherwise become one, in a script that has spaces."""
    return " " if _NEEDS_SPACE.fullmatch(left[-1] + right[0]) else ""


def closed_up(left: str, right: str, has_spaces: bool) -> str:
    """Two parts of a text, joined as if nothing had been between them. `has_spaces` says that such texts have any."""
    before = left.rstrip()
    after = right.lstrip()
    if not (before and after) or (is_punctuation(after[0]) and right == after):
        return before + after or _NOTHING_LEFT
    wider_gap = max(left[len(before) :], right[: -len(after)], key=lambda gap: ("\n" in gap, len(gap)))
    gap = wider_gap if has_spaces else ""
    return before + (gap or _least_space(before, after)) + after


def inserted(text: str, written: str, place: float, spaces: tuple[str, str], opens_clause: bool) -> str:
    """The text with the span `written` between two of its words, where the place 0 is its start and 1 its end.

    `spaces` are those that the span had before and after it.
    """
    space_before, space_after = spaces
    offsets = [0, *_offsets_between_words(tokens(text), any(spaces), opens_clause), len(text)]
    offset = offsets[round(place * (len(offsets) - 1))]
    left = text[:offset].rstrip()
    right = text[offset:]
    if left:
        left += text[len(left) : offset] or space_before or _least_space(left, written)
    if right:
        written += space_after or (space_before if 0 < place < 1 else "") or _least_space(written, right)
    return left + written + right


def _offsets_between_words(text: Tokens, needs_space: bool, opens_clause: bool) -> list[int]:
    offsets = []
    for place in range(1, len(text.keys)):
        is_bound_to_previous = text.touch(place - 1, place) and (needs_space or text.keys[place] == "'s")
        suits_span = not opens_clause or is_punctuation(text.keys[place - 1])
        if is_word(text.keys[place]) and suits_span and not is_bound_to_previous:
            offsets.append(text.starts[place])
    return offsets
