"""Checks that this machine or cluster can run a study, without starting it."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from raydebias.errors import cause_of, require
from raydebias.execution import worker_checks
from raydebias.execution.job_fault import Fault, FaultKind
from raydebias.execution.this_machine import Machine, Node
from raydebias.execution.trial import MARKER
from raydebias.io.storage import Store, redact
from raydebias.models.memory_needs import ModelSize, model_size
from raydebias.plan.estimate.cost import disk_bytes
from raydebias.plan.estimate.memory import worker_rows
from raydebias.plan.estimate.study_plan import StudyPlan, plan_study
from raydebias.plan.sizes import StudySizes
from raydebias.plurals import counted
from raydebias.record.folder import Record
from raydebias.spec.space import Space
from raydebias.study.allocation import allocate
from raydebias.study.estimation import inputs_for_test_trial
from raydebias.study.request import Request
from raydebias.study.resolution import Resolution
from raydebias.study.study_data import StudyData, gather_data
from raydebias.tracking.store import check_server
from raydebias.train.inputs import Inputs

_LEAST_SCRATCH_BYTES = 2 * 10**9  # Ray needs room for its logs, and for objects that it spills.
_NETWORK_ADVICE = (
    "Open the ports between the nodes, or name their network's interface in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME. "
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def require_disk(folder: Path, plan: StudyPlan, model: ModelSize | None, record: Record | None) -> str:
    """Refuses a study that may not fit the disk, and otherwise says how much is free and needed.

    Stored layers are not counted, since they are computed at every use if the disk lacks room for them.
    """
    free_bytes = shutil.disk_usage(_nearest_existing(folder)).free
    needed_bytes = 0
    missing = plan.missing
    will_train = not missing or missing.search_runs or missing.confirm_runs or missing.train_again
    if model and will_train:
        kept_weights = filter(None, map(record.weights, record.where())) if record else ()
        needed_bytes = max(0, disk_bytes(plan, model) - sum(path.stat().st_size for path in kept_weights))
    detail = f"{free_bytes / 1e9:,.1f} GB is free for {folder}, which may need {needed_bytes / 1e9:,.1f} GB"
    require(free_bytes >= needed_bytes, f"{detail}. Free some, choose another --out, or pass --keep-weights first.")
    return detail


def require_same_versions(machine: Machine, nodes: list[Node]) -> str:
    """Refuses a node whose software differs from the driver's, and otherwise lists the versions."""
    driver_versions = worker_checks.versions()
    if nodes:
        for node, node_versions in zip(nodes, machine.look_at(nodes, worker_checks.versions), strict=True):
            worker_checks.require_same_versions(node.name, node_versions, driver_versions)
    return ", ".join(f"{name} {number}" for name, number in driver_versions.items())


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, attempt())
    except Exception as error:  # A fault of any kind is a finding.
        return Check(name, False, redact(Fault.of(error).cause))


