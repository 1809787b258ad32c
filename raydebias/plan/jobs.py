"""The work that a record lacks. Starting, resuming, mending and growing a study are all this one question."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from raydebias.analysis import selection
from raydebias.plan.identity import run_id
from raydebias.record.folder import Record
from raydebias.record.ledger import Ledger
from raydebias.record.values import PROBE, Run
from raydebias.spec.fields import StudySpec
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


def sets_of(spec: StudySpec, stage: str) -> tuple[str, ...]:
    return spec.data.selection + ((*spec.data.tests, *[PROBE] * spec.probe) if stage == "confirm" else ())


def lacking(spec: StudySpec, record: Record, run: Run) -> list[str]:
    """The sets that a run has still to score."""
    stored = record.stored_logits(run)
    return [name for name in sets_of(spec, run.stage) if name not in stored and run.status != "failed"]


def confirmations(spec: StudySpec, record: Record) -> list[tuple[str, int]]:
    """Those not yet begun. Seed by seed, so that an interrupted study has the same seeds for every configuration."""
    begun = dict.fromkeys((run.config, run.seed) for run in record.where(stage="confirm"))
    chosen = dict.fromkeys([*selection.to_confirm(record), *(config for config, _ in begun)])
    return [(config, seed) for seed in spec.fresh_seeds for config in chosen if (config, seed) not in begun]


def search_jobs(ledger: Ledger, settings: Iterable[tuple[Setting, str]]) -> Iterator[Job]:
    yield from _left_over(ledger.record, "search")
    for setting, origin in settings:
        yield _begin(ledger, setting, ledger.record.spec.search.seed, origin)


def confirm_jobs(ledger: Ledger) -> Iterator[Job]:
    record = ledger.record
    yield from _left_over(record, "confirm")
    settings = {run.config: run.setting for run in record.where()}
    for config, seed in confirmations(record.spec, record):
        yield _begin(ledger, Setting.of(settings[config]), seed, "confirm")


def owed(spec: StudySpec, record: Record) -> list[Run]:
    """The runs that lack a set, but for unfinished ones of seeds that are no longer asked for."""
    wanted = [spec.search.seed, *spec.fresh_seeds]
    return [run for run in record.where() if (run.finished or run.seed in wanted) and lacking(spec, record, run)]


def _left_over(record: Record, stage: str) -> Iterator[Job]:
    return (_job(record, run) for run in owed(record.spec, record) if run.stage == stage)


def _job(record: Record, run: Run) -> Job:
    spec, kept = record.spec, bool(record.weights(run))
    # Training again also scores a set that is stored, which shows whether it gave the same model.
    sets = dict.fromkeys([*[spec.data.in_domain.select] * (not kept), *lacking(spec, record, run)])
    return Job(run.run_id, Setting.of(run.setting), run.seed, tuple(sets), kept, spec.keeps_weights(run.seed) > kept)


def _begin(ledger: Ledger, setting: Setting, seed: int, origin: str) -> Job:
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
    return _job(record, ledger.save(run))
