"""The work that a record lacks. Starting, resuming, mending and growing a study all ask this. It writes nothing."""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from raydebias.analysis import selection
from raydebias.analysis.controls import companions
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
    rivals: tuple[Run, ...] | None = None  # in a race
    halvings: int = 0  # of its pieces of a batch, after running out of memory

    @property
    def id(self) -> str:
        return self.run.run_id if self.run else self.step.key

    def texts(self, layers: LayerPlan) -> list[str]:
        return layers.texts_for(self.step, bool(self.run), bool(self.run and self.run.stage == Stage.CONFIRM))


def sets_of(spec: StudySpec, stage: Stage) -> tuple[str, ...]:
    if stage != Stage.CONFIRM:
        return spec.data.selection
    return *spec.data.selection, *spec.data.tests, *([PROBE] if spec.probe else [])


def lacking(spec: StudySpec, record: Record, run: Run) -> list[str]:
    """The sets that a run has still to score."""
    if run.status in (Status.FAILED, Status.STOPPED):
        return []
    stored = record.stored_logits(run).keys() - run.scored_by_other_weights
    return [name for name in sets_of(spec, run.stage) if name not in stored]


def incomplete(spec: StudySpec, record: Record, among: Iterable[Run]) -> list[Run]:
    """The runs that lack a set, but for unfinished ones of seeds that are no longer asked for."""
    wanted = [spec.search.seed, *spec.fresh_seeds, *spec.ablation_seeds]
    return [run for run in among if (run.finished or run.seed in wanted) and lacking(spec, record, run)]


def earlier_settings(settings: Iterable[Setting]) -> list[Setting]:
    """Those whose runs, of the same seed, these settings start from."""
    needs = (need for setting in settings for need in step_of(setting, 0).needs)
    return [step.setting for step in in_order(needs) if isinstance(step, ModelStep)]


def confirmed_settings(spec: StudySpec, record: Record) -> list[Setting]:
    """Those that others need come first."""
    searched = record.by_config(Stage.SEARCH)
    chosen = [searched[config][0].setting for config in selection.to_confirm(record)]
    chosen += [run.setting for run in record.where(stage=Stage.CONFIRM)]
    chosen += [companion.setting for companion in companions(record, spec.confirm.controls)]
    with_earlier = dict.fromkeys(own for setting in chosen for own in (*earlier_settings([setting]), setting))
    return sorted(with_earlier, key=lambda setting: len(earlier_settings([setting])))


def confirmations(spec: StudySpec, record: Record) -> list[tuple[Setting, int]]:
    """Those not yet begun. Seed by seed, so that an interrupted study has the same seeds for most configurations.

    A first stage goes a seed ahead, so that no worker waits for it.
    """
    begun = {(run.setting, run.seed) for run in record.where(stage=Stage.CONFIRM)}
    chosen = confirmed_settings(spec, record)
    first = {setting for setting in earlier_settings(chosen) if not setting.from_baseline}
    due = [(setting, seed) for seed in spec.fresh_seeds for setting in chosen if (setting, seed) not in begun]
    due = [(setting, seed) for setting, seed in due if not setting.untouched or seed == spec.fresh_seeds[0]]
    return sorted(due, key=lambda run: (run[1] - 1, 0) if run[0] in first else (run[1], 1))


def interpolations(record: Record) -> list[Setting]:
    """Those not yet begun."""
    begun, shares = {run.setting for run in record.where(stage=Stage.SEARCH)}, record.spec.search.interpolate
    mixed = (replace(run.setting, interpolate=share) for run in selection.to_interpolate(record) for share in shares)
    return [setting for setting in dict.fromkeys(mixed) if setting not in begun]


def deeper_tries(record: Record) -> list[Setting]:
    """The best of the search's trials, with more layers. Those not yet begun."""
    space, begun = Space(record.spec), {run.setting for run in record.where(stage=Stage.SEARCH)}
    deeper = dict.fromkeys(space.deepened(run.setting) for run in selection.to_deepen(record))
    return [setting for setting in deeper if setting not in begun]


def combinations(record: Record) -> list[Setting]:
    """Where a search tries the losses alone and the grid lists added rows: the best of each together, if not begun.

    It trains as the added rows' own run did, which is therefore its twin.
    """
    space = Space(record.spec)
    if space.adding or not space.search.trials or not (best := selection.to_combine(record)):
        return []
    loss, rows = (run.setting for run in best)
    both = space.setting(rows.with_loss_of(loss).as_given())
    return [] if record.where(stage=Stage.SEARCH, setting=both) else [both]


