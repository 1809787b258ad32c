"""Groups: each combination of some columns' values. And how far one column gives the label away."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raydebias.data.labels import MISSING, canonical
from raydebias.errors import RaydebiasError, require

GROUP, SHORTCUT = "group_by", "shortcut "  # among a set's extra columns: its groups, and the start of a shortcut's name
WORST_GROUP = "worst_group"
MAX_GROUPS = 1000
FEW_ROWS = 30  # under this, a group's accuracy can be 18 points off by chance
_FOLDS = 5


def groups_of(source: str, columns: Mapping[str, Sequence[str]], where: Callable[[int], str]) -> list[str]:
    """Each row's group, by name. Values are read as labels are, in any letter case."""
    values = {name: list(map(canonical, cells)) for name, cells in columns.items()}
    for name, cells in values.items():
        # A label that looks missing has been named as a class by now.
        if empty := [
            row for row, cell in enumerate(cells) if not cell or (name != "label" and MISSING.fullmatch(cell))
        ]:
            raise RaydebiasError(
                f"{where(empty[0])}: {name!r} has no value, so the row has no group, and {len(empty):,} row(s) "
                "are like that. Fill them, with a word such as unknown if need be, or remove them."
            )
    found = [", ".join(map("{}={}".format, values, row)) for row in zip(*values.values(), strict=True)]
    require(
        len(set(found)) <= MAX_GROUPS,
        f"{source}: {' and '.join(columns)} give {len(set(found)):,} groups, and the limit is {MAX_GROUPS:,}.",
    )
    return found


def group_warnings(sizes: Mapping[str, Mapping[str, int]]) -> list[str]:
    """`sizes` has the rows of each set's groups."""
    every, found = sorted({group for own in sizes.values() for group in own}), []

    def some(groups: list[str]) -> str:
        return "; ".join(groups[:5]) + (f"; and {len(groups) - 5} more" if len(groups) > 5 else "")

    for name, own in sizes.items():
        if missing := [group for group in every if group not in own]:
            found.append(f"{name} has no row of these groups, so it says nothing of them: {some(missing)}.")
        if small := [f"{group} ({rows})" for group, rows in own.items() if rows < FEW_ROWS]:
            found.append(f"{name} has groups of under {FEW_ROWS} rows, too few to judge or learn from: {some(small)}.")
    return found


def guessing_accuracy(values: Sequence[str], labels: Sequence[str]) -> float:
    """Of giving each row the commonest label of its value. It is cross-validated, so a column of ids scores as none."""
    plain, folds = list(map(canonical, values)), np.random.RandomState(0).permutation(len(labels)) % _FOLDS
    right = 0
    for fold in range(min(_FOLDS, len(labels))):
        others = np.flatnonzero(folds != fold).tolist() or [0]
        usual = Counter(labels[row] for row in others).most_common(1)[0][0]
        guesses = dict(guess for guess, _ in Counter((plain[row], labels[row]) for row in others).most_common()[::-1])
        right += sum(guesses.get(plain[row], usual) == labels[row] for row in np.flatnonzero(folds == fold).tolist())
    return right / len(labels)
