"""Cuts text into words for the whole package. ICU finds the breaks in any script."""

import functools
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import regex

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\p{Join_Control}]", regex.V1)
_POSSESSIVES = ("'s", "’s", "'S", "’S")


def folded(text: str) -> str:
    """The text without differences of letter case or of Unicode encoding."""
    if text.isascii():
        return text.lower()
    lowered = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text) or text).casefold()
    return lowered.replace("’", "'").replace("i\N{COMBINING DOT ABOVE}", "i")  # the second is a folded İ


def _encodable(text: str) -> str:
    """The text without lone surrogates, which JSON allows and ICU refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


@functools.cache
def _breaker(class_name: str) -> Callable[[str], list[str]]:
    """Imports ICU on first use, so that a machine without it can still train on token ids."""
    from icu4py import breakers
    from icu4py.locale import Locale

    breaker = getattr(breakers, class_name)
    locale = Locale("en_US_POSIX")  # unlike the root locale, it breaks "imdb.com" and "source:imdb" at the mark
    return lambda text: list(breaker(_encodable(text), locale))


def pieces(text: str) -> list[str]:
    """The words, marks and spaces that make up the text."""
    return _breaker("WordBreaker")(text)


def characters(text: str) -> list[str]:
    """Each letter with its accents and vowel signs, and each joined emoji."""
    return _breaker("CharacterBreaker")(text)


@functools.lru_cache(100_000)
def is_word(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def is_visible(text: str) -> bool:
    """Whether a terminal shows the text as it is. Joiners pass, since Persian words and emoji have them."""
    return text.replace("\N{ZERO WIDTH JOINER}", "").replace("\N{ZERO WIDTH NON-JOINER}", "").isprintable()


@dataclass(frozen=True)
class Tokens:
    """A text's words and marks, without its spaces."""

    text: str
    keys: list[str]  # each token, folded
    starts: Sequence[int]  # offsets in the text
    ends: Sequence[int]

    def written(self, place: int) -> str:
        return self.text[self.starts[place] : self.ends[place]]

    def touch(self, first: int, second: int) -> bool:
        """Whether two neighbours have no space between them."""
        return self.ends[min(first, second)] == self.starts[max(first, second)]


_folded_piece = functools.lru_cache(100_000)(folded)


def tokens_from(text: str, parts: Iterable[str]) -> Tokens:
    """The tokens of a text that has been cut into `parts`."""
    keys = []
    starts = array("i")
    ends = array("i")
    end = 0
    for part in parts:
        start = end
        end += len(part)
        if part.isspace():
            continue
        if part.endswith(_POSSESSIVES) and len(part) > 2:  # a name is still that name before 's
            keys.append(_folded_piece(part[:-2]))
            starts.append(start)
            ends.append(end - 2)
            start = end - 2
            part = part[-2:]
        keys.append(_folded_piece(part))
        starts.append(start)
        ends.append(end)
    return Tokens(text, keys, starts, ends)


@functools.lru_cache(8192)  # an audit goes over one sample of rows for each suspect
def tokens(text: str) -> Tokens:
    return tokens_from(text, pieces(text))
