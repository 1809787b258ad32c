"""Every training row, with the shortcut's word of a random other row, or none if that has none."""

from collections.abc import Iterator
from random import Random

from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation
from raydebias.data.shortcuts.editing import Shortcut


def swap(rows: Rows, random: Random, shortcut: Shortcut) -> Iterator[Row]:
    for premise, hypothesis, label in rows:
        yield *shortcut.having((premise, hypothesis), random.choice(shortcut.first_uses)), label


DEFINITION = Transformation(swap, needs="shortcut")
