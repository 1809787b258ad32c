"""What makes a fair test of a loss: a twin to compare it with, and a bias model that learnt something.

A loss's twin has the same start, rows, layers, rate, steps and seeds, with the usual loss.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.train.bias_quality import ACCURACY, EXPLAINED
from raydebias.train.recipe import SEARCHABLE
from raydebias.train.setting import Setting

_LEAST_EXPLAINED = 0.01


def twin_of(record: Record, run: Run) -> Setting | None:
    """The setting of the run's twin, or None if the run has the usual loss itself."""
    if run.setting.method == "none":
        return None
    plain = run.setting.without_loss
    # A method can ask for a larger batch than its setting shows, and the twin must take the same steps.
    recipe = plain.recipe | {"batch_size": int(run.recipe["batch_size"])}
    if recipe["batch_size"] == record.spec.train.batch_size:
        del recipe["batch_size"]
    in_order = {key: recipe[key] for key in SEARCHABLE if key in recipe}
    return replace(plain, recipe=in_order, interpolate=run.setting.interpolate)


def is_at_chance(record: Record, runs: Sequence[Run]) -> bool:
    """Whether the bias model of one configuration's runs learnt nothing. Runs without one are not at chance."""
    if not (runs and all(ACCURACY in run.metrics for run in runs)):
        return False
    validation = record.manifest.splits[record.spec.data.validation]
    commonest_share = max(validation.labels.values()) / validation.rows
    two_standard_errors = validation.rows**-0.5
    accuracy = statistics.fmean(run.metrics[ACCURACY] for run in runs)
    explained = statistics.fmean(run.metrics.get(EXPLAINED, 0) for run in runs)
    return accuracy <= commonest_share + two_standard_errors and explained < _LEAST_EXPLAINED


def configs_at_chance(record: Record, runs_by_config: dict[str, list[Run]]) -> set[str]:
    """The configurations whose bias model learnt nothing. A blend trains none, so it counts as the run it blends."""
    settings = {runs[0].setting for runs in runs_by_config.values() if is_at_chance(record, runs)}
    return {config for config, runs in runs_by_config.items() if runs[0].setting.uninterpolated in settings}
