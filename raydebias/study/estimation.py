"""A study's estimate: from the real data and a timed trial where they can be had, and otherwise by assumption."""

from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.data.catalogue import Catalogue
from raydebias.data.named_sets.splits import sample
from raydebias.data.pairs import Pairs
from raydebias.data.spec import parts_of
from raydebias.data.task import Task
from raydebias.errors import RaydebiasError
from raydebias.execution import worker_checks
from raydebias.execution.this_machine import Machine
from raydebias.models.checkpoints.files import NotFetched
from raydebias.models.memory_needs import ModelSize, TooLarge
from raydebias.plan.estimate.cost import CostEstimate, Speed, assumed_speed, estimate
from raydebias.plan.estimate.study_plan import StudyPlan
from raydebias.plan.sizes import ASSUMED_ROWS, ASSUMED_TOKENS, StudySizes, pair_length
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.study_data import StudyData, gather_data
from raydebias.train.inputs import Inputs, prepare_inputs
from raydebias.train.model_preparation import get_ready
from raydebias.train.rows import Sizes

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
        timing = machine.ask(spec.resources, worker_checks.time_training, inputs, config, spec.resources)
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


def data_if_at_hand(
    spec: StudySpec, data_dir: Path | None, record: Record | None
) -> tuple[StudyData | None, list[str]]:
    """With a note on what is assumed in its place."""
    if lacking := _data_not_at_hand(spec, data_dir):
        guess = f"Sets count at their published size, or else {ASSUMED_ROWS:,} rows, and {ASSUMED_TOKENS} tokens a pair"
        return None, [f"{guess}, since the data was not read. {lacking}"]
    data = gather_data(spec, data_dir, record)
    require_few_steps(spec, data)
    return data, []


@dataclass(frozen=True)
class Pricing:
    spec: StudySpec
    plan: StudyPlan
    record: Record | None
    sizes: StudySizes
    model: ModelSize | None
    machine: Machine
    storage: Path | None  # None is a bucket

    def assumed(self, price: float | None = None) -> CostEstimate:
        return self._at(assumed_speed(self.spec, self.sizes, self.model) if self.model else None, price)

    def timed(self, task: Task, price: float | None = None) -> tuple[CostEstimate, list[str]]:
        """With why it is only assumed, if it is."""
        spec = replace(self.spec, model=self.record.manifest.resumed(self.spec.model)) if self.record else self.spec
        speed, notes = _timed_speed(spec, task, self.machine)
        return self._at(speed, price) if speed else self.assumed(price), notes

    def _at(self, speed: Speed | None, price: float | None) -> CostEstimate:
        study = self.spec, self.plan, self.record, self.sizes, self.model
        return estimate(*study, speed, price, self.storage, self.machine.demand.widest)