def front_runners_twin(record: Record) -> list[Setting]:
    """If it is not yet begun. The search needs its selection scores, to tell whether the loss adds anything."""
    leader = selection.search_of(record).front_runner
    if not (leader and record.spec.confirm.controls):
        return []
    twin = twin_of(record, record.by_config(Stage.SEARCH)[leader.name][0])
    return [twin] if twin and not record.where(stage=Stage.SEARCH, setting=twin) else []


# What the search tries after its trials, in order. Each looks at the results of those before it.
FOLLOW_UPS = {
    Origin.COMBINED: combinations,
    Origin.DEEPER: deeper_tries,
    Origin.INTERPOLATED: interpolations,
    Origin.TWIN: front_runners_twin,
}


def ablation_runs(spec: StudySpec, record: Record) -> list[tuple[Setting, int]]:
    """Those not yet begun, seed by seed."""
    if not spec.search.ablate:
        return []
    ablations, search = Ablations(Space(spec)), selection.search_of(record)
    trials = {run.config: run.setting for run in record.searched() if run.status == Status.COMPLETE}
    settings: list[Setting] = []
    for method, name in ablations.wanted():
        using = [
            config
            for config, setting in trials.items()
            if method in (None, setting.method) and name in ablations.parameters_of(setting)
        ]
        if best := search.preferred(using):
            settings += ablations.around(trials[best], name)
    begun = {(run.setting, run.seed) for run in record.where(stage=Stage.ABLATE)}
    due = ((setting, seed) for seed in spec.ablation_seeds for setting in dict.fromkeys(settings))
    return [run for run in due if run not in begun]


def ablation_jobs(record: Record) -> Iterator[Job]:
    left_over = incomplete(record.spec, record, record.where(stage=Stage.ABLATE))
    new = (_new_run(record, setting, seed, Origin.ABLATION) for setting, seed in ablation_runs(record.spec, record))
    return (_job(record, run, is_needed=False) for run in itertools.chain(left_over, new))


def search_jobs(record: Record, settings: Iterable[tuple[Setting, Origin]]) -> Iterator[Job]:
    """The caller notes each job's run in the record before it asks for the next."""
    spec, space = record.spec, Space(record.spec)
    needed, listed = set(earlier_settings(space.reachable())), set(space.grid)
    restarted = [run.reset() for run in record.where(status=Status.STOPPED) if run.setting in listed]
    left_over = incomplete(spec, record, record.where(stage=Stage.SEARCH))
    new = (_new_run(record, setting, spec.search.seed, origin) for setting, origin in settings)
    for run in itertools.chain(restarted, left_over, new):
        may_be_mixed = bool(spec.search.interpolate) and selection.can_interpolate(record, run.setting)
        job = _job(record, run, run.setting in needed or may_be_mixed)
        if spec.search.racing and run.is_trial and run.status != Status.COMPLETE:
            always_finishes = run.origin != Origin.SAMPLED or run.setting in listed
            job = replace(job, rivals=() if always_finishes else tuple(record.where(arm=run.arm, is_trial=True)))
        yield job


def confirm_jobs(record: Record) -> Iterator[Job]:
    spec = record.spec
    needed = set(earlier_settings(confirmed_settings(spec, record)))
    left_over = incomplete(spec, record, record.where(stage=Stage.CONFIRM))
    new = (_new_run(record, setting, seed, Origin.CONFIRM) for setting, seed in confirmations(spec, record))
    return (_job(record, run, run.setting in needed) for run in itertools.chain(left_over, new))


def remaining_work(spec: StudySpec, record: Record, run: Run) -> tuple[ModelStep, tuple[str, ...]]:
    """The step that gives a run's model, and the sets to score. Training again may give another model: it has all."""
    step = step_of(run.setting, run.seed)
    if run.setting.untouched:
        return step, tuple(lacking(spec, record, run))
    if record.weights(run):
        return Restored(run.setting, run.seed, step), tuple(lacking(spec, record, run))
    return step, sets_of(spec, run.stage)


def _job(record: Record, run: Run, is_needed: bool) -> Job:
    spec = record.spec
    step, sets = remaining_work(spec, record, run)
    if isinstance(step, Restored):
        return Job(step, run, sets, is_shared=False)
    if run.setting.untouched:
        return Job(step, run, sets, is_shared=False)
    # Trials that are added later start from the search's first stage too.
    is_first_stage = is_needed and run.origin == Origin.BASELINE and spec.confirm.keep_weights == "all"
    return Job(step, run, sets, spec.keeps_weights(run.seed) or is_first_stage, is_needed)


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
    names = {run.setting: run.config for run in record.where()}
    numbered = (f"{setting.name} ({number})" for number in itertools.count(2))
    free = (name for name in itertools.chain([setting.name], numbered) if name not in names.values())
    return names.get(setting) or next(free)
