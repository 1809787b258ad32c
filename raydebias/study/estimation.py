"""Estimates a study's time and disk: from its data and a timed trial where those can be had, or else by assumption."""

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
from raydebias.io.storage import Store
from raydebias.models.checkpoints.files import NotFetched
from raydebias.models.memory_needs import ModelSize, TooLarge, model_size
from raydebias.plan.estimate.cost import CostEstimate, Speed, assumed_speed, estimate
from raydebias.plan.estimate.study_plan import StudyPlan, plan_study
from raydebias.plan.sizes import ASSUMED_ROWS, ASSUMED_TOKENS, StudySizes, pair_length
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.allocation import allocate
from raydebias.study.prepared_study import require_unseen_test_rows
from raydebias.study.request import Request
from raydebias.study.resolution import Resolution
from raydebias.study.study_data import StudyData, gather_data
from raydebias.train.inputs import Inputs, prepare_inputs
from raydebias.train.model_preparation import prepare_model

_MOST_TIMED_STEPS = 100
_LONG_STUDY_HOURS = 1


@dataclass(frozen=True)
class Estimator:
    spec: StudySpec  # Its resources are fitted to the machine.
    plan: StudyPlan
    earlier: Record | None
    sizes: StudySizes
    model: ModelSize | None
    machine: Machine
    storage_folder: Path | None  # None stands for a bucket.

    def assumed(self, price: float | None = None) -> CostEstimate:
        """The estimate at a speed that is usual for a model of this size."""
        speed = assumed_speed(self.spec, self.sizes, self.model) if self.model else None
        return self._at_speed(speed, price)

    def timed(self, task: Task, price: float | None = None) -> tuple[CostEstimate, list[str]]:
        """The estimate from a short timed trial. If that cannot run, the speed is assumed, and a note says why."""
        speed, notes = self._measure_speed(task)
        return (self._at_speed(speed, price) if speed else self.assumed(price)), notes

    def announcement(self, task: Task) -> list[str]:
        """The lines that a study prints before it trains. A long study also gives its time and disk."""
        lines = list(self.plan.in_words())
        most_workers = self.machine.demand.widest
        if most_workers > 1:
            lines.append(f"           A trial takes up to {most_workers} workers where cards would otherwise be idle")
        expected = self.assumed()
        if (expected.hours or 0) > _LONG_STUDY_HOURS:
            if not self.spec.train.top_layers:  # A timed trial trains the whole model, which might not fit.
                expected, _ = self.timed(task)
            lines += expected.in_words("Disk", "Time")
        return lines

    def _at_speed(self, speed: Speed | None, price: float | None) -> CostEstimate:
        most_workers = self.machine.demand.widest
        return estimate(
            self.spec, self.plan, self.earlier, self.sizes, self.model, speed, price, self.storage_folder, most_workers
        )

    def _measure_speed(self, task: Task) -> tuple[Speed | None, list[str]]:
        """Times one worker's share of some batches. A model that the study would refuse anywhere is refused here."""
        spec = self.spec
        worker_batch_size = -(-spec.train.batch_size // (spec.resources.workers or 1))
        recipe = replace(spec.train, top_layers=None, batch_size=worker_batch_size)
        rows = sample(task.train, _MOST_TIMED_STEPS * worker_batch_size)
        try:
            inputs = inputs_for_test_trial(spec, task, rows, self.earlier)
        except (NotFetched, TooLarge) as error:
            return None, [f"The timed trial did not run. {error}"]
        if not self.machine.has_room_now(spec.resources):
            return None, []
        try:
            timing = self.machine.ask(spec.resources, worker_checks.time_training, inputs, recipe, spec.resources)
        except RaydebiasError as error:
            return None, [f"The timed trial did not run. {error}"]
        tokens = pair_length(rows)
        return Speed(timing.training / tokens, timing.scoring / tokens, f"from a timed trial on {timing.device}"), []


def estimator_for(
    request: Request, resolved: Resolution, data: StudyData | None, allocates: bool, may_share_card: bool
) -> Estimator:
    """Plans the study's runs. If it `allocates`, it first fits the trials to the machine's memory and cards."""
    spec = resolved.spec
    machine = resolved.machine
    model = model_size(spec.model, Space(spec).most_trained_layers())
    sizes = StudySizes.of(data.task, data.added) if data else StudySizes.assumed(spec)
    if allocates:
        spec = allocate(spec, sizes, model, machine, may_share_card)
    kept_bytes = model.trained_bytes if model and spec.fresh_seeds else None
    slots = machine.slots(spec.resources)
    plan = plan_study(spec, resolved.profile, request.folder, resolved.earlier, slots, kept_bytes, request.retry_failed)
    storage = Store.at(request.storage or str(request.folder))
    return Estimator(spec, plan, resolved.earlier, sizes, model, machine, storage.folder)


def inputs_for_test_trial(spec: StudySpec, task: Task, rows: Pairs, earlier: Record | None) -> Inputs:
    """Loads and checks the model as the study would, and tokenises `rows` for a few steps of plain training."""
    model = earlier.manifest.resumed(spec.model) if earlier else spec.model
    start, tokenizer = prepare_model(model, spec.train, task.labels, task.train, [], None, Space(spec).reachable)
    if not earlier:
        require_unseen_test_rows(spec, start)
    return prepare_inputs(start, tokenizer, task.labels, rows, rows.take([0]), [])


def data_if_at_hand(
    spec: StudySpec, data_dir: Path | None, earlier: Record | None
) -> tuple[StudyData | None, list[str]]:
    """The study's data or, if it cannot be had on this machine, a note on what is assumed in its place."""
    obstacle = _why_data_is_missing(spec, data_dir)
    if obstacle:
        return None, [
            f"Sets count at their published size, or else {ASSUMED_ROWS:,} rows, and {ASSUMED_TOKENS} tokens a pair, "
            f"since the data was not read. {obstacle}"
        ]
    return gather_data(spec, data_dir, earlier), []


def _why_data_is_missing(spec: StudySpec, data_dir: Path | None) -> RaydebiasError | None:
    """The error from the first set that cannot be had here. The machine that runs the study may have that set."""
    data = spec.data
    names = (data.train, *data.selection, *data.tests, *Space(spec).mixed_sets())
    for source in dict.fromkeys(parts_of(name, data.sets)[0] for name in names):
        path = data.sets[source].path if source in data.sets else None
        if path and Path(path).exists():  # A fault in a file that is here is the user's to mend, so it is not assumed.
            continue
        try:
            Catalogue(data_dir, data.sets).stored(source)
        except RaydebiasError as error:
            return error
    return None
