"""What a user means by --shortcut: words and phrases, a file of them, or a column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.data.columns import key
from raydebias.data.labels import MISSING, canonical
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, plain
from raydebias.data.shortcut import MAX_CHARACTERS, MAX_WORDS, require_few, rows_with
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

    @property
    def negations(self) -> list[str]:
        return list(filter(is_negation, self.words))


def is_negation(phrase: str) -> bool:
    return any(word in NEGATIONS or word.endswith("n't") for word in plain(phrase).split())


def is_in_text(cells: Sequence[str], pairs: Pairs) -> bool:
    """Whether most rows' texts have the row's own value."""
    values = values_of(cells)
    if not 0 < len(values) <= MAX_WORDS or max(map(len, values)) > MAX_CHARACTERS:
        return False
    phrases, known = Phrases(values), set(map(plain, values))
    rows = [(plain(cell), " ".join(texts)) for cell, texts in zip(cells, pairs.texts(), strict=True)]
    found = [any(word == cell for word, *_ in phrases.find(text)) for cell, text in rows if cell in known]
    return 2 * sum(found) > len(found)


def values_of(cells: Sequence[str]) -> list[str]:
    return sorted({plain(cell): cell for cell in cells if cell and not MISSING.fullmatch(canonical(cell))}.values())


def _listed(text: str) -> list[str]:
    parts = (part.strip().removeprefix(_AS_WORD) for line in text.splitlines() for part in line.split(","))
    return list({plain(part): part for part in parts if part}.values())


def _in_file(path: Path) -> list[str]:
    require(path.is_file(), f"--shortcut: there is no file {path}. If you mean that word, write {_AS_WORD}{path}.")
    require(
        path.stat().st_size <= MAX_WORDS * MAX_CHARACTERS, f"{path} is too large for a list of {MAX_WORDS:,} words."
    )
    try:
        return _listed(path.read_text(encoding="utf-8-sig").translate({ord("\t"): ",", ord(";"): ",", ord('"'): None}))
    except UnicodeDecodeError as error:
        raise RaydebiasError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with a word or phrase on each line."
        ) from error


def _those_that_occur(words: list[str], pairs: Pairs, origin: str) -> Suspected:
    require(words, f"{origin} lists no word.")
    require_few(words)
    counts = rows_with(words, pairs)
    require(any(counts.values()), f"None of the {len(words):,} words of {origin} occurs in {pairs.source}.")
    absent = [word for word in words if not counts[word]]
    note = f"{len(absent):,} of the {len(words):,} words of {origin} never occur, and are left out: "
    notes = (note + ", ".join(absent[:10]) + (" and more." if absent[10:] else "."),) if absent else ()
    return Suspected(tuple(word for word in words if counts[word]), notes=notes)


def suspected(given: str, pairs: Pairs) -> Suspected:
    """A column's name comes before a word that is spelt the same."""
    given, columns = given.strip(), pairs.other_columns()
    if not given.startswith(_AS_WORD):
        if column := next((name for name in columns if key(name) == key(given)), None):
            cells, note = columns[column], f"{column} is read as a column. For the word, write {_AS_WORD}{given}."
            require(
                len(set(map(canonical, cells))) > 1, f"Every row has the same {column}, so it cannot be a shortcut."
            )
            if not is_in_text(cells, pairs):
                return Suspected(column=column, notes=(note,))
            found = _those_that_occur(values_of(cells), pairs, f"the column {column}")
            return replace(found, notes=(note, *found.notes))
        if "," not in given and len(given) < 255 and (Path(given).is_file() or given.lower().endswith(_FILE_SUFFIXES)):
            return _those_that_occur(_in_file(Path(given)), pairs, given)
    require(words := _listed(given), "--shortcut names no word.")
    require_few(words)
    return Suspected(tuple(words))
