"""Defines a transformation, which makes new training rows from the existing ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

Row = tuple[str, str, str]  # premise, hypothesis and label
Rows = tuple[Row, ...]


@dataclass(frozen=True)
class Transformation:
    """`make` yields new rows from the training rows, and a study takes its first. docs/extending.md has an example."""

    make: Callable[..., Iterable[Row]]  # takes Rows, a Random and, if it needs one, a Shortcut
    imitates: tuple[str, ...] = field(default=(), kw_only=True)  # data sets, which then count as targeted
    version: int = field(default=1, kw_only=True)
    needs: Literal["text", "pair", "shortcut"] = field(default="pair", kw_only=True)  # what the task must have
