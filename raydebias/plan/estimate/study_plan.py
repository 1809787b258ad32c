"""What a command is about to do, for --dry-run and for the head of a study's output."""

import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.plan.estimate.confirmation import AT_MOST, confirmed_counts
from raydebias.plan.jobs import ablation_runs, confirmations, confirmed_settings, incomplete, lacking
from raydebias.plurals import counted
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Stage, Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space

_MOST_RUNS_NAMED = 40


@dataclass(frozen=True)
class MissingWork:
    """What a study that has runs still lacks."""

    search_runs: int
    confirm_runs: int  # of the configurations chosen so far
    ablation_runs: int
    sets: list[str]  # that complete runs have not scored
    score_from_weights: list[str]  # the runs that lack those sets and have kept their weights
    train_again: list[str]  # the runs that lack those sets and have not

    def in_words(self) -> list[str]:
        sets = ", ".join(self.sets)
        lines = []
        if self.search_runs:
            lines.append(f"{counted(self.search_runs, 'search run')}, and the confirmation of any new best")
        if self.confirm_runs:
            lines.append(counted(self.confirm_runs, "confirmation run"))
        if self.ablation_runs:
            lines.append(counted(self.ablation_runs, "ablation run"))
        if self.score_from_weights:
            runs = counted(len(self.score_from_weights), "run")
            lines.append(f"{sets} for {runs}, from kept weights and with no training")
        if self.train_again:
            runs = counted(len(self.train_again), "run")
            lines.append(
                f"{sets} for {runs} without kept weights, which must be trained again: {_listed(self.train_again)}"
            )
        return [f"  Missing: {line}" for line in lines or ["nothing"]]


@dataclass(frozen=True)
class StudyPlan:
    """The runs that a study will have. Its fields are keys in the JSON of --dry-run."""

    name: str
    profile: str
    out: str
    model: str
    train: str
    train_rows: int | None
    selection_sets: list[str]
    test_sets: list[str]
    search_runs: int
    first_configs: list[str]
    seeds: int
    ablate: list[str]
    workers: int
    trials_at_once: int
    kept_weights: int  # the most runs whose weights are kept
    weights_bytes: int | None  # of all those runs
    missing: MissingWork | None

    def in_words(self) -> list[str]:
        rows = f"up to {self.train_rows:,} rows" if self.train_rows else "all"
        confirm = f"{self.seeds} fresh seeds each, on {', '.join(self.test_sets)}" if self.seeds else "skipped"
        size = f"{self.weights_bytes / 1e6:,.0f} MB" if self.weights_bytes else "of a size not yet known"
        weights = f"up to {self.kept_weights} models, {size}, to score new sets and export; see --keep-weights"
        return [
            f"Study {self.name}, profile {self.profile}, in {self.out}",
            *(self.missing.in_words() if self.missing else []),
            f"  Model:   {self.model}, on {rows} of {self.train}",
            f"  Search:  {self.search_runs} runs, scored on {', '.join(self.selection_sets)}",
            f"  Confirm: {confirm}",
            *([f"  Ablate:  {', '.join(self.ablate)}, each varied alone"] if self.ablate else []),
            f"  Weights: {weights if self.kept_weights else 'none are kept'}",
            f"  Compute: {counted(self.trials_at_once, 'trial')} at once, {counted(self.workers, 'worker')} each",
        ]


def plan_study(
    spec: StudySpec, profile: str, folder: Path, record: Record | None, slots: int, model_bytes: int | None, retry: bool
) -> StudyPlan:
    """`slots` is the number of trials that run at once, and `retry` says whether failed runs are tried again."""
    space = Space(spec)
    missing = _missing_work(spec, record, retry) if record else None
    kept_weights = _most_kept_weights(spec, record, missing)
    first_settings = [*space.grid, *map(space.default, space.methods[: spec.search.trials])]
    return StudyPlan(
        name=spec.name,
        profile=profile,
        out=str(folder),
        model=spec.model.name,
        train=spec.data.train,
        train_rows=spec.data.train_rows,
        selection_sets=list(spec.data.selection),
        test_sets=list(spec.data.tests),
        search_runs=search_runs(spec, record),
        first_configs=["baseline", *dict.fromkeys(setting.name for setting in first_settings)],
        seeds=len(spec.fresh_seeds),
        ablate=list(spec.search.ablate),
        workers=spec.resources.workers or 1,
        trials_at_once=slots,
        kept_weights=kept_weights,
        weights_bytes=model_bytes and kept_weights * model_bytes,
        missing=missing,
    )


def search_runs(spec: StudySpec, record: Record | None) -> int:
    """Returns the most runs that the search will hold. An arm with nothing left to vary can make them fewer."""
    runs = record.searched() if record else []
    trials = {run.setting for run in runs if run.is_trial}
    grid = {run.setting for run in runs if run.origin == Origin.GRID} | set(Space(spec).grid)
    return len(grid - trials) + max(len(trials), 1 + spec.search.trials)


def _most_kept_weights(spec: StudySpec, record: Record | None, missing: MissingWork | None) -> int:
    space = Space(spec)
    configs = math.ceil(confirmed_counts(spec, AT_MOST).total)
    if record and missing:
        chosen = len({*confirmed_settings(spec, record), *space.grid})
        configs = min(max(chosen, configs), chosen + missing.search_runs)
    seeds_kept = sum(map(spec.keeps_weights, spec.fresh_seeds))
    has_second_stages = any(setting.from_baseline for setting in space.reachable)
    first_stages_kept = 1 if has_second_stages and spec.confirm.keep_weights == "all" else 0
    return configs * seeds_kept + first_stages_kept


def _missing_work(spec: StudySpec, record: Record, retry_failed: bool) -> MissingWork:
    # A new grid entry that the search has already run is to be confirmed, so the copy gets the new grid.
    record = copy.copy(record)
    record.manifest = replace(record.manifest, grid_configs=tuple(setting.name for setting in Space(spec).grid))
    runs = incomplete(spec, record, record.where())
    if retry_failed:
        runs += record.where(status=Status.FAILED)
    unfinished_stages = [run.stage for run in runs if run.status != Status.COMPLETE]
    lacking_sets = [run for run in runs if run.status == Status.COMPLETE]
    return MissingWork(
        search_runs=search_runs(spec, record) - len(record.searched()) + unfinished_stages.count(Stage.SEARCH),
        confirm_runs=len(confirmations(spec, record)) + unfinished_stages.count(Stage.CONFIRM),
        ablation_runs=len(ablation_runs(spec, record)) + unfinished_stages.count(Stage.ABLATE),
        sets=list(dict.fromkeys(name for run in lacking_sets for name in lacking(spec, record, run))),
        score_from_weights=[f"{run.config}, seed {run.seed}" for run in lacking_sets if record.weights(run)],
        train_again=[f"{run.config}, seed {run.seed}" for run in lacking_sets if not record.weights(run)],
    )


def _listed(names: list[str]) -> str:
    shown = names[:_MOST_RUNS_NAMED]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown)} more")
    return "; ".join(shown)
