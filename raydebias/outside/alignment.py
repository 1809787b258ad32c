"""Says which rows of a file are about which rows of a set: by their texts or ids, and never by their places."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from raydebias.data.labels import without_zero_decimals
from raydebias.data.pairs import Pairs
from raydebias.data.read.file_table import FileTable
from raydebias.errors import RaydebiasError, require
from raydebias.io.files import unprotected

Key = tuple[str, ...]  # a row's texts, or its id
_Form = Callable[[str], str]


def _spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _uncased(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _unpunctuated(text: str) -> str:
    return "".join(mark for mark in _uncased(text) if unicodedata.category(mark)[0] != "P") or text


def plain_id(cell: str) -> str:
    return without_zero_decimals(unprotected(cell.strip()).casefold())


# From the strictest to the loosest. Line ends come second, since reading delimited text changes them.
_TEXT_FORMS = (str, lambda text: text.replace("\r\n", "\n").replace("\r", "\n"), _spaced, _uncased, _unpunctuated)
_ID_FORMS = (str, plain_id)


def rows_by_key(table: FileTable, pairs: Pairs, whole: Pairs, by_id: bool) -> tuple[list[Key], dict[Key, list[int]]]:
    """The key of each row of `pairs`, and the file's rows for each key. The file may have any other row of `whole`.

    Texts come first, since an id may be another program's row number.
    """
    roles = list(pairs.text_columns())
    texts = f"the column{'s' if len(roles) > 1 else ''} {' and '.join(roles)}"
    forms: Sequence[_Form]
    if set(roles) <= set(table.columns) and not by_id:
        forms, advice = _TEXT_FORMS, "Give the texts exactly as the set has them, or match rows by a column with --id."
        wanted, known = (list(zip(*own.text_columns().values(), strict=True)) for own in (pairs, whole))
        known += [row[2 - len(roles) : 2] for row in whole.unlabelled_rows]
    else:
        flags = " and ".join(f"--{role}" for role in roles)
        require(
            "id" in table.columns,
            f"{table.source} needs a column id, or {texts}. Name other columns with --id, or with {flags}.",
        )
        require(
            len(set(whole.extra.get("id", ()))) == len(whole),
            f"The rows of {whole.source} have no ids that tell them apart, so {table.source} needs {texts}, "
            "without --id.",
        )
        roles, forms, advice = ["id"], _ID_FORMS, "Give the ids exactly as the set has them."
        wanted, known = ([(cell,) for cell in own.extra["id"]] for own in (pairs, whole))
        known += [row[2:] for row in whole.unlabelled_rows]
    written = [tuple(map(str.strip, cells)) for cells in zip(*(table.columns[role] for role in roles), strict=True)]
    room, places, unknown = Counter(known), defaultdict[Key, list[int]](list), list[int]()
    for row, fitting in enumerate(_candidates(_as_meant(written, room), list(room), forms)):
        if len(fitting) > 1:
            first, second = (" / ".join(key)[:80] for key in fitting[:2])
            raise RaydebiasError(
                f"{table.where(row)}: this row could be the set's {first!r} or its {second!r}. {advice}"
            )
        (places[fitting[0]] if fitting else unknown).append(row)
    missing = sum(max(0, count - len(places[key])) for key, count in Counter(wanted).items())
    faults = [f"{missing:,} of the set's {len(pairs):,} {pairs.noun} are missing"] if missing else []
    repeated = [row for key, rows in places.items() for row in rows[room[key] :]]
    for rows, what in ((repeated, "repeated"), (unknown, "unknown")):
        if rows:
            faults.append(f"{len(rows):,} rows are {what}, from {table.tally.unit} {table.lines[min(rows)]}")
    require(not faults, " ".join([f"{table.source}: {'; '.join(faults)}.", *table.tally.notes("it")]))
    return wanted, places


def _as_meant(written: list[Key], known: Counter[Key]) -> list[Key]:
    """A file has the apostrophes that protect a spreadsheet in all its rows or in none, so all are read one way."""
    bare = [tuple(map(unprotected, key)) for key in written]
    exact = (sum(key in known for key in keys) for keys in (written, bare))
    return written if next(exact) >= next(exact) else bare


def _candidates(keys: list[Key], known: list[Key], forms: Sequence[_Form]) -> list[list[Key]]:
    """For each key, those of `known` that equal it in the strictest form in which any does."""
    found: list[list[Key]] = [[] for _ in keys]
    for form in forms:
        if not (unmatched := [row for row, fitting in enumerate(found) if not fitting]):
            break
        alike = defaultdict(list)
        for key in known:
            alike[tuple(map(form, key))].append(key)
        for row in unmatched:
            found[row] = alike.get(tuple(map(form, keys[row])), [])
    return found
