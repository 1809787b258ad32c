"""What a table of results shows: its frontiers, the controls on each point, and how far a gain carries."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis import loading
from raydebias.analysis.across_models import AcrossModels, across_models
from raydebias.analysis.contributions import Contribution, contributions
from raydebias.analysis.differences import Differences
from raydebias.analysis.effects import Effect, HeatMap, effects, heat_maps
from raydebias.analysis.effort import Effort
from raydebias.analysis.frontier import Point
from raydebias.analysis.groups import GroupScore, group_scores, grouped_sets
from raydebias.analysis.harms import Harm, harms_of
from raydebias.analysis.losses import LossGain, loss_gains
from raydebias.analysis.resemblance import by_resemblance
from raydebias.analysis.results import Results, once
from raydebias.analysis.shortcut import objection_to_words
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.threshold import Shifted, gains_over_best_shifts, less_bias
from raydebias.analysis.transfer import Transfer, transfer
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.data.objective import Objective
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.record import members
from raydebias.record.folder import Record
from raydebias.record.paths import Paths


@dataclass(frozen=True)
class Controls:
    """Whether a point's gain has a duller cause: chance, a shifted threshold, or longer training."""

    from_chance: Difference
    from_threshold: Difference | None  # the best shift of the reference that keeps this point's x
    from_control: tuple[Difference, Difference] | None  # on x and on y
    degenerate_runs: int

    @property
    def above_chance(self) -> bool:
        return self.from_chance.verdict == BETTER

    @property
    def beyond_threshold(self) -> bool | None:
        """None where there is no test."""
        return self.from_threshold.is_better if self.from_threshold else None


@dataclass(frozen=True)
class FrontierView:
    """One of the findings: the frontier of the in-domain objective against one other, with each point's controls."""

    across: Objective
    up: Objective
    chance: float
    points: list[Point]
    controls: dict[str, Controls]
    curve: np.ndarray | None  # the reference under each shift: x and y
    less_bias: np.ndarray | None  # the original with more and more of a bias model taken off
    losses: list[LossGain]

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.across.sets, *self.up.sets)))

    def point(self, name: str | None) -> Point | None:
        return next((point for point in self.points if point.name == name), None)


