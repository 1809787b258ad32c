"""The work that a record lacks. Starting, resuming, mending and growing a study all ask this. It writes nothing."""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from raydebias.analysis import selection
from raydebias.analysis.controls import twins_and_control
from raydebias.analysis.twins import twin_of
from raydebias.plan.identity import run_id
from raydebias.record.folder import Record
from raydebias.record.values import PROBE, Origin, Run, Stage, Status
from raydebias.spec.ablation import Ablations
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.steps.graph import Step, in_order
from raydebias.steps.model_step import ModelStep, Restored
from raydebias.steps.runs import step_of
from raydebias.steps.stored_layers import LayerPlan
from raydebias.train.recipe import TUNABLE
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Job:
    """One step for a worker to make. Where it is a run's, the worker also scores the model."""

    step: Step
    run: Run | None = None
    sets: tuple[str, ...] = ()
    keeps_weights: bool = False  # in the study's folder
    is_shared: bool = True  # its result is stored for other steps
    rivals: tuple[Run, ...] | None = None  # the runs that it races against. None where there is no race
    halvings: int = 0  # how often its pieces of a batch were halved, after running out of memory

    @property
    def id(self) -> str:
        return self.run.run_id if self.run else self.step.key

    def texts(self, layers: LayerPlan) -> list[str]:
        """Returns the names of the groups of texts that the job runs the model on."""
        scores_tests = bool(self.run and self.run.stage == Stage.CONFIRM)
        return layers.texts_for(self.step, bool(self.run), scores_tests)


def sets_of(spec: StudySpec, stage: Stage) -> tuple[str, ...]:
    """Returns the sets that a stage's runs score. Only confirmation sees the tests."""
    if stage != Stage.CONFIRM:
        return spec.data.selection
    return *spec.data.selection, *spec.data.tests, *([PROBE] if spec.probe else [])


def lacking(spec: StudySpec, record: Record, run: Run) -> list[str]:
    """Returns the sets that a run has still to score."""
    if run.status in (Status.FAILED, Status.STOPPED):
        return []
    scored = record.stored_logits(run).keys() - run.scored_by_other_weights
    return [name for name in sets_of(spec, run.stage) if name not in scored]


def incomplete(spec: StudySpec, record: Record, among: Iterable[Run]) -> list[Run]:
    """Returns the runs that lack a set, apart from unfinished ones whose seed is no longer asked for."""
    wanted_seeds = [spec.search.seed, *spec.fresh_seeds, *spec.ablation_seeds]
    return [run for run in among if (run.finished or run.seed in wanted_seeds) and lacking(spec, record, run)]


def earlier_settings(settings: Iterable[Setting]) -> list[Setting]:
    """Returns the settings whose runs, on the same seed, these settings start from."""
    needs = (need for setting in settings for need in step_of(setting, 0).needs)
    return [step.setting for step in in_order(needs) if isinstance(step, ModelStep)]


def confirmed_settings(spec: StudySpec, record: Record) -> list[Setting]:
    """Returns the settings to confirm, with those that others start from first."""
    searched = record.by_config(Stage.SEARCH)
    chosen = [searched[config][0].setting for config in selection.to_confirm(record)]
    chosen += [run.setting for run in record.where(stage=Stage.CONFIRM)]
    if spec.confirm.controls:
        chosen += [yardstick.setting for yardstick in twins_and_control(record)]
    with_earlier = dict.fromkeys(needed for setting in chosen for needed in (*earlier_settings([setting]), setting))
    return sorted(with_earlier, key=lambda setting: len(earlier_settings([setting])))


