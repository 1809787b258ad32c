"""Decides how a study's trials use the machine: its cards, its memory and their workers. No setting changes."""

import math
from dataclasses import replace

from raydebias.execution import worker_checks
from raydebias.execution.this_machine import Demand, Machine
from raydebias.models.memory_needs import ModelSize
from raydebias.plan.estimate import gradient_exchange, memory
from raydebias.plan.estimate.cost import GPU_STEP_SECONDS, gpu_step_seconds
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import Resources, StudySpec

_MOST_ON_A_CARD = 8
_HEADROOM = 1.25  # for the formula's error, and for gaps between the allocator's blocks


def place(spec: StudySpec, sizes: StudySizes, model: ModelSize | None, machine: Machine, may_share: bool) -> StudySpec:
    """Settles what the study file leaves open, and tells the machine what a trial takes.

    With `may_share`, the user has not said how much of a card a worker gets.
    """
    asked = spec.resources
    spec = replace(spec, resources=machine.fit(asked))
    widest = 1
    if model and asked.gpus == 1 and asked.workers is None and not spec.train.top_layers:
        widest = gradient_exchange.workers_that_pay(
            gradient_exchange.gradient_bytes(spec, model),
            gpu_step_seconds(spec, sizes, model),
            GPU_STEP_SECONDS,
            machine.most_on_a_node(spec.resources),
        )
    if model and may_share and asked.gpus and widest == spec.resources.workers == 1:
        share = _share_of_card(spec.resources, memory.gpu_bytes(spec, sizes, model), machine)
        spec = replace(spec, resources=replace(spec.resources, gpus=share))
    machine.expect(Demand(memory.worker_bytes(spec, sizes, model), memory.driver_bytes(sizes, model), widest))
    return spec


def _share_of_card(whole: Resources, needed: int, machine: Machine) -> float:
    """One trial's steps leave a card idle between its calls, so trials share it as far as its memory allows."""
    cpus_a_card = min(kind.cpus // kind.gpus for kind in machine.possible() if kind.gpus)
    most = min(_MOST_ON_A_CARD, cpus_a_card // whole.cpus, whole.max_concurrent or math.inf)
    if most < 2 or not machine.has_workers:
        return 1
    trials = max(1, min(most, machine.ask(whole, worker_checks.memory, whole) // (_HEADROOM * needed)))
    return math.floor(10_000 / trials) / 10_000  # Ray counts in ten-thousandths