@dataclass(frozen=True, eq=False)
class Findings:
    """Every conclusion that a report draws from a table of results. Each is computed when it is first asked for."""

    results: Results
    members: Mapping[str, Results | None] | None = None  # of a study over several models; None if not yet confirmed

    @property
    def study(self) -> StudyFacts:
        """The study that trained the rows. A folder that has only imports, or several models, has none."""
        assert self.results.study
        return self.results.study

    @cached_property
    def differences(self) -> Differences:
        return Differences(self.results)

    @cached_property
    def views(self) -> list[FrontierView]:
        """The study's own out-of-domain objective comes first. Several models share no frontier."""
        results, reference = self.results, self.results.reference
        if self.members is not None:
            return []
        shifted = Shifted(results, reference) if reference and not results.configs[reference].imported else None
        return [self._view(results.axes[0], up, shifted) for up in results.axes[1:]]

    @property
    def main(self) -> FrontierView:
        return self.views[0]

    def _view(self, x: Objective, y: Objective, shifted: Shifted | None) -> FrontierView:
        results, differences = self.results, self.differences
        points = differences.points(x, y)
        curve, from_threshold = None, {}
        if shifted and shifted.config in results.having(x, y):
            curve = shifted.curve(x, y)
            rivals = {point.name: shifted for point in points if point.difference is not None}
            from_threshold = gains_over_best_shifts(results, rivals, x, y)
        from_chance = differences.from_chance([point.name for point in points], y)

        def controls(name: str) -> Controls:
            control, from_control = results.configs[name].control, None
            if control and control in from_chance:
                from_control = differences.between(control, name, x), differences.between(control, name, y)
            one_answer = sum(differences.one_answer_runs(name, y.sets))
            return Controls(from_chance[name], from_threshold.get(name), from_control, one_answer)

        by_name = {point.name: controls(point.name) for point in points}
        without_bias = None if curve is None else less_bias(results, x, y)
        return FrontierView(
            x, y, results.chance(y), points, by_name, curve, without_bias, loss_gains(differences, x, y)
        )

    def rows(self, view: FrontierView) -> list[dict[str, Any]]:
        """A view's configurations, as frontier.json has them."""
        rows = []
        for point in view.points:
            config, own = self.results.configs[point.name], view.controls[point.name]
            x, y = own.from_control or (None, None)
            rows.append(
                asdict(point)
                | {"degenerate_runs": own.degenerate_runs, "above_chance": own.above_chance}
                | {"beyond_threshold": own.beyond_threshold, "threshold_y": own.from_threshold and own.from_threshold.a}
                | {key: config.mean(f"{view.up.only_set}/{key}") for key in ("entailed", "non_entailed", "auc")}
                | {"control": config.control, "x_difference_from_control": x and x.difference}
                | {f"{key}_from_control": getattr(y, key, None) for key in ("difference", "low", "high", "verdict")}
                | {"imported": config.imported}
            )
        return rows

    @cached_property
    def objection_to_words(self) -> str | None:
        results = self.results
        reference, pick = self.main.point(results.reference), self.main.point(results.pick)
        if not (results.edited and results.confirmed and reference):
            return None
        in_sentences = self.edit_check.in_sentences if self.edit_check else ()
        return objection_to_words(self.differences, reference.name, pick.name if pick else None, in_sentences)

    @property
    def edit_check(self) -> EditCheck | None:
        return self.results.study.manifest.edit_check if self.results.study else None

    @once
    def harms(self, config: str) -> list[Harm]:
        """Its clear losses against the reference. The search's single runs show none."""
        results = self.results
        if not (results.study and results.confirmed and config in results.configs):
            return []
        data = results.study.spec.data
        edited = [name for name in results.study.set_names if data.edit_of(name)]
        return harms_of(self.differences, config, data.shortcut, edited)

    @cached_property
    def transfer(self) -> Transfer | None:
        return transfer(self.differences)

    @cached_property
    def contributions(self) -> list[Contribution]:
        return contributions(self.differences)

    @cached_property
    def groups(self) -> dict[str, dict[str, list[GroupScore]]]:
        """By set, and then by configuration."""
        results = self.results
        return {
            name: {config: group_scores(results, config, name) for config in results.having(Objective((name,)))}
            for name in grouped_sets(results)
        }

    @cached_property
    def by_resemblance(self) -> list[dict[str, Any]]:
        return by_resemblance(self.results)

    @cached_property
    def effects(self) -> list[Effect]:
        study = self.results.study
        return effects(self.results, study.spec.search.ablate if study else ())

    @cached_property
    def heat_maps(self) -> list[HeatMap]:
        return heat_maps(self.results)

    @cached_property
    def efforts(self) -> Mapping[str, Effort]:
        return self.results.study.efforts if self.results.study else {}

    @cached_property
    def across_models(self) -> AcrossModels | None:
        return None if self.members is None else across_models(self.differences, self.members)


def find(record: Record) -> Findings:
    return Findings(loading.of_study(record))


def _of_models(folder: Path, studies: Mapping[str, Results | None]) -> Findings:
    """A model counts once it has a confirmed baseline, with scores on the same test sets as the first such model."""
    confirmed = {model: own for model, own in studies.items() if own and own.confirmed}
    axes = [own.axes[:2] for own in confirmed.values()]
    alike = {model: own for model, own in confirmed.items() if own.axes[:2] == axes[0]}
    return Findings(loading.of_models(folder, alike), {model: alike.get(model) for model in studies})


def findings_of(folder: Path) -> Findings:
    """Of any kind of folder."""
    if not (listed := members.load(folder)):
        return Findings(loading.results_of(folder))
    begun = {model: loading.results_of(own) for model, own in listed.items() if Paths(own).manifest.exists()}
    return _of_models(folder, {model: begun.get(model) for model in listed})
