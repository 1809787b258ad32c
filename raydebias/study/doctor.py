"""Checks that this machine or cluster can run a study, without starting it."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from raydebias.data.task import Task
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
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.allocation import place
from raydebias.study.estimation import inputs_for
from raydebias.study.request import Request
from raydebias.study.study_data import StudyData, gather_data
from raydebias.tracking.store import check_server
from raydebias.train.inputs import Inputs

_LEAST_SCRATCH_BYTES = 2 * 10**9  # for Ray's logs, and objects that it spills
_BETWEEN_NODES = (
    "Open the ports between the nodes, or name their network's interface in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME. "
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, attempt())
    except Exception as error:  # finding faults of any kind is the job
        return Check(name, False, redact(Fault.of(error).cause))


def _existing(folder: Path) -> Path:
    return next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())


def require_disk(folder: Path, plan: StudyPlan, model: ModelSize | None, record: Record | None) -> str:
    """Stored layers are not counted, since they are computed at every use if the disk lacks room for them."""
    free, needed, missing = shutil.disk_usage(_existing(folder)).free, 0, plan.missing
    if model and (not missing or missing.search_runs or missing.confirm_runs or missing.train_again):
        kept = filter(None, map(record.weights, record.where())) if record else ()
        needed = max(0, disk_bytes(plan, model) - sum(path.stat().st_size for path in kept))
    sizes = f"{free / 1e9:,.1f} GB is free for {folder}, which may need {needed / 1e9:,.1f} GB"
    require(free >= needed, f"{sizes}. Free some, choose another --out, or pass --keep-weights first.")
    return sizes


class Doctor:
    def __init__(
        self, request: Request, profile: str, spec: StudySpec, record: Record | None, machine: Machine
    ) -> None:
        self.request, self.folder, self.profile = request, request.folder, profile
        self.spec, self.record, self.machine = spec, record, machine

    def checks(self) -> Iterator[Check]:
        """One that needs another is left out if that fails."""
        yield (room := _check("room", self._room))
        yield (loaded := _check("data and model", self._data_and_model))
        yield _check("tracking", check_server)
        if not room.passed:
            return
        if loaded.passed:
            yield _check("memory", self._memory)
        yield _check("disk", self._disk)
        yield _check("storage", self._storage)
        usable = True
        samples = self.machine.node_of_each_kind(self.spec.resources)
        if others := [node for node in self.machine.nodes(self.spec.resources) if node not in samples]:
            yield (same := _check(f"versions on {len(others)} more node(s)", partial(self._versions, others)))
            usable = same.passed
        for node in samples:
            yield (same := _check(f"versions on {node.name}", partial(self._versions, [node])))
            yield _check(f"disk on {node.name}", partial(self._scratch, node))
            yield (device := _check(f"device on {node.name}", partial(self._device, node)))
            usable &= same.passed and device.passed
            if loaded.passed and device.passed:
                yield _check(f"training on {node.name}", partial(self._training, node))
        if usable and self._most_workers > 1:
            yield _check("gradient exchange", self._exchange)

    def require_same_versions(self) -> None:
        if nodes := self.machine.nodes(self.spec.resources):
            self._versions(nodes)

    @cached_property
    def _data(self) -> StudyData:
        return gather_data(self.spec, self.request.data_dir, self.record)

    @property
    def _task(self) -> Task:
        return self._data.task

    @cached_property
    def _model(self) -> ModelSize | None:
        return model_size(self.spec.model, Space(self.spec).most_trained_layers())

    @cached_property
    def _longest_batches(self) -> Inputs:
        """Two, since the optimiser's moments are held from the second step on."""
        train = self._task.train
        rows = sorted(range(len(train)), key=lambda row: -len(train.premise[row]) - len(train.hypothesis[row]))
        return inputs_for(self.spec, self._task, train.take(rows[: worker_rows(self.spec)] * 2))

    def _data_and_model(self) -> str:
        longest = self._longest_batches.tokens.lengths.max()
        return f"{len(self._task.train):,} training pairs of up to {longest} tokens, and {self.spec.model.name}"

    def _room(self) -> str:
        resources = self.machine.fit(self.spec.resources)
        self.machine.wait_for_room(resources)
        return f"for {self.machine.workers(resources)} worker(s), of which a trial needs {resources.workers}"

    def _memory(self) -> str:
        machine, sizes = self.machine, StudySizes.of(self._data.task, self._data.added)
        self.spec = place(self.spec, sizes, self._model, machine, self.request.leaves_cards_open(self.profile))
        resources, each = self.spec.resources, machine.demand.worker_bytes
        free = max(0, *(kind.memory for kind in machine.present() if kind.workers(resources)))
        sizes_in_words = f"a worker takes about {each / 1e9:,.1f} GB, and a node has {free / 1e9:,.1f} GB free for them"
        together = (resources.workers or 1) if machine.share_a_node(resources) else 1
        require(
            free >= together * each,
            f"{sizes_in_words}. Close other programs, raise resources.pieces, or lower model.max_length.",
        )
        return f"{machine.slots(resources)} trial(s) at once, {resources.workers} worker(s) each; {sizes_in_words}"

    def _disk(self) -> str:
        slots, size = self.machine.slots(self.spec.resources), self._model.trained_bytes if self._model else None
        plan = plan_study(self.spec, self.profile, self.folder, self.record, slots, size, False)
        return require_disk(self.folder, plan, self._model, self.record)

    def _storage(self) -> str:
        storage = self.request.storage or str(_existing(self.folder))
        store = Store.at(storage) / f".doctor-{uuid.uuid4().hex[:8]}"
        try:
            self.machine.check_storage(store, b"seen")
        finally:
            if store.read(MARKER):
                store.clear()
        return f"every node reads {redact(storage)}"

    def _versions(self, nodes: list[Node]) -> str:
        own = worker_checks.versions()
        for node, theirs in zip(nodes, self.machine.look_at(nodes, worker_checks.versions), strict=True):
            worker_checks.require_same_versions(node.name, theirs, own)
        return ", ".join(f"{name} {number}" for name, number in own.items())

    def _scratch(self, node: Node) -> str:
        (free,) = self.machine.look_at([node], worker_checks.free_scratch_bytes)
        found = f"{free / 1e9:,.1f} GB is free for temporary files"
        require(free >= _LEAST_SCRATCH_BYTES, f"{found}. Free some, or point TMPDIR at a larger disk.")
        return found

    def _device(self, node: Node) -> str:
        found = self.machine.ask(self.spec.resources, worker_checks.hardware, self.spec.resources, on=node)
        return f"{found['device']}, {found['precision']}"

    def _training(self, node: Node) -> str:
        resources, rows = self.spec.resources, worker_rows(self.spec)
        config = replace(self.spec.train, batch_size=rows)
        held = self.machine.ask(resources, worker_checks.train_once, self._longest_batches, config, resources, on=node)
        return f"two steps on the {rows} longest pairs" + (f", in {held / 1e9:.1f} GB of GPU memory" if held else "")

    @property
    def _most_workers(self) -> int:
        return max(self.spec.resources.workers or 1, self.machine.demand.widest)

    def _exchange(self) -> str:
        resources = replace(self.spec.resources, workers=self._most_workers)
        try:
            fault = self.machine.ask_together(resources, worker_checks.exchange_gradients)
        except Exception as error:
            fault = Fault(FaultKind.ERROR, cause_of(error))
        advice = "" if self.machine.share_a_node(resources) else _BETWEEN_NODES
        require(not fault, f"{fault and fault.cause} {advice}--workers 1 needs no exchange.")
        spread = (
            "on one node" if self.machine.share_a_node(resources) else "across nodes, which is slow for a large model"
        )
        return f"{resources.workers} workers agree, {spread}"
