"""A loss's twin: the same start, rows, layers, rate, steps and seeds, with the usual loss."""

from dataclasses import replace

from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.train.recipe import SEARCHABLE
from raydebias.train.setting import Setting


def twin_of(record: Record, run: Run) -> Setting | None:
    """None for a run that has the usual loss itself."""
    if run.setting.method == "none":
        return None
    plain = run.setting.without_loss
    # A method can ask for a larger batch than its setting shows, and the twin must take the same steps.
    recipe = plain.recipe | {"batch_size": int(run.recipe["batch_size"])}
    if recipe["batch_size"] == record.spec.train.batch_size:
        del recipe["batch_size"]
    in_order = {key: recipe[key] for key in SEARCHABLE if key in recipe}
    return replace(plain, recipe=in_order, interpolate=run.setting.interpolate)
