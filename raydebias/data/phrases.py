"""Finds a user's words, phrases and regular expressions in a text."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from raydebias.data.word_breaks import Tokens, characters, folded, is_word, pieces, tokens, tokens_from
from raydebias.errors import RaydebiasError, require

PATTERN = "re:"  # starts a regular expression
_SECONDS_A_TEXT = 2
_ASCII_RUN = re.compile("[a-z0-9]+")


class Match(NamedTuple):
    name: str  # of the phrase, as `name_of` gives it
    start: int
    end: int


def plain(phrase: str) -> str:
    return " ".join(folded(phrase).split())


def is_pattern(phrase: str) -> bool:
    return phrase.startswith(PATTERN)


def name_of(phrase: str) -> str:
    """A name for the phrase that is the same for every spelling of it."""
    return phrase if is_pattern(phrase) else plain(phrase)


def as_pattern(phrase: str) -> str:
    """A regular expression for a phrase that cannot be typed as it is."""
    escaped = (
        regex.escape(letter, literal_spaces=True) if letter.isprintable() else f"\\U{ord(letter):08x}"
        for letter in phrase
    )
    return f"{PATTERN}(?i){''.join(escaped)}"


def compiled(pattern: str) -> regex.Pattern:
    try:
        return regex.compile(pattern.removeprefix(PATTERN))
    except (regex.error, ValueError, RecursionError) as error:
        raise RaydebiasError(f"“{pattern}” is not a regular expression: {error}.") from error


def _key_with_space(text: Tokens, place: int) -> str:
    """A token's key, after one space if anything parts it from the token before."""
    return text.keys[place] if not place or text.touch(place - 1, place) else f" {text.keys[place]}"


def _spelling(phrase: str) -> str:
    """The form in which `_RunFinder` compares a phrase with a run of tokens."""
    tokenized = tokens(phrase)
    return "".join(_key_with_space(tokenized, place) for place in range(len(tokenized.keys)))


def _is_unknown_to_dictionary(phrase: str) -> bool:
    """Whether ICU cuts the phrase into words that touch.

    In a script without spaces it does that to a name that it does not know, and may join the pieces to the words
    beside them. Such a phrase is matched character by character.
    """
    return any(is_word(first) and is_word(second) for first, second in itertools.pairwise(pieces(phrase)))


class _RunFinder:
    """Finds the runs of tokens that spell a phrase, in a time that does not depend on the number of phrases."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names  # a phrase's spelling -> its name
        self.prefixes = {spelling[:end] for spelling in names for end in range(1, len(spelling) + 1)}
        self.first_runs = {next(iter(_ASCII_RUN.findall(spelling)), "") for spelling in names if spelling.isascii()}

    def could_be_in(self, text: str) -> bool:
        """Spares most texts from being cut into words. ICU never breaks a run of ASCII letters and digits."""
        if not text.isascii():
            return bool(self.names)
        has_phrase_of_marks = "" in self.first_runs
        return has_phrase_of_marks or not self.first_runs.isdisjoint(_ASCII_RUN.findall(text.lower()))

    def within(self, text: Tokens) -> Iterator[Match]:
        for first in [place for place, key in enumerate(text.keys) if key in self.prefixes]:
            run = text.keys[first]
            last = first
            while run in self.prefixes:
                if run in self.names:
                    yield Match(self.names[run], text.starts[first], text.ends[last])
                last += 1
                if last == len(text.keys):
                    break
                run += _key_with_space(text, last)


class Phrases:
    """Words match whole, in any letter case, spacing and normal form. A pattern matches the text as it is written."""

    def __init__(self, phrases: Sequence[str]) -> None:
        require(phrases and all(map(name_of, phrases)), "A shortcut needs at least one word, and none may be empty.")
        self._patterns = {phrase: compiled(phrase) for phrase in phrases if is_pattern(phrase)}
        words = [phrase for phrase in phrases if not is_pattern(phrase)]
        in_capitals = {_spelling(word.upper()): plain(word) for word in words}  # Turkish ı comes back from them as i
        names = in_capitals | {_spelling(word): plain(word) for word in words}
        self._of_words = _RunFinder(names)
        self._of_characters = _RunFinder({key: name for key, name in names.items() if _is_unknown_to_dictionary(key)})

    def find(self, text: str) -> list[Match]:
        """Every occurrence, even one inside another, in order. Of two that start together, the longer comes first."""
        matches = set(self._of_words.within(tokens(text))) if self._of_words.could_be_in(text) else set()
        if self._of_characters.names:
            matches.update(self._of_characters.within(tokens_from(text, characters(text))))
        patterns = self._patterns if text else {}
        for name, pattern in patterns.items():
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
