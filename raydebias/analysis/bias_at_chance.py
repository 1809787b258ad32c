"""Whether a bias model learnt nothing. A loss that had such a model was not really tried."""

import statistics
from collections.abc import Sequence

from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.train.bias_quality import ACCURACY, EXPLAINED

_LEAST_EXPLAINED = 0.01


def is_at_chance(record: Record, runs: Sequence[Run]) -> bool:
    """The runs are one configuration's. A run without a bias model is not at chance."""
    if not (runs and all(ACCURACY in run.metrics for run in runs)):
        return False
    validation = record.manifest.splits[record.spec.data.validation]
    commonest_share = max(validation.labels.values()) / validation.rows
    two_standard_errors = validation.rows**-0.5
    accuracy = statistics.fmean(run.metrics[ACCURACY] for run in runs)
    explained = statistics.fmean(run.metrics.get(EXPLAINED, 0) for run in runs)
    return accuracy <= commonest_share + two_standard_errors and explained < _LEAST_EXPLAINED


def configs_at_chance(record: Record, runs: dict[str, list[Run]]) -> set[str]:
    """A blend trains no bias model, so it counts as the run that it blends."""
    at_chance = {seeds[0].setting for seeds in runs.values() if is_at_chance(record, seeds)}
    return {config for config, seeds in runs.items() if seeds[0].setting.uninterpolated in at_chance}
