"""Matches the rows of a file of predictions to those of a set, by their texts or ids and never by their order."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from raydebias.data.labels import without_zero_decimals
from raydebias.data.pairs import Pairs
from raydebias.data.read.file_table import FileTable
from raydebias.errors import RaydebiasError, require
from raydebias.io.files import unprotected

Key = tuple[str, ...]  # a row's texts, or its id
_Form = Callable[[str], str]  # gives the form in which two cells are compared


def _with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _uncased(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _unpunctuated(text: str) -> str:
    return "".join(mark for mark in _uncased(text) if unicodedata.category(mark)[0] != "P") or text


def plain_id(cell: str) -> str:
    return without_zero_decimals(unprotected(cell.strip()).casefold())


# The forms go from the strictest to the loosest. Line ends come second, since reading delimited text changes them.
_TEXT_FORMS = (str, _with_unix_line_ends, _spaced, _uncased, _unpunctuated)
_ID_FORMS = (str, plain_id)


class _Keys(NamedTuple):
    """What the rows are matched by."""

    roles: list[str]  # the file's columns that make up a key
    forms: Sequence[_Form]
    needed: list[Key]  # one for each row that is scored
    allowed: list[Key]  # one for each row that the file may have
    advice: str  # for a row that fits several


def rows_by_key(table: FileTable, pairs: Pairs, whole: Pairs, by_id: bool) -> tuple[list[Key], dict[Key, list[int]]]:
    """The key of each row of `pairs`, and the file's rows for each key. The file may have any other row of `whole`."""
    # Texts come first, since an id may be another program's row number.
    has_texts = set(pairs.text_columns()) <= set(table.columns)
    keys = _text_keys(pairs, whole) if has_texts and not by_id else _id_keys(table, pairs, whole)
    columns = (table.columns[role] for role in keys.roles)
    written = [tuple(map(str.strip, cells)) for cells in zip(*columns, strict=True)]
    copies_allowed = Counter(keys.allowed)
    file_rows = defaultdict[Key, list[int]](list)
    unknown_rows = []
    for row, fitting in enumerate(_candidates(_as_meant(written, copies_allowed), list(copies_allowed), keys.forms)):
        if len(fitting) > 1:
            first, second = (" / ".join(key)[:80] for key in fitting[:2])
            raise RaydebiasError(
                f"{table.where(row)}: this row could be the set's {first!r} or its {second!r}. {keys.advice}"
            )
        if fitting:
            file_rows[fitting[0]].append(row)
        else:
            unknown_rows.append(row)
    missing = sum(max(0, copies - len(file_rows[key])) for key, copies in Counter(keys.needed).items())
    repeated_rows = [row for key, rows in file_rows.items() for row in rows[copies_allowed[key] :]]
    faults = [f"{missing:,} of the set's {len(pairs):,} {pairs.noun} are missing"] if missing else []
    for rows, fault in ((repeated_rows, "repeated"), (unknown_rows, "unknown")):
        if rows:
            faults.append(f"{len(rows):,} rows are {fault}, from {table.tally.unit} {table.lines[min(rows)]}")
    require(not faults, " ".join([f"{table.source}: {'; '.join(faults)}.", *table.tally.notes("it")]))
    return keys.needed, file_rows


def _text_keys(pairs: Pairs, whole: Pairs) -> _Keys:
    unlabelled: list[Key] = [
        (hypothesis,) if pairs.is_single else (premise, hypothesis) for premise, hypothesis, _ in whole.unlabelled_rows
    ]
    return _Keys(
        roles=list(pairs.text_columns()),
        forms=_TEXT_FORMS,
        needed=list(zip(*pairs.text_columns().values(), strict=True)),
        allowed=[*zip(*whole.text_columns().values(), strict=True), *unlabelled],
        advice="Give the texts exactly as the set has them, or match rows by a column with --id.",
    )


def _id_keys(table: FileTable, pairs: Pairs, whole: Pairs) -> _Keys:
    text_roles = list(pairs.text_columns())
    text_columns = f"the column{'s' if len(text_roles) > 1 else ''} {' and '.join(text_roles)}"
    flags = " and ".join(f"--{role}" for role in text_roles)
    require(
        "id" in table.columns,
        f"{table.source} needs a column id, or {text_columns}. Name other columns with --id, or with {flags}.",
    )
    require(
        len(set(whole.extra.get("id", ()))) == len(whole),
        f"The rows of {whole.source} have no ids that tell them apart, so {table.source} needs {text_columns}, "
        "without --id.",
    )
    unlabelled_ids = [row_id for _, _, row_id in whole.unlabelled_rows]
    return _Keys(
        roles=["id"],
        forms=_ID_FORMS,
        needed=[(row_id,) for row_id in pairs.extra["id"]],
        allowed=[(row_id,) for row_id in (*whole.extra["id"], *unlabelled_ids)],
        advice="Give the ids exactly as the set has them.",
    )


def _as_meant(written: list[Key], allowed: Counter[Key]) -> list[Key]:
    """The file's keys, without the apostrophes that protect a spreadsheet if more of them then match.

    A file has those apostrophes in all its rows or in none, so all the rows are read one way.
    """
    bare = [tuple(map(unprotected, key)) for key in written]
    return max(written, bare, key=lambda keys: sum(key in allowed for key in keys))


def _candidates(keys: list[Key], allowed: list[Key], forms: Sequence[_Form]) -> list[list[Key]]:
    """For each key, those of `allowed` that equal it in the strictest form in which any does."""
    candidates: list[list[Key]] = [[] for _ in keys]
    for form in forms:
        unmatched = [row for row, fitting in enumerate(candidates) if not fitting]
        if not unmatched:
            break
        by_form = defaultdict(list)
        for key in allowed:
            by_form[tuple(map(form, key))].append(key)
        for row in unmatched:
            candidates[row] = by_form.get(tuple(map(form, keys[row])), [])
    return candidates
