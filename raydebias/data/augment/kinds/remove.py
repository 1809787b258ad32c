"""Every training row, without the shortcut's words."""

from collections.abc import Iterator
from random import Random

from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation
from raydebias.data.shortcuts.editing import Shortcut


def remove(rows: Rows, random: Random, shortcut: Shortcut) -> Iterator[Row]:
    return ((*shortcut.having((premise, hypothesis), None), label) for premise, hypothesis, label in rows)


DEFINITION = Transformation(remove, needs="shortcut")
