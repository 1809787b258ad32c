"""Divides a set into groups, one for each combination of some columns' values."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raydebias.data.labels import MISSING, canonical
from raydebias.errors import RaydebiasError, require
from raydebias.plurals import counted

GROUP = "group_by"  # the name of the extra column that has each row's group
SHORTCUT = "shortcut "  # starts the name of an extra column that the bias model `columns` reads
WORST_GROUP = "worst_group"
MAX_GROUPS = 1000
FEW_ROWS = 30  # under this, a group's accuracy can be 18 points off by chance
_FOLDS = 5


def groups_of(source: str, columns: Mapping[str, Sequence[str]], where: Callable[[int], str]) -> list[str]:
    """Each row's group, by name. Values are read as labels are, in any letter case."""
    values = {name: list(map(canonical, cells)) for name, cells in columns.items()}
    for name, cells in values.items():
        # A label that looks missing has been named as a class by now.
        empty = [row for row, cell in enumerate(cells) if not cell or (name != "label" and MISSING.fullmatch(cell))]
        if empty:
            raise RaydebiasError(
                f"{where(empty[0])}: {name!r} has no value, so the row has no group. It is empty in "
                f"{counted(len(empty), 'row')} in all. Fill each, with a word such as unknown if need be, or remove it."
            )
    named_cells = ([f"{name}={cell}" for cell in cells] for name, cells in values.items())
    groups = [", ".join(row) for row in zip(*named_cells, strict=True)]
    count = len(set(groups))
    require(
        count <= MAX_GROUPS,
        f"{source}: {' and '.join(columns)} give {count:,} groups, and the limit is {MAX_GROUPS:,}.",
    )
    return groups


def group_warnings(sizes: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Warnings about missing and small groups. `sizes` has the number of rows in each group of each set."""
    all_groups = sorted({group for rows_in in sizes.values() for group in rows_in})
    warnings = []
    for name, rows_in in sizes.items():
        missing = [group for group in all_groups if group not in rows_in]
        small = [f"{group} ({rows})" for group, rows in rows_in.items() if rows < FEW_ROWS]
        if missing:
            warnings.append(f"{name} has no row of these groups, so it says nothing of them: {_first_few(missing)}.")
        if small:
            warnings.append(
                f"{name} has groups of under {FEW_ROWS} rows, too few to judge or learn from: {_first_few(small)}."
            )
    return warnings


def _first_few(groups: list[str]) -> str:
    return "; ".join(groups[:5]) + (f"; and {len(groups) - 5} more" if len(groups) > 5 else "")


def guessing_accuracy(values: Sequence[str], labels: Sequence[str]) -> float:
    """The accuracy of giving each row the commonest label of its value in one column.

    It is cross-validated, so a column of ids does no better than the commonest label overall.
    """
    values = list(map(canonical, values))
    folds = np.random.RandomState(0).permutation(len(labels)) % _FOLDS
    right = 0
    for fold in range(min(_FOLDS, len(labels))):
        training_rows = np.flatnonzero(folds != fold).tolist() or [0]
        test_rows = np.flatnonzero(folds == fold).tolist()
        commonest_label = Counter(labels[row] for row in training_rows).most_common(1)[0][0]
        guesses: dict[str, str] = {}
        for (value, label), _ in Counter((values[row], labels[row]) for row in training_rows).most_common():
            guesses.setdefault(value, label)
        right += sum(guesses.get(values[row], commonest_label) == labels[row] for row in test_rows)
    return right / len(labels)
