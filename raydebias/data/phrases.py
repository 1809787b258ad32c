"""Finds a user's words, phrases and regular expressions in a text."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from raydebias.data.word_breaks import Tokens, characters, folded, is_word, pieces, tokens, tokens_from
from raydebias.errors import RaydebiasError, require

PATTERN = "re:"  # starts a regular expression
_SECONDS_A_TEXT = 2


class Match(NamedTuple):
    name: str  # of the phrase, as `name_of` gives it
    start: int
    end: int


def plain(phrase: str) -> str:
    return " ".join(folded(phrase).split())


def is_pattern(phrase: str) -> bool:
    return phrase.startswith(PATTERN)


def name_of(phrase: str) -> str:
    """It is the same for every spelling of a phrase."""
    return phrase if is_pattern(phrase) else plain(phrase)


def as_pattern(phrase: str) -> str:
    """A regular expression for a phrase that cannot be typed as it is."""
    spelt = (
        regex.escape(letter, literal_spaces=True) if letter.isprintable() else f"\\U{ord(letter):08x}"
        for letter in phrase
    )
    return f"{PATTERN}(?i){''.join(spelt)}"


def compiled(pattern: str) -> regex.Pattern:
    try:
        return regex.compile(pattern.removeprefix(PATTERN))
    except (regex.error, ValueError, RecursionError) as error:
        raise RaydebiasError(f"“{pattern}” is not a regular expression: {error}.") from error


def _spelling(phrase: str) -> str:
    """As `_Runs` spells it, token by token."""
    cut = tokens(phrase)
    return "".join(key if not place or cut.touch(place - 1, place) else f" {key}" for place, key in enumerate(cut.keys))


def _is_unknown_to_dictionary(phrase: str) -> bool:
    """Without spaces, ICU cuts a name that it does not know in pieces, and may join those to the words beside it."""
    return any(is_word(first) and is_word(second) for first, second in itertools.pairwise(pieces(phrase)))


class _Runs:
    """Matches runs of tokens, in a time that does not depend on the number of phrases."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names  # by folded spelling
        self.beginnings = {spelling[:end] for spelling in names for end in range(1, len(spelling) + 1)}

    def within(self, cut: Tokens) -> Iterator[Match]:
        for first in [place for place, key in enumerate(cut.keys) if key in self.beginnings]:
            run, last = cut.keys[first], first
            while run in self.beginnings:
                if run in self.names:
                    yield Match(self.names[run], cut.starts[first], cut.ends[last])
                last += 1
                if last == len(cut.keys):
                    break
                run += cut.keys[last] if cut.touch(last - 1, last) else f" {cut.keys[last]}"


class Phrases:
    """Words match whole, in any letter case, spacing and normal form. A pattern matches the text as it is written."""

    def __init__(self, phrases: Sequence[str]) -> None:
        require(phrases and all(map(name_of, phrases)), "A shortcut needs at least one word, and none may be empty.")
        self._patterns = {phrase: compiled(phrase) for phrase in phrases if is_pattern(phrase)}
        words = [phrase for phrase in phrases if not is_pattern(phrase)]
        in_capitals = {_spelling(word.upper()): plain(word) for word in words}  # Turkish ı comes back from them as i
        names = in_capitals | {_spelling(word): plain(word) for word in words}
        self._of_words = _Runs(names)
        self._of_characters = _Runs({key: name for key, name in names.items() if _is_unknown_to_dictionary(key)})

    def find(self, text: str) -> list[Match]:
        """Every occurrence, even inside another. They are in order, and the longer of two comes first."""
        matches = set(self._of_words.within(tokens(text))) if self._of_words.names else set()
        if self._of_characters.names:
            matches.update(self._of_characters.within(tokens_from(text, characters(text))))
        for name, pattern in self._patterns.items() if text else ():
            try:
                spans = [match.span() for match in pattern.finditer(text, timeout=_SECONDS_A_TEXT)]
            except TimeoutError as error:
                raise RaydebiasError(
                    f"“{name}” takes over {_SECONDS_A_TEXT} seconds on one text. Simplify it."
                ) from error
            matches.update(Match(name, start, end) for start, end in spans if end > start)
        return sorted(matches, key=lambda match: (match.start, -match.end, match.name))

    def is_in(self, text: str) -> bool:
        return bool(self.find(text))