def confirmations(spec: StudySpec, record: Record) -> list[tuple[Setting, int]]:
    """Returns the setting and seed of each confirmation that has not begun.

    They come seed by seed, so that an interrupted study has the same seeds for most configurations. A first stage goes
    a seed ahead, so that no worker waits for it.
    """
    begun = {(run.setting, run.seed) for run in record.where(stage=Stage.CONFIRM)}
    chosen = confirmed_settings(spec, record)
    first_stages = {setting for setting in earlier_settings(chosen) if not setting.from_baseline}

    def is_due(setting: Setting, seed: int) -> bool:
        repeats_untouched = setting.untouched and seed != spec.fresh_seeds[0]  # no seed changes the untouched model
        return (setting, seed) not in begun and not repeats_untouched

    def turn(confirmation: tuple[Setting, int]) -> tuple[int, int]:
        setting, seed = confirmation
        return (seed - 1, 0) if setting in first_stages else (seed, 1)

    due = [(setting, seed) for seed in spec.fresh_seeds for setting in chosen if is_due(setting, seed)]
    return sorted(due, key=turn)


def _not_yet_searched(record: Record, settings: Iterable[Setting]) -> list[Setting]:
    begun = {run.setting for run in record.where(stage=Stage.SEARCH)}
    return [setting for setting in dict.fromkeys(settings) if setting not in begun]


def interpolations(record: Record) -> list[Setting]:
    """Returns the blends of the frontier's runs that have not begun."""
    shares = record.spec.search.interpolate
    blends = (replace(run.setting, interpolate=share) for run in selection.to_interpolate(record) for share in shares)
    return _not_yet_searched(record, blends)


def deeper_tries(record: Record) -> list[Setting]:
    """Returns the search's best trials with more layers, where they have not begun."""
    space = Space(record.spec)
    return _not_yet_searched(record, (space.deepened(run.setting) for run in selection.to_deepen(record)))


def combinations(record: Record) -> list[Setting]:
    """Returns the best loss on the best added rows, where the search tries losses alone and the grid lists added rows.

    It trains as the added rows' own run did, which is therefore its twin.
    """
    space = Space(record.spec)
    if space.adding or not space.search.trials:
        return []
    best_runs = selection.to_combine(record)
    if not best_runs:
        return []
    with_loss, with_rows = best_runs
    combined = with_rows.setting.with_loss_of(with_loss.setting)
    # The added rows already weaken the shortcut. A bias model that had not seen them would correct for it twice.
    combined = replace(combined, bias_augmented=bool(combined.bias_model))
    return _not_yet_searched(record, [space.setting(combined.as_given())])


def front_runners_twin(record: Record) -> list[Setting]:
    """Returns the best run's twin, if it has not begun. Its selection scores tell whether the loss adds anything."""
    leader = selection.search_of(record).front_runner
    if not (leader and record.spec.confirm.controls):
        return []
    twin = twin_of(record, record.by_config(Stage.SEARCH)[leader.name][0])
    return _not_yet_searched(record, [twin]) if twin else []


# What the search tries after its trials, in order. Each looks at the results of those before it.
FOLLOW_UPS = {
    Origin.COMBINED: combinations,
    Origin.DEEPER: deeper_tries,
    Origin.INTERPOLATED: interpolations,
    Origin.TWIN: front_runners_twin,
}


def ablation_runs(spec: StudySpec, record: Record) -> list[tuple[Setting, int]]:
    """Returns the setting and seed of each ablation run that has not begun, seed by seed."""
    if not spec.search.ablate:
        return []
    ablations = Ablations(Space(spec))
    search = selection.search_of(record)
    trials = {run.config: run.setting for run in record.searched() if run.status == Status.COMPLETE}
    settings: list[Setting] = []
    for method, parameter in ablations.wanted():
        having_parameter = [
            config
            for config, setting in trials.items()
            if method in (None, setting.method) and parameter in ablations.parameters_of(setting)
        ]
        best = search.preferred(having_parameter)
        if best:
            settings += ablations.around(trials[best], parameter)
    begun = {(run.setting, run.seed) for run in record.where(stage=Stage.ABLATE)}
    wanted = ((setting, seed) for seed in spec.ablation_seeds for setting in dict.fromkeys(settings))
    return [ablation for ablation in wanted if ablation not in begun]


def ablation_jobs(record: Record) -> Iterator[Job]:
    spec = record.spec
    left_over = incomplete(spec, record, record.where(stage=Stage.ABLATE))
    new_runs = (_new_run(record, setting, seed, Origin.ABLATION) for setting, seed in ablation_runs(spec, record))
    return (_job(record, run, is_needed=False) for run in itertools.chain(left_over, new_runs))


