"""The pairs that `train` adds to its rows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from raydebias.cli.shared.output import warn
from raydebias.cli.shared.sets import is_file, sets_named
from raydebias.errors import RaydebiasError

if TYPE_CHECKING:
    from raydebias.data.augment import Augmentation
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout

_USUALLY_HELD_OUT = ("snli/test", "hans/evaluation", "panel")


def added_pairs(
    wanted: Sequence[Augmentation],
    train: Pairs,
    labels: Sequence[str],
    validation: Pairs,
    held_out: list[str] | None,
    data_dir: Path | None,
    layout: Layout,
    whole: Pairs | None = None,
) -> tuple[Pairs | None, list[str]]:
    """With the warnings that were printed."""
    from raydebias.data import augment, spec, task
    from raydebias.data.named_sets import splits

    if not wanted:
        return None, []
    mixed, warnings = sets_named(augment.kinds_in(wanted, "mix"), data_dir, layout)
    for name, pairs in mixed.items():
        task.require_not_hans(pairs)
        if not is_file(name):
            spec.require_for_training(name, {})
    barred = [validation]
    for name in spec.with_panel(name for name in held_out or _USUALLY_HELD_OUT if name != "none"):
        try:
            barred += sets_named([name], data_dir, layout)[0].values()
        except RaydebiasError as error:
            raise RaydebiasError(
                f"The added pairs must be checked against {name}, which cannot be read. {error} To check them against "
                "other sets, name each with --held-out. If there are no others, pass --held-out none."
            ) from error
    pairs = augment.generate(
        train, labels, wanted, None, barred, {name: splits.shuffled(own) for name, own in mixed.items()}, whole
    )
    return pairs, warnings + warn(augment.shortfalls(pairs, wanted))
