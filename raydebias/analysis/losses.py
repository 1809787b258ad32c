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
    """How a configuration that has a loss differs from its twin."""

    method: str
    config: str
    twin: str
    added_rows: bool
    bias_at_chance: bool
    in_domain: Difference
    out_of_domain: Difference
    auc: Difference | None  # on a set with two labels
    from_threshold: Difference  # from the best shift of the twin that keeps this configuration's score in domain

    @property
    def is_clear(self) -> bool:
        return self.out_of_domain.verdict == BETTER

    @property
    def beyond_threshold(self) -> bool | None:
        return self.from_threshold.is_better

    def as_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "config": self.config,
            "twin": self.twin,
            "added_rows": self.added_rows,
            "bias_at_chance": self.bias_at_chance,
            "x_difference": self.in_domain.difference,
            "x_low": self.in_domain.low,
            "x_high": self.in_domain.high,
            "difference": self.out_of_domain.difference,
            "low": self.out_of_domain.low,
            "high": self.out_of_domain.high,
            "verdict": self.out_of_domain.verdict,
            "beyond_threshold": self.beyond_threshold,
            "threshold_y": self.from_threshold.a,
            "auc": self.auc.b if self.auc else None,
            "auc_difference": self.auc.difference if self.auc else None,
            "auc_verdict": self.auc.verdict if self.auc else None,
        }


def loss_gains(differences: Differences, x: Objective, y: Objective) -> list[LossGain]:
    """The gain of each confirmed loss whose twin is confirmed too. Those without added rows come first."""
    results = differences.results
    scored = results.having(x, y) if results.confirmed else []
    twins = {name: twin for name in scored if (twin := results.configs[name].twin) and twin in scored}
    shifted = {twin: Shifted(results, twin) for twin in twins.values()}  # losses that share a twin share its curve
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
    already_fitted: bool  # the starting model had little left to learn from the training rows
    few_rows_against: int | None  # the most rows that go against any bias model, where those are too few


def _had_fitted_the_rows(results: Results, losses: list[LossGain]) -> bool:
    """Whether the starting model has seen the rows, or plain training on them adds nothing to it."""
    settings = [results.configs[loss.config].setting for loss in losses]
    if settings and all(setting.get("from_baseline") and not setting.get("further_rows") for setting in settings):
        return True
    if not results.has_original:
        return False
    if results.start_saw_training_set:
        return True
    in_domain = results.axes[0]
    baselines = [name for name, config in results.configs.items() if config.arm == BASELINE]
    if not baselines:
        return False
    best_baseline = max(results.score(name, in_domain).mean for name in baselines)
    return best_baseline - results.score(str(results.reference), in_domain).mean < LEAST_DIFFERENCE


def obstacles(results: Results, losses: list[LossGain]) -> Obstacles:
    tried = [loss for loss in losses if not loss.bias_at_chance]
    tried_methods = {loss.method for loss in tried}
    untried_in_search = results.search.untried_methods if results.search else []
    methods = dict.fromkeys([*untried_in_search, *(loss.method for loss in losses)])
    rows_against = [results.configs[loss.config].mean(ROWS_AGAINST) for loss in tried]
    most_against = max((round(count) for count in rows_against if count is not None), default=FEW_ROWS_AGAINST)
    return Obstacles(
        untried_methods=[method for method in methods if method not in tried_methods],
        already_fitted=_had_fitted_the_rows(results, losses),
        few_rows_against=most_against if most_against < FEW_ROWS_AGAINST else None,
    )
