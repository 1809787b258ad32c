"""The work that a record lacks. Starting, resuming, mending and growing a study are all this one question."""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from raydebias.analysis import selection
from raydebias.analysis.companions import companions
from raydebias.plan.identity import run_id
from raydebias.record.folder import Record
from raydebias.record.ledger import Ledger
from raydebias.record.values import PROBE, Run
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.train.config import Setting
from raydebias.train.recipe import TUNABLE


@dataclass(frozen=True)
class Job:
    run_id: str
    setting: Setting
    seed: int
    sets: tuple[str, ...]
    from_weights: bool  # they were kept, so it only scores
    keep_weights: bool
    needs: dict[str, str] = field(default_factory=dict)  # the runs whose weights it waits for: configuration -> id
    shares_weights: bool = False  # others need them
    rivals: list[list[list[float]]] | None = None  # in a race: the rungs of its arm's earlier trials
    halvings: int = 0  # of its pieces of a batch, after running out of memory


def sets_of(spec: StudySpec, stage: str) -> tuple[str, ...]:
    return spec.data.selection + ((*spec.data.tests, *[PROBE] * spec.probe) if stage == "confirm" else ())


def lacking(spec: StudySpec, record: Record, run: Run) -> list[str]:
    """The sets that a run has still to score."""
    stored = record.stored_logits(run).keys() - run.scored_by_other_weights
    return [name for name in sets_of(spec, run.stage) if name not in stored and run.status not in ("failed", "stopped")]


def confirmed_settings(spec: StudySpec, record: Record) -> list[Setting]:
    """Those that others need come first."""
    runs = {run.config: run for run in record.where()}
    chosen = [*selection.to_confirm(record), *(run.config for run in record.where(stage="confirm"))]
    values = [runs[config].setting for config in dict.fromkeys(chosen)]
    settings = map(Setting.of, values + [each.setting for each in companions(record, spec.confirm.controls)])
    by_name = {each.name: each for setting in settings for each in (*setting.earlier, setting)}
    return sorted(by_name.values(), key=lambda setting: len(setting.earlier))


def confirmations(spec: StudySpec, record: Record) -> list[tuple[Setting, int]]:
    """Those not yet begun. Seed by seed, so that an interrupted study has the same seeds for most configurations.

    A first stage goes a seed ahead, so that no worker waits for it.
    """
    begun, chosen = {(run.config, run.seed) for run in record.where(stage="confirm")}, confirmed_settings(spec, record)
    first = {each.name for setting in chosen for each in setting.earlier if not each.earlier}
    due = [(setting, seed) for seed in spec.fresh_seeds for setting in chosen if (setting.name, seed) not in begun]
    return sorted(due, key=lambda run: (run[1] - (run[0].name in first), run[0].name not in first))


def interpolations(record: Record) -> list[Setting]:
    """Those not yet begun."""
    begun = {run.config for run in record.where(stage="search")}
    ends = [Setting.of(run.setting) for run in selection.to_interpolate(record)]
    mixed = (replace(end, interpolate=share) for end in ends for share in dict.fromkeys(record.spec.search.interpolate))
    return [setting for setting in mixed if setting.name not in begun]


def search_jobs(ledger: Ledger, settings: Iterable[tuple[Setting, str]]) -> Iterator[Job]:
    record, space = ledger.record, Space(ledger.record.spec)
    needed = {each.name for setting in space.reachable() for each in setting.earlier}
    listed = record.manifest.grid_configs

    def job(run: Run) -> Job:
        plain = _job(record, run, run.config in needed or (run.is_second_stage and bool(space.search.interpolate)))
        if not (space.search.racing and run.is_trial and run.status != "complete"):
            return plain
        # An arm's first run and the grid's always finish.
        rivals = [each.rungs for each in record.where(arm=run.arm, is_trial=True)]
        return replace(plain, rivals=rivals * (run.origin == "sampled" and run.config not in listed))

    for run in record.where(status="stopped"):
        if run.config in listed:
            ledger.run_again(run)
    yield from map(job, _left_over(record, "search"))
    for setting, origin in settings:
        yield job(_begin(ledger, setting, space.search.seed, origin))


def confirm_jobs(ledger: Ledger) -> Iterator[Job]:
    record = ledger.record
    needed = {each.name for setting in confirmed_settings(record.spec, record) for each in setting.earlier}
    begun = (_begin(ledger, setting, seed, "confirm") for setting, seed in confirmations(record.spec, record))
    return (_job(record, run, run.config in needed) for run in itertools.chain(_left_over(record, "confirm"), begun))


def owed(spec: StudySpec, record: Record, among: list[Run]) -> list[Run]:
    """The runs that lack a set, but for unfinished ones of seeds that are no longer asked for."""
    wanted = [spec.search.seed, *spec.fresh_seeds]
    return [run for run in among if (run.finished or run.seed in wanted) and lacking(spec, record, run)]


def _left_over(record: Record, stage: str) -> list[Run]:
    return owed(record.spec, record, record.where(stage=stage))


def _job(record: Record, run: Run, shared: bool) -> Job:
    spec, kept, setting = record.spec, bool(record.weights(run)), Setting.of(run.setting)
    sets = lacking(spec, record, run) if kept else sets_of(spec, run.stage)  # training again may give another model
    earlier = [each for first in setting.earlier if not kept for each in record.where(config=first.name, seed=run.seed)]
    # Trials that are added later start from the search's first stage too.
    first_stage = shared and run.origin == "baseline" and spec.confirm.keep_weights == "all"
    keep, needs = spec.keeps_weights(run.seed) or first_stage, {each.config: each.run_id for each in earlier}
    return Job(run.run_id, setting, run.seed, tuple(sets), kept, keep and not kept, needs, shared and not kept)


def _begin(ledger: Ledger, setting: Setting, seed: int, origin: str) -> Run:
    record = ledger.record
    training = setting.training(record.spec.train)
    run = Run(
        run_id=run_id(record.manifest, setting, seed),
        number=1 + max((run.number for run in record.runs.values()), default=-1),
        stage="confirm" if origin == "confirm" else "search",
        origin=origin,
        config=setting.name,
        setting=setting.values(),
        recipe={name: getattr(training, name) for name in TUNABLE},
        seed=seed,
        started=time.time(),
    )
    return ledger.save(run)
