"""Reads a file of predictions from elsewhere, and lines its rows up with a set's."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raydebias.analysis.user_files import GOLD_NAMES, PREDICTION_NAMES
from raydebias.data.columns import Wanted, key
from raydebias.data.layout import USUAL_NAMES
from raydebias.data.pairs import Pairs, as_pair, canonical
from raydebias.data.table import Table
from raydebias.data.tables import read_table
from raydebias.data.task import EvalSet, pair_keys
from raydebias.errors import RaydebiasError, require

_LEAST_PROBABILITY = 1e-30
_SUM_TOLERANCE = 0.02  # files round them


@dataclass(frozen=True)
class Reading:
    """How to read the files. A column that is not named is found by its usual names."""

    prediction: str | None = None
    id_column: str | None = None
    label_names: dict[str, str] | None = None
    quoting: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class Predictions:
    answers: np.ndarray  # [the set's rows, labels]: 1 on the predicted label
    logits: np.ndarray | None
    notes: list[str]


def _plain(label: str) -> str:
    return re.sub(r"^no[nt][-_ ]", "non-", re.sub(r"^(\d+)\.0*$", r"\1", canonical(label)))


def read_predictions(path: Path, scored: EvalSet, whole: Pairs, labels: Sequence[str], how: Reading) -> Predictions:
    """`whole` is the stored set that `scored` was cut from. Its other rows may be in the file too."""
    groups = {_plain(name): group for name, group in ({each: (each,) for each in labels} | scored.classes).items()}
    groups |= {
        _plain(n): groups[_plain(label)] for n, label in (how.label_names or {}).items() if _plain(label) in groups
    }
    chances = {f"p({name})": ((f"p({name})", f"p_{name}", f"prob_{name}"),) for name in groups}
    ids = {"id": (how.id_column,) if how.id_column else ("pairID", "id")}
    required = {
        "prediction": (how.prediction,) if how.prediction else PREDICTION_NAMES,
        **(ids if how.id_column else {}),
    }
    usual = USUAL_NAMES | {"text": (*filter(None, [how.text]), "text")}
    sentences = {role: usual[role] for role in scored.pairs.text_columns()}
    table = read_table(path, Wanted(required, {**ids, **sentences, **chances}), how.quoting)
    rows, notes = _rows_of(table, scored.pairs, whole, by_id=bool(how.id_column))
    written = table.columns["prediction"]
    meaning = {cell: groups.get(_plain(cell)) for cell in set(written)}
    if strange := [row for row in rows if not meaning[written[row]]]:
        raise RaydebiasError(
            f"{table.where(min(strange))}: {written[min(strange)][:60]!r} in {table.found['prediction']!r} is not one "
            f"of {', '.join(groups)}, and {len(strange):,} rows are like that. Name numbered labels with "
            f"--label-names {','.join(f'{i}={label}' for i, label in enumerate(labels))} in their true order, or "
            "another column with --prediction."
        )
    predicted = [(meaning[written[row]] or ())[0] for row in rows]
    perfect = all(own in scored.classes[gold] for own, gold in zip(predicted, scored.pairs.label, strict=True))
    require(
        how.prediction or not perfect or key(table.found["prediction"]) not in map(key, GOLD_NAMES),
        f"{path}: {table.found['prediction']!r} equals the gold labels in every row. Name the column of predictions "
        "with --prediction.",
    )
    answers = np.eye(len(labels), dtype=np.uint8)[[labels.index(label) for label in predicted]]
    given = {f"p({name})": [labels.index(label) for label in group] for name, group in groups.items()}
    logits = _logits(table, {role: places for role, places in given.items() if role in table.columns}, len(labels))
    return Predictions(answers, None if logits is None else logits[rows], [*table.tally.notes(path.name), *notes])


def _keys(table: Table, sets: Sequence[Pairs], by_id: bool) -> list[Sequence[Hashable]]:
    """The file's and each set's. Sentences come first, since an id may be another program's row number."""
    roles = sets[0].text_columns()
    texts = f"the column{'s' * (len(roles) > 1)} {' and '.join(roles)}"
    if set(roles) <= set(table.columns) and not by_id:
        own = Pairs("", *as_pair(table.columns), [])
        return [pair_keys(each) for each in (own, *sets)]
    require("id" in table.columns, f"{table.source} needs a column id, or {texts}.")
    ids = sets[-1].extra.get("id", [])
    require(
        len(set(ids)) == len(sets[-1]),
        f"The rows of {sets[-1].source} have no ids that tell them apart, so {table.source} needs {texts}.",
    )
    return [[cell.strip().lower() for cell in cells] for cells in (table.columns["id"], *(s.extra["id"] for s in sets))]


def _rows_of(table: Table, pairs: Pairs, whole: Pairs, by_id: bool) -> tuple[list[int], list[str]]:
    """For each pair, its row of the file. A pair that a set has twice needs two rows."""
    own, wanted, known = _keys(table, (pairs, whole), by_id)
    places, room = defaultdict(list), defaultdict[Hashable, int](int)
    for row, each in enumerate(own):
        places[each].append(row)
    for each in known:
        room[each] += 1
    unknown = [row for each, rows in places.items() if not room[each] for row in rows]
    repeated = [row for each, rows in places.items() if room[each] for row in rows[room[each] :]]
    found = [places[each].pop(0) if places[each] else None for each in wanted]
    faults = [f"{found.count(None):,} of the set's {len(pairs):,} {pairs.noun} are missing"] * (None in found)
    for rows, what in ((repeated, "repeated"), (unknown, "unknown")):
        faults += [f"{len(rows):,} rows are {what}, from {table.tally.unit} {table.lines[min(rows)]}"] if rows else []
    require(not faults, " ".join([f"{table.source}: {'; '.join(faults)}.", *table.tally.notes("it")]))
    spare = len(own) - len(pairs)
    notes = [f"{spare:,} rows of {table.source} are from outside this part of the set, and are left out."]
    return [row for row in found if row is not None], notes * bool(spare)


def _logits(table: Table, columns: dict[str, list[int]], labels: int) -> np.ndarray | None:
    """A coarse label shares its probability among those that it covers. Without any column, one label has the rest."""
    if not columns:
        return None
    chances = np.full((len(table.lines), labels), np.nan)
    for role, places in sorted(columns.items(), key=lambda column: -len(column[1])):
        for row, cell in enumerate(table.columns[role]):
            number = cell.strip().replace(",", ".")
            require(
                re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", number) and float(number) <= 1,
                f"{table.where(row)}: {cell[:40]!r} in {table.found[role]!r} is not a probability.",
            )
            chances[row, places] = float(number) / len(places)
    lacking, left = np.isnan(chances[0]), 1 - np.nansum(chances, axis=1)
    if (wrong := (left < -_SUM_TOLERANCE) | ((left > _SUM_TOLERANCE) & ~lacking.any())).any():
        raise RaydebiasError(f"{table.where(int(wrong.argmax()))}: the probabilities do not add up to 1.")
    chances[:, lacking] = left[:, None] / max(1, lacking.sum())
    return np.log(np.maximum(chances, _LEAST_PROBABILITY)).astype(np.float32)