class Doctor:
    """Each check is a method that returns what it saw, or raises what is wrong."""

    def __init__(self, request: Request, resolved: Resolution) -> None:
        self.request = request
        self.resolved = resolved
        self.machine = resolved.machine
        self.earlier = resolved.earlier
        self.spec = resolved.spec
        if self.earlier:
            self.spec = replace(self.spec, model=self.earlier.manifest.resumed(self.spec.model))

    def checks(self) -> Iterator[Check]:
        """Runs the checks in turn. A check is left out if one that it depends on has failed."""
        room = _check("room", self._room)
        yield room
        loading = _check("data and model", self._data_and_model)
        yield loading
        yield _check("tracking", check_server)
        if not room.passed:
            return
        if loading.passed:
            yield _check("memory", self._memory)
        yield _check("disk", self._disk)
        yield _check("storage", self._storage)
        yield from self._checks_of_nodes(can_train=loading.passed)

    def _checks_of_nodes(self, can_train: bool) -> Iterator[Check]:
        """Checks one node of each kind in full, and the versions on all the others."""
        all_are_usable = True
        sample_nodes = self.machine.node_of_each_kind(self.spec.resources)
        other_nodes = [node for node in self.machine.nodes(self.spec.resources) if node not in sample_nodes]
        if other_nodes:
            compare = partial(require_same_versions, self.machine, other_nodes)
            versions = _check(f"versions on {counted(len(other_nodes), 'more node')}", compare)
            yield versions
            all_are_usable = versions.passed
        for node in sample_nodes:
            versions = _check(f"versions on {node.name}", partial(require_same_versions, self.machine, [node]))
            yield versions
            yield _check(f"disk on {node.name}", partial(self._scratch_disk, node))
            device = _check(f"device on {node.name}", partial(self._device, node))
            yield device
            all_are_usable &= versions.passed and device.passed
            if can_train and device.passed:
                yield _check(f"training on {node.name}", partial(self._training, node))
        if all_are_usable and self._most_workers > 1:
            yield _check("gradient exchange", self._gradient_exchange)

    @cached_property
    def _data(self) -> StudyData:
        return gather_data(self.spec, self.request.data_dir, self.earlier)

    @cached_property
    def _model(self) -> ModelSize | None:
        return model_size(self.spec.model, Space(self.spec).most_trained_layers())

    @cached_property
    def _longest_batches(self) -> Inputs:
        """The longest rows, as two batches, since the optimiser's moments are held from the second step on."""
        task = self._data.task
        train = task.train
        longest_first = sorted(range(len(train)), key=lambda row: -len(train.premise[row]) - len(train.hypothesis[row]))
        longest_rows = train.take(longest_first[: worker_rows(self.spec)] * 2)
        return inputs_for_test_trial(self.spec, task, longest_rows, self.earlier)

    @property
    def _most_workers(self) -> int:
        return max(self.spec.resources.workers or 1, self.machine.demand.widest)

    def _room(self) -> str:
        resources = self.machine.fit(self.spec.resources)
        self.machine.wait_for_room(resources)
        workers = counted(self.machine.workers(resources), "worker")
        return f"for {workers}, of which a trial needs {resources.workers}"

    def _data_and_model(self) -> str:
        most_tokens = self._longest_batches.tokens.lengths.max()
        rows = len(self._data.task.train)
        return f"{rows:,} training pairs of up to {most_tokens} tokens, and {self.spec.model.name}"

    def _memory(self) -> str:
        machine = self.machine
        sizes = StudySizes.of(self._data.task, self._data.added)
        self.spec = allocate(self.spec, sizes, self._model, machine, self.resolved.may_share_card)
        resources = self.spec.resources
        worker_bytes = machine.demand.worker_bytes
        free_bytes = max(0, *(nodes.memory for nodes in machine.present() if nodes.workers(resources)))
        detail = (
            f"a worker takes about {worker_bytes / 1e9:,.1f} GB, "
            f"and a node has {free_bytes / 1e9:,.1f} GB free for them"
        )
        workers_on_a_node = (resources.workers or 1) if machine.share_a_node(resources) else 1
        require(
            free_bytes >= workers_on_a_node * worker_bytes,
            f"{detail}. Close other programs, raise resources.pieces, or lower model.max_length.",
        )
        trials = counted(machine.slots(resources), "trial")
        return f"{trials} at once, {counted(resources.workers or 1, 'worker')} each; {detail}"

    def _disk(self) -> str:
        folder = self.request.folder
        slots = self.machine.slots(self.spec.resources)
        kept_bytes = self._model.trained_bytes if self._model else None
        plan = plan_study(self.spec, self.resolved.profile, folder, self.earlier, slots, kept_bytes, False)
        return require_disk(folder, plan, self._model, self.earlier)

    def _storage(self) -> str:
        storage = self.request.storage or str(_nearest_existing(self.request.folder))
        store = Store.at(storage) / f".doctor-{uuid.uuid4().hex[:8]}"
        try:
            self.machine.check_storage(store, b"seen")
        finally:
            if store.read(MARKER):
                store.clear()
        return f"every node reads {redact(storage)}"

    def _scratch_disk(self, node: Node) -> str:
        (free_bytes,) = self.machine.look_at([node], worker_checks.free_scratch_bytes)
        detail = f"{free_bytes / 1e9:,.1f} GB is free for temporary files"
        require(free_bytes >= _LEAST_SCRATCH_BYTES, f"{detail}. Free some, or point TMPDIR at a larger disk.")
        return detail

    def _device(self, node: Node) -> str:
        hardware = self.machine.ask(self.spec.resources, worker_checks.hardware, self.spec.resources, on=node)
        return f"{hardware['device']}, {hardware['precision']}"

    def _training(self, node: Node) -> str:
        resources = self.spec.resources
        rows = worker_rows(self.spec)
        recipe = replace(self.spec.train, batch_size=rows)
        inputs = self._longest_batches
        gpu_bytes = self.machine.ask(resources, worker_checks.train_once, inputs, recipe, resources, on=node)
        detail = f"two steps on the {rows} longest pairs"
        return f"{detail}, in {gpu_bytes / 1e9:.1f} GB of GPU memory" if gpu_bytes else detail

    def _gradient_exchange(self) -> str:
        resources = replace(self.spec.resources, workers=self._most_workers)
        try:
            fault = self.machine.ask_together(resources, worker_checks.exchange_gradients)
        except Exception as error:
            fault = Fault(FaultKind.ERROR, cause_of(error))
        are_on_one_node = self.machine.share_a_node(resources)
        advice = "" if are_on_one_node else _NETWORK_ADVICE
        require(not fault, f"{fault and fault.cause} {advice}--workers 1 needs no exchange.")
        where = "on one node" if are_on_one_node else "across nodes, which is slow for a large model"
        return f"{resources.workers} workers agree, {where}"
