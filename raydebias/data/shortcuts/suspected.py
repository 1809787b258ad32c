"""What a user means by --shortcut: words, phrases and patterns, a file of them, or a column."""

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
    words: tuple[str, ...] = ()
    column: str | None = None  # whose values are not in the text
    notes: tuple[str, ...] = ()  # on how it was understood
    is_typed: bool = False  # so a word that occurs nowhere is probably misspelt

    @property
    def negations(self) -> list[str]:
        return list(filter(is_negation, self.words))


def is_negation(phrase: str) -> bool:
    spelt = [] if is_pattern(phrase) else plain(phrase).split()
    return any(word in NEGATIONS or word.endswith("n't") for word in spelt)


def is_in_text(cells: Sequence[str], pairs: Pairs) -> bool:
    """Whether most rows' texts have the row's own value."""
    values = values_of(cells)
    if not 0 < len(values) <= MAX_WORDS or max(map(len, values)) > MAX_CHARACTERS:
        return False
    names = [_literal(value) for value in values]
    phrases, known = Phrases(names), set(map(name_of, names))
    rows = [(name_of(_literal(cell)), " ".join(texts)) for cell, texts in zip(cells, pairs.texts(), strict=True)]
    found = [any(word == cell for word, *_ in phrases.find(text)) for cell, text in rows if cell in known]
    return 2 * sum(found) > len(found)


def values_of(cells: Sequence[str]) -> list[str]:
    return sorted({plain(cell): cell for cell in cells if cell and not MISSING.fullmatch(canonical(cell))}.values())


def _literal(word: str) -> str:
    """A word that merely starts with re: must not be read as a pattern."""
    return as_pattern(word) if is_pattern(word) else word


def _listed(text: str, separators: str = ",") -> list[str]:
    """A pattern may have commas, so it runs to the end of its line, or to the next pattern."""
    listed = []
    for line in text.splitlines():
        words, *patterns = re.split(rf"(?:^|,)\s*{PATTERN}", line)
        parts = (part.strip() for part in re.split(f"[{separators}]", words))
        parts = (part if separators == "," else part.replace('"', "").strip() for part in parts)
        listed += [_literal(part.removeprefix(_AS_WORD)) for part in parts if part.removeprefix(_AS_WORD)]
        listed += [PATTERN + pattern for pattern in patterns]
    return list({name_of(phrase): phrase for phrase in listed}.values())


def as_option(words: Sequence[str], pairs: Pairs) -> str:
    """The value of --shortcut that `suspected` reads as these words, and that a terminal can show."""
    typable = [
        word if is_pattern(word) or ("," not in word and is_visible(word)) else as_pattern(word) for word in words
    ]
    given = ",".join(sorted(typable, key=is_pattern))
    return _AS_WORD + given if _column(given, pairs) or _is_path(given) else given


def _in_file(path: Path) -> list[str]:
    require(path.is_file(), f"--shortcut: there is no file {path}. If you mean that word, write {_AS_WORD}{path}.")
    require(
        path.stat().st_size <= MAX_WORDS * MAX_CHARACTERS, f"{path} is too large for a list of {MAX_WORDS:,} words."
    )
    try:
        return _listed(path.read_text(encoding="utf-8-sig"), ",;\t")
    except UnicodeDecodeError as error:
        raise RaydebiasError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with a word or phrase on each line."
        ) from error


def _column(given: str, pairs: Pairs) -> str | None:
    return next((name for name in pairs.other_columns() if key(name) == key(given) and not is_pattern(given)), None)


def _is_path(given: str) -> bool:
    could_be = "," not in given and len(given.encode(errors="replace")) < 255 and not is_pattern(given)
    return could_be and (Path(given).is_file() or given.lower().endswith(_FILE_SUFFIXES))


def suspected(given: str, pairs: Pairs) -> Suspected:
    """A column's name comes before a word that is spelt the same."""
    given, notes = given if is_pattern(given) else given.strip(), tuple[str, ...]()
    column = None if given.startswith(_AS_WORD) else _column(given, pairs)
    is_file = not (column or given.startswith(_AS_WORD)) and _is_path(given)
    if column:
        cells = pairs.other_columns()[column]
        notes = (f"{column} is read as a column. For the word, write {_AS_WORD}{given}.",)
        require(len(set(map(canonical, cells))) > 1, f"Every row has the same {column}, so it cannot be a shortcut.")
        if not is_in_text(cells, pairs):
            return Suspected(column=column, notes=notes)
        words = list(map(_literal, values_of(cells)))
    else:
        words = _in_file(Path(given)) if is_file else _listed(given)
    require(words, f"{given} lists no word." if is_file else "--shortcut names no word.")
    require_few(words)
    return Suspected(tuple(words), notes=notes, is_typed=not (column or is_file))


def require_spelt_right(meant: Suspected, sets: Sequence[Pairs]) -> None:
    """Each word that was typed must occur in one of the sets. A list from a file may have any."""
    lacking = list(meant.words) if meant.is_typed else []
    for pairs in sets:
        lacking = [word for word, count in rows_with(lacking, pairs).items() if not count] if lacking else []
    for word in lacking:
        raise RaydebiasError(f"{not_found(word, sets[0])} Words that are listed in a file need not all occur.")
