"""Reads the value of --shortcut, which names words, phrases and patterns, a file of them, or a column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.labels import MISSING, canonical
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import PATTERN, Phrases, as_pattern, is_pattern, name_of, plain
from raydebias.data.read.header import key
from raydebias.data.shortcuts.editing import MAX_CHARACTERS, MAX_WORDS, not_found, require_few, rows_with
from raydebias.data.word_breaks import is_visible
from raydebias.errors import RaydebiasError, require

_AS_WORD = "word:"
_FILE_SUFFIXES = (".txt", ".csv", ".tsv")
NEGATIONS = frozenset(
    ["no", "not", "never", "nobody", "nothing", "none", "nowhere", "neither", "nor", "cannot", "without"]
)


@dataclass(frozen=True)
class Suspected:
    """The shortcut that a user suspects."""

    words: tuple[str, ...] = ()
    column: str | None = None  # a column whose values are not in the text
    notes: tuple[str, ...] = ()  # on how the option was understood
    is_typed: bool = False  # a typed word that occurs nowhere is probably misspelt

    @property
    def negations(self) -> list[str]:
        return list(filter(is_negation, self.words))


def is_negation(phrase: str) -> bool:
    if is_pattern(phrase):
        return False
    return any(word in NEGATIONS or word.endswith("n't") for word in plain(phrase).split())


def is_in_text(cells: Sequence[str], pairs: Pairs) -> bool:
    """Whether most rows have their own cell of this column in their text."""
    values = _distinct_values(cells)
    if not 0 < len(values) <= MAX_WORDS or max(map(len, values)) > MAX_CHARACTERS:
        return False
    words = list(map(_literal, values))
    phrases = Phrases(words)
    names = set(map(name_of, words))
    has_own_value = []
    for cell, texts in zip(cells, pairs.texts(), strict=True):
        name = name_of(_literal(cell))
        if name in names:
            has_own_value.append(any(match.name == name for match in phrases.find(" ".join(texts))))
    return 2 * sum(has_own_value) > len(has_own_value)


def _distinct_values(cells: Sequence[str]) -> list[str]:
    filled = (cell for cell in cells if cell and not MISSING.fullmatch(canonical(cell)))
    return sorted({plain(cell): cell for cell in filled}.values())


def _literal(word: str) -> str:
    """The word, escaped if it starts with re: and would be read as a pattern."""
    return as_pattern(word) if is_pattern(word) else word


def _listed(text: str, is_file: bool) -> list[str]:
    """The words and patterns in a list. A pattern may have commas, so it ends with its line or at the next pattern."""
    phrases = []
    for line in text.splitlines():
        words, *patterns = re.split(rf"(?:^|,)\s*{PATTERN}", line)
        # A spreadsheet may have saved the file, with its own separator and quotation marks.
        cells = re.split("[,;\t]", words.replace('"', "")) if is_file else words.split(",")
        for cell in cells:
            word = cell.strip().removeprefix(_AS_WORD)
            if word:
                phrases.append(_literal(word))
        phrases += [PATTERN + pattern for pattern in patterns]
    return list({name_of(phrase): phrase for phrase in phrases}.values())


def as_option(words: Sequence[str], pairs: Pairs) -> str:
    """The value of --shortcut that `suspected` reads as these words, and that a terminal can show."""
    typable = [
        word if is_pattern(word) or ("," not in word and is_visible(word)) else as_pattern(word) for word in words
    ]
    option = ",".join(sorted(typable, key=is_pattern))
    return _AS_WORD + option if _column_named(option, pairs) or _is_path(option) else option


def _words_in_file(path: Path) -> list[str]:
    require(path.is_file(), f"--shortcut: there is no file {path}. If you mean that word, write {_AS_WORD}{path}.")
    require(
        path.stat().st_size <= MAX_WORDS * MAX_CHARACTERS, f"{path} is too large for a list of {MAX_WORDS:,} words."
    )
    try:
        return _listed(path.read_text(encoding="utf-8-sig"), is_file=True)
    except UnicodeDecodeError as error:
        raise RaydebiasError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with a word or phrase on each line."
        ) from error


def _column_named(option: str, pairs: Pairs) -> str | None:
    if is_pattern(option):
        return None
    return next((name for name in pairs.other_columns() if key(name) == key(option)), None)


def _is_path(option: str) -> bool:
    if "," in option or is_pattern(option) or len(option.encode(errors="replace")) >= 255:
        return False
    return Path(option).is_file() or option.lower().endswith(_FILE_SUFFIXES)


def suspected(option: str, pairs: Pairs) -> Suspected:
    """Reads the value of --shortcut. A column's name comes before a word that is spelt the same."""
    if not is_pattern(option):
        option = option.strip()
    if not option.startswith(_AS_WORD):
        column = _column_named(option, pairs)
        if column:
            return _from_column(column, option, pairs)
        if _is_path(option):
            return Suspected(_checked(_words_in_file(Path(option)), f"{option} lists no word."))
    return Suspected(_checked(_listed(option, is_file=False), "--shortcut names no word."), is_typed=True)


def _from_column(column: str, option: str, pairs: Pairs) -> Suspected:
    cells = pairs.other_columns()[column]
    notes = (f"{column} is read as a column. For the word, write {_AS_WORD}{option}.",)
    require(len(set(map(canonical, cells))) > 1, f"Every row has the same {column}, so it cannot be a shortcut.")
    if not is_in_text(cells, pairs):
        return Suspected(column=column, notes=notes)
    words = list(map(_literal, _distinct_values(cells)))
    return Suspected(_checked(words, "--shortcut names no word."), notes=notes)


def _checked(words: list[str], if_empty: str) -> tuple[str, ...]:
    require(words, if_empty)
    require_few(words)
    return tuple(words)


def require_spelt_right(shortcut: Suspected, sets: Sequence[Pairs]) -> None:
    """Refuses a typed word that occurs in none of the sets. A list from a file may have any word."""
    if not shortcut.is_typed:
        return
    unseen = list(shortcut.words)
    for pairs in sets:
        unseen = [word for word, rows in rows_with(unseen, pairs).items() if not rows]
        if not unseen:
            return
    raise RaydebiasError(f"{not_found(unseen[0], sets[0])} Words that are listed in a file need not all occur.")
