"""What a command is about to do, for --dry-run and for the head of a study's output."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.plan.jobs import ablation_runs, confirmations, confirmed_settings, incomplete, lacking
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Stage, Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.train.setting import Setting

_MOST_NAMED = 40


@dataclass(frozen=True)
class Missing:
    """What a study with runs still lacks."""

    search_runs: int
    confirm_runs: int  # of the configurations chosen so far
    ablation_runs: int
    sets: list[str]
    score_from_weights: list[str]
    train_again: list[str]


@dataclass(frozen=True)
class StudyPlan:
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
    kept_weights: int  # runs, at most
    weights_bytes: int | None  # of them all
    missing: Missing | None

    def in_words(self) -> list[str]:
        rows = f"up to {self.train_rows:,} rows" if self.train_rows else "all"
        confirm = f"{self.seeds} fresh seeds each, on {', '.join(self.test_sets)}" if self.seeds else "skipped"
        size = f"{self.weights_bytes / 1e6:,.0f} MB" if self.weights_bytes else "of a size not yet known"
        weights = f"up to {self.kept_weights} models, {size}, to score new sets and export; see --keep-weights"
        return [
            f"Study {self.name}, profile {self.profile}, in {self.out}",
            *(_missing_in_words(self.missing) if self.missing else []),
            f"  Model:   {self.model}, on {rows} of {self.train}",
            f"  Search:  {self.search_runs} runs, scored on {', '.join(self.selection_sets)}",
            f"  Confirm: {confirm}",
            *([f"  Ablate:  {', '.join(self.ablate)}, each varied alone"] if self.ablate else []),
            f"  Weights: {weights if self.kept_weights else 'none are kept'}",
            f"  Compute: {self.trials_at_once} trial(s) at once, {self.workers} worker(s) each",
        ]


def named(names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return "; ".join([*names[:_MOST_NAMED], *more])


def _missing_in_words(missing: Missing) -> list[str]:
    sets, scored, again = ", ".join(missing.sets), missing.score_from_weights, missing.train_again
    lines = {
        f"{missing.search_runs} search run(s), and the confirmation of any that they put forward": missing.search_runs,
        f"{missing.confirm_runs} confirmation run(s)": missing.confirm_runs,
        f"{missing.ablation_runs} ablation run(s)": missing.ablation_runs,
        f"{sets} for {len(scored)} run(s), from kept weights and with no training": scored,
        f"{sets} for {len(again)} run(s) without kept weights, which are trained again: {named(again)}": again,
    }
    return [f"  Missing: {line}" for line, applies in lines.items() if applies] or ["  Missing: nothing"]


def search_runs(spec: StudySpec, record: Record | None) -> int:
    """The most that the search will hold. An arm with nothing left to vary can make it fewer."""
    runs = record.searched() if record else []
    trials = {run.setting for run in runs if run.is_trial}
    grid = {run.setting for run in runs if run.origin == Origin.GRID} | set(Space(spec).grid)
    return len(grid - trials) + max(len(trials), 1 + spec.search.trials)


def most_confirmed(spec: StudySpec) -> int:
    """Configurations: the grid, both baselines, both picks, each arm's best and the frontier's, with companions."""
    space, search, confirm = Space(spec), spec.search, spec.confirm
    drawn = min(search.trials, 3 + len(space.arms) * confirm.each_method + confirm.pareto)
    longer = [setting for setting in space.reachable() if setting.from_baseline or setting.added_pairs]
    has_added_rows = any(setting.added_pairs for setting in longer)
    drawn += bool(search.trials and has_added_rows and not space.adding)  # the best loss on the best added rows
    mixed = (drawn + len(search.interpolate)) * bool(search.interpolate and longer)
    twins = len({setting.without_loss for setting in space.grid if setting.method != "none"} - {Setting(), *space.grid})
    twins += (drawn + mixed) * bool(longer or space.recipe_ranges)
    return 1 + len(space.grid) + drawn + mixed + (twins + has_added_rows) * confirm.controls


def _missing(spec: StudySpec, record: Record, retry_failed: bool) -> Missing:
    record = copy.copy(record)
    record.manifest = replace(record.manifest, grid_configs=tuple(setting.name for setting in Space(spec).grid))
    runs = incomplete(spec, record, record.where()) + (record.where(status=Status.FAILED) if retry_failed else [])
    redone = [run.stage for run in runs if run.status != Status.COMPLETE]
    complete = [run for run in runs if run.status == Status.COMPLETE]
    return Missing(
        search_runs(spec, record) - len(record.searched()) + redone.count(Stage.SEARCH),
        len(confirmations(spec, record)) + redone.count(Stage.CONFIRM),
        len(ablation_runs(spec, record)) + redone.count(Stage.ABLATE),
        list(dict.fromkeys(name for run in complete for name in lacking(spec, record, run))),
        [f"{run.config}, seed {run.seed}" for run in complete if record.weights(run)],
        [f"{run.config}, seed {run.seed}" for run in complete if not record.weights(run)],
    )


def plan_study(
    spec: StudySpec, profile: str, folder: Path, record: Record | None, slots: int, model_bytes: int | None, retry: bool
) -> StudyPlan:
    space, missing = Space(spec), _missing(spec, record, retry) if record else None
    configs = most_confirmed(spec)
    if record and missing:
        chosen = len({*confirmed_settings(spec, record), *space.grid})
        configs = min(max(chosen, configs), chosen + missing.search_runs)
    kept = configs * sum(map(spec.keeps_weights, spec.fresh_seeds))
    kept += spec.confirm.keep_weights == "all" and any(setting.from_baseline for setting in space.reachable())
    first = [*space.grid, *map(space.default, space.methods[: spec.search.trials])]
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
        first_configs=["baseline", *dict.fromkeys(setting.name for setting in first)],
        seeds=len(spec.fresh_seeds),
        ablate=list(spec.search.ablate),
        workers=spec.resources.workers or 1,
        trials_at_once=slots,
        kept_weights=kept,
        weights_bytes=model_bytes and kept * model_bytes,
        missing=missing,
    )
