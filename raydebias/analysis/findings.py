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
from raydebias.analysis.tuning import Effort
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.data.objective import Objective
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.record import model_studies as members
from raydebias.record.folder import Record
from raydebias.record.paths import Paths


@dataclass(frozen=True)
class GainChecks:
    """Whether a point's gain has a duller cause: chance, a shifted threshold, or longer training."""

    from_chance: Difference
    from_threshold: Difference | None  # from the best shift of the reference that keeps this point's x
    from_control: tuple[Difference, Difference] | None  # on x and on y
    degenerate_runs: int  # those that give one answer throughout y

    @property
    def above_chance(self) -> bool:
        return self.from_chance.verdict == BETTER

    @property
    def beyond_threshold(self) -> bool | None:
        return self.from_threshold.is_better if self.from_threshold else None


@dataclass(frozen=True)
class FrontierView:
    """One of the findings: the frontier of the in-domain objective against one other, with each point's controls."""

    across: Objective
    up: Objective
    chance: float  # the score of guessing, on `up`
    points: list[Point]
    controls: dict[str, GainChecks]  # by configuration
    curve: np.ndarray | None  # the reference's x and y under each shift
    less_bias: np.ndarray | None  # the original's x and y with more and more of a bias model taken off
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
    # In a study over several models, each model's own table, or None for a model that is not yet confirmed.
    members: Mapping[str, Results | None] | None = None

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
        """A frontier for each axis but the first, with the study's own objective first. Several models share none."""
        if self.members is not None:
            return []
        results = self.results
        reference = results.reference
        shifted_reference = None
        if reference and not results.configs[reference].imported:
            shifted_reference = Shifted(results, reference)
        return [self._view(results.axes[0], y, shifted_reference) for y in results.axes[1:]]

    @property
    def main(self) -> FrontierView:
        """The frontier of the study's own two objectives."""
        return self.views[0]

    def _view(self, x: Objective, y: Objective, shifted_reference: Shifted | None) -> FrontierView:
        results = self.results
        differences = self.differences
        points = differences.points(x, y)
        configs = [point.name for point in points]
        curve = None
        from_threshold = {}
        if shifted_reference and shifted_reference.config in results.having(x, y):
            curve = shifted_reference.curve(x, y)
            rivals = {point.name: shifted_reference for point in points if point.difference is not None}
            from_threshold = gains_over_best_shifts(results, rivals, x, y)
        from_chance = differences.from_chance(configs, y)

        def controls_of(config: str) -> GainChecks:
            control = results.configs[config].control
            from_control = None
            if control and control in configs:
                from_control = (differences.between(control, config, x), differences.between(control, config, y))
            degenerate_runs = sum(differences.one_answer_runs(config, y.sets))
            return GainChecks(from_chance[config], from_threshold.get(config), from_control, degenerate_runs)

        return FrontierView(
            across=x,
            up=y,
            chance=results.chance(y),
            points=points,
            controls={config: controls_of(config) for config in configs},
            curve=curve,
            less_bias=None if curve is None else less_bias(results, x, y),
            losses=loss_gains(differences, x, y),
        )

    def rows(self, view: FrontierView) -> list[dict[str, Any]]:
        """A view's configurations, as frontier.json has them."""
        return [self._row(view, point) for point in view.points]

    def _row(self, view: FrontierView, point: Point) -> dict[str, Any]:
        config = self.results.configs[point.name]
        controls = view.controls[point.name]
        cost, gain = controls.from_control or (None, None)
        return asdict(point) | {
            "degenerate_runs": controls.degenerate_runs,
            "above_chance": controls.above_chance,
            "beyond_threshold": controls.beyond_threshold,
            "threshold_y": controls.from_threshold.a if controls.from_threshold else None,
            "entailed": config.mean(f"{view.up.only_set}/entailed"),
            "non_entailed": config.mean(f"{view.up.only_set}/non_entailed"),
            "auc": config.mean(f"{view.up.only_set}/auc"),
            "control": config.control,
            "x_difference_from_control": cost.difference if cost else None,
            "difference_from_control": gain.difference if gain else None,
            "low_from_control": gain.low if gain else None,
            "high_from_control": gain.high if gain else None,
            "verdict_from_control": gain.verdict if gain else None,
            "imported": config.imported,
        }

    @cached_property
    def objection_to_words(self) -> str | None:
        """In a study of a shortcut's words, why they are nothing to remove."""
        results = self.results
        reference = self.main.point(results.reference)
        pick = self.main.point(results.pick)
        if not (results.edited and results.confirmed and reference):
            return None
        in_sentences = self.edit_check.in_sentences if self.edit_check else ()
        return objection_to_words(self.differences, reference.name, pick.name if pick else None, in_sentences)

    @property
    def edit_check(self) -> EditCheck | None:
        return self.results.study.manifest.edit_check if self.results.study else None

    @once
    def harms(self, config: str) -> list[Harm]:
        """A configuration's clear losses against the reference. The search's single runs show none."""
        results = self.results
        if not (results.study and results.confirmed and config in results.configs):
            return []
        data = results.study.spec.data
        edited_sets = [set_name for set_name in results.study.set_names if data.edit_of(set_name)]
        return harms_of(self.differences, config, data.shortcut, edited_sets)

    @cached_property
    def transfer(self) -> Transfer | None:
        return transfer(self.differences)

    @cached_property
    def contributions(self) -> list[Contribution]:
        return contributions(self.differences)

    @cached_property
    def groups(self) -> dict[str, dict[str, list[GroupScore]]]:
        """The groups' scores, by set and then by configuration."""
        results = self.results
        by_set = {}
        for set_name in grouped_sets(results):
            configs = results.having(Objective((set_name,)))
            by_set[set_name] = {config: group_scores(results, config, set_name) for config in configs}
        return by_set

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

    @property
    def efforts(self) -> Mapping[str, Effort]:
        return self.results.study.efforts if self.results.study else {}

    @cached_property
    def across_models(self) -> AcrossModels | None:
        return None if self.members is None else across_models(self.differences, self.members)


def find(record: Record) -> Findings:
    """The findings of one study."""
    return Findings(loading.of_study(record))


def _of_models(folder: Path, tables: Mapping[str, Results | None]) -> Findings:
    """The findings across models. A model counts once it is confirmed, on the same test sets as the first such one."""
    confirmed = {model: results for model, results in tables.items() if results and results.confirmed}
    first_axes = next((results.axes[:2] for results in confirmed.values()), None)
    comparable = {model: results for model, results in confirmed.items() if results.axes[:2] == first_axes}
    return Findings(loading.of_models(folder, comparable), {model: comparable.get(model) for model in tables})


def findings_of(folder: Path) -> Findings:
    """The findings of any kind of folder: a study's, one of imports, or one of several models' studies."""
    model_folders = members.load(folder)
    if not model_folders:
        return Findings(loading.results_of(folder))
    tables = {
        model: loading.results_of(model_folder) if Paths(model_folder).manifest.exists() else None
        for model, model_folder in model_folders.items()
    }
    return _of_models(folder, tables)