def search_jobs(record: Record, settings: Iterable[tuple[Setting, Origin]]) -> Iterator[Job]:
    """Yields the search's jobs. The caller notes each job's run in the record before it asks for the next."""
    spec = record.spec
    space = Space(spec)
    needed = set(earlier_settings(space.reachable))
    in_grid = set(space.grid)
    restarted = [run.reset() for run in record.where(status=Status.STOPPED) if run.setting in in_grid]
    left_over = incomplete(spec, record, record.where(stage=Stage.SEARCH))
    new_runs = (_new_run(record, setting, spec.search.seed, origin) for setting, origin in settings)
    for run in itertools.chain(restarted, left_over, new_runs):
        may_be_blended = bool(spec.search.interpolate) and selection.can_interpolate(record, run.setting)
        job = _job(record, run, is_needed=run.setting in needed or may_be_blended)
        if spec.search.racing and run.is_trial and run.status != Status.COMPLETE:
            always_finishes = run.origin != Origin.SAMPLED or run.setting in in_grid
            job = replace(job, rivals=() if always_finishes else tuple(record.where(arm=run.arm, is_trial=True)))
        yield job


def confirm_jobs(record: Record) -> Iterator[Job]:
    spec = record.spec
    needed = set(earlier_settings(confirmed_settings(spec, record)))
    left_over = incomplete(spec, record, record.where(stage=Stage.CONFIRM))
    new_runs = (_new_run(record, setting, seed, Origin.CONFIRM) for setting, seed in confirmations(spec, record))
    return (_job(record, run, is_needed=run.setting in needed) for run in itertools.chain(left_over, new_runs))


def remaining_work(spec: StudySpec, record: Record, run: Run) -> tuple[ModelStep, tuple[str, ...]]:
    """Returns the step that gives a run's model, and the sets to score.

    A run without kept weights is trained again. That may give another model, so every set is scored again.
    """
    step = step_of(run.setting, run.seed)
    if run.setting.untouched:
        return step, tuple(lacking(spec, record, run))
    if record.weights(run):
        return Restored(run.setting, run.seed, step), tuple(lacking(spec, record, run))
    return step, sets_of(spec, run.stage)


def _job(record: Record, run: Run, is_needed: bool) -> Job:
    """`is_needed` says whether other runs start from this one's weights."""
    spec = record.spec
    step, sets = remaining_work(spec, record, run)
    if isinstance(step, Restored) or run.setting.untouched:
        return Job(step, run, sets, is_shared=False)
    # The search's first stage is kept, since trials that are added later start from it too.
    is_kept_first_stage = is_needed and run.origin == Origin.BASELINE and spec.confirm.keep_weights == "all"
    return Job(step, run, sets, keeps_weights=spec.keeps_weights(run.seed) or is_kept_first_stage, is_shared=is_needed)


def _new_run(record: Record, setting: Setting, seed: int, origin: Origin) -> Run:
    training = setting.training(record.spec.train)
    return Run(
        run_id=run_id(record.manifest, setting, seed),
        number=1 + max((run.number for run in record.runs.values()), default=-1),
        stage={Origin.CONFIRM: Stage.CONFIRM, Origin.ABLATION: Stage.ABLATE}.get(origin, Stage.SEARCH),
        origin=origin,
        config=_name_for(record, setting),
        setting=setting,
        recipe={name: getattr(training, name) for name in TUNABLE},
        seed=seed,
        started=time.time(),
    )


def _name_for(record: Record, setting: Setting) -> str:
    """A name rounds its numbers, so two settings could share one. In a study, each has its own and keeps it."""
    names_by_setting = {run.setting: run.config for run in record.where()}
    if setting in names_by_setting:
        return names_by_setting[setting]
    numbered = (f"{setting.name} ({number})" for number in itertools.count(2))
    return next(name for name in itertools.chain([setting.name], numbered) if name not in names_by_setting.values())
