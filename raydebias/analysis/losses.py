"""What each loss adds to its twin, and why a loss may have had nothing to work with."""

from dataclasses import dataclass
from typing import Any

from raydebias.analysis.differences import Differences
from raydebias.analysis.results import Results
from raydebias.analysis.scores import AUC
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.threshold import Shifted, gains_over_best_shifts
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.data.objective import Objective
from raydebias.train.bias_quality import ROWS_AGAINST
from raydebias.train.setting import BASELINE

FEW_ROWS_AGAINST = 30  # a rule of thumb. 12,000 rows of SNLI hold about 100 against word overlap


@dataclass(frozen=True)
class LossGain:
    """One configuration that has a loss, less its twin."""

    method: str
    config: str
    twin: str
    added_rows: bool
    bias_at_chance: bool
    in_domain: Difference
    out_of_domain: Difference
    auc: Difference | None  # on a set with two labels
    from_threshold: Difference  # the best shift of the twin that keeps this configuration's score in domain

    @property
    def is_clear(self) -> bool:
        return self.out_of_domain.verdict == BETTER

    @property
    def beyond_threshold(self) -> bool | None:
        return self.from_threshold.is_better

    def as_json(self) -> dict[str, Any]:
        gain, cost, auc = self.out_of_domain, self.in_domain, self.auc
        return (
            {key: getattr(self, key) for key in ("method", "config", "twin", "added_rows", "bias_at_chance")}
            | {"x_difference": cost.difference, "x_low": cost.low, "x_high": cost.high}
            | {"difference": gain.difference, "low": gain.low, "high": gain.high, "verdict": gain.verdict}
            | {"beyond_threshold": self.beyond_threshold, "threshold_y": self.from_threshold.a}
            | {"auc": auc and auc.b, "auc_difference": auc and auc.difference, "auc_verdict": auc and auc.verdict}
        )


def loss_gains(differences: Differences, x: Objective, y: Objective) -> list[LossGain]:
    """Each confirmed loss whose twin is confirmed too. Those without added rows come first."""
    results = differences.results
    scored = results.having(x, y) if results.confirmed else []
    twins = {name: twin for name in scored if (twin := results.configs[name].twin) and twin in scored}
    shifted = {twin: Shifted(results, twin) for twin in twins.values()}
    from_threshold = gains_over_best_shifts(results, {name: shifted[twin] for name, twin in twins.items()}, x, y)
    auc = Objective(y.sets, (AUC,) * len(y.sets))

    def gain(name: str, twin: str) -> LossGain:
        config = results.configs[name]
        has_auc = y.only_set and results.has(name, auc) and results.has(twin, auc)
        return LossGain(
            config.setting["method"],
            name,
            twin,
            config.has_added_rows,
            config.bias_at_chance,
            in_domain=differences.between(twin, name, x),
            out_of_domain=differences.between(twin, name, y),
            auc=differences.between(twin, name, auc) if has_auc else None,
            from_threshold=from_threshold[name],
        )

    return sorted((gain(name, twin) for name, twin in twins.items()), key=lambda loss: loss.added_rows)


@dataclass(frozen=True)
class Obstacles:
    """The conditions that a loss needs, and that this study did not give it."""

    untried_methods: list[str]  # their bias models learnt nothing
    already_fitted: bool
    few_rows_against: int | None  # the most that go against any bias model, where those are too few


def _had_fitted_the_rows(results: Results, losses: list[LossGain]) -> bool:
    """A model that has seen the rows, or to which plain training on them adds nothing, learns little from any loss."""
    settings = [results.configs[loss.config].setting for loss in losses]
    if settings and all(setting.get("from_baseline") and not setting.get("further_rows") for setting in settings):
        return True
    if not results.has_original:
        return False
    in_domain = results.axes[0]
    plain = [results.score(name, in_domain).mean for name, config in results.configs.items() if config.arm == BASELINE]
    original = results.score(str(results.reference), in_domain).mean
    return results.start_saw_training_set or (bool(plain) and max(plain) - original < LEAST_DIFFERENCE)


def obstacles(results: Results, losses: list[LossGain]) -> Obstacles:
    tried = [loss for loss in losses if not loss.bias_at_chance]
    untried = [*(results.search.untried_methods if results.search else ()), *(loss.method for loss in losses)]
    tried_methods = {loss.method for loss in tried}
    counts = [results.configs[loss.config].mean(ROWS_AGAINST) for loss in tried]
    most = max((round(count) for count in counts if count is not None), default=FEW_ROWS_AGAINST)
    return Obstacles(
        [method for method in dict.fromkeys(untried) if method not in tried_methods],
        _had_fitted_the_rows(results, losses),
        most if most < FEW_ROWS_AGAINST else None,
    )
