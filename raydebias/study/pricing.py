"""A dry run's estimate: from the real data and a timed trial where they can be had, and otherwise by assumption."""

from dataclasses import replace
from pathlib import Path

from raydebias.data.pairs import Pairs
from raydebias.data.spec import parts_of
from raydebias.data.splits import sample
from raydebias.data.task import Catalogue, Task
from raydebias.errors import RaydebiasError
from raydebias.execution import probes
from raydebias.execution.machine import Machine
from raydebias.models.checkpoint import NotFetched
from raydebias.models.config import MAX_LENGTH
from raydebias.models.loading import length_to_cover
from raydebias.models.size import TooLarge, model_size
from raydebias.plan.estimate import Estimate, Speed, assumed_speed, estimate
from raydebias.plan.outline import Outline
from raydebias.plan.sizes import ASSUMED_ROWS, ASSUMED_TOKENS, StudySizes, pair_length
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.gathering import StudyData, gather_data
from raydebias.train.inputs import Inputs, prepare_inputs
from raydebias.train.rows import Sizes
from raydebias.train.starting import get_ready

_TIMED_STEPS = 100  # at most


def inputs_for(spec: StudySpec, task: Task, rows: Pairs) -> Inputs:
    ready = get_ready(spec.model, spec.train, task.labels, task.train, [], None, Space(spec).reachable())
    return prepare_inputs(ready.start, ready.tokenizer, task.labels, rows, rows.take([0]), [])


def require_few_steps(spec: StudySpec, data: StudyData) -> None:
    for setting in data.settings:
        rows = Sizes(len(data.task.train)).count(setting.rows)
        setting.training(spec.train).require_few_steps(rows)


def _timed_speed(spec: StudySpec, task: Task, machine: Machine) -> tuple[Speed | None, list[str]]:
    """With why there is none. A model that the study would refuse anywhere is refused."""
    config = replace(spec.train, top_layers=None, batch_size=-(-spec.train.batch_size // (spec.resources.workers or 1)))
    rows = sample(task.train, _TIMED_STEPS * config.batch_size)
    try:
        inputs = inputs_for(spec, task, rows)
    except (NotFetched, TooLarge) as error:
        return None, [f"The timed trial did not run. {error}"]
    if not machine.has_room_now(spec.resources):
        return None, []
    try:
        timing = machine.ask(spec.resources, probes.time_training, inputs, config, spec.resources)
    except RaydebiasError as error:
        return None, [f"The timed trial did not run. {error}"]
    length = pair_length(rows)
    return Speed(timing.training / length, timing.scoring / length, f"from a timed trial on {timing.device}"), []


def _data_not_at_hand(spec: StudySpec, data_dir: Path | None) -> RaydebiasError | None:
    """Why a set cannot be had here. The machine that runs the study may have it."""
    data = spec.data
    names = (data.train, *data.selection, *data.tests, *Space(spec).mixed_sets())
    for name in dict.fromkeys(parts_of(name, data.sets)[0] for name in names):
        if not (name in data.sets and (path := data.sets[name].path) and Path(path).exists()):
            try:
                Catalogue(data_dir, data.sets).stored(name)
            except RaydebiasError as error:
                return error
    return None


def price_study(
    spec: StudySpec,
    plan: Outline,
    record: Record | None,
    machine: Machine,
    data_dir: Path | None,
    price: float | None,
    storage: Path | None,
) -> tuple[Estimate, list[str]]:
    """With notes on what had to be assumed."""
    longest = None
    model, sizes, speed, notes = (
        model_size(spec.model, Space(spec).most_trained_layers()),
        StudySizes.assumed(spec),
        None,
        [],
    )
    if lacking := _data_not_at_hand(spec, data_dir):
        guess = f"Sets count at their published size, or else {ASSUMED_ROWS:,} rows, and {ASSUMED_TOKENS} tokens a pair"
        notes.append(f"{guess}, since the data was not read. {lacking}")
    else:
        data = gather_data(spec, data_dir, record)
        task, sizes = data.task, StudySizes.of(data.task, data.added)
        require_few_steps(spec, data)
        longest = min(length_to_cover([task.train]), (model and model.positions) or MAX_LENGTH)
        started = replace(spec, model=record.manifest.resumed(spec.model)) if record else spec
        speed, notes = _timed_speed(started, task, machine)
    if model and not speed:
        speed = assumed_speed(spec, sizes, model)
    spec = replace(spec, model=replace(spec.model, max_length=spec.model.max_length or longest))
    return estimate(spec, plan, record, sizes, model, speed, price, storage), notes
