"""Decides how a study's trials use the machine's cards and memory. It changes no setting, and so no result."""

import math
from dataclasses import replace

from raydebias.execution import worker_checks
from raydebias.execution.this_machine import Demand, Machine
from raydebias.models.memory_needs import ModelSize
from raydebias.plan.estimate import gradient_exchange, memory
from raydebias.plan.estimate.cost import GPU_STEP_SECONDS, gpu_step_seconds
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import Resources, StudySpec

_MOST_TRIALS_ON_A_CARD = 8
_MEMORY_HEADROOM = 1.25  # It allows for the formula's error, and for gaps between the allocator's blocks.


def allocate(
    spec: StudySpec, sizes: StudySizes, model: ModelSize | None, machine: Machine, may_share_card: bool
) -> StudySpec:
    """Settles the resources that the study file leaves open, and tells the machine what a trial takes."""
    requested = spec.resources
    spec = replace(spec, resources=machine.fit(requested))

    most_workers = 1
    if model and requested.gpus == 1 and requested.workers is None and not spec.train.top_layers:
        most_workers = gradient_exchange.workers_that_pay(
            gradient_exchange.gradient_bytes(spec, model),
            gpu_step_seconds(spec, sizes, model),
            GPU_STEP_SECONDS,
            machine.most_on_a_node(spec.resources),
        )
    if model and may_share_card and requested.gpus and most_workers == spec.resources.workers == 1:
        share = _share_of_card(spec.resources, memory.gpu_bytes(spec, sizes, model), machine)
        spec = replace(spec, resources=replace(spec.resources, gpus=share))

    machine.expect(Demand(memory.worker_bytes(spec, sizes, model), memory.driver_bytes(sizes, model), most_workers))
    return spec


def _share_of_card(whole_card: Resources, trial_bytes: int, machine: Machine) -> float:
    """One trial leaves a card idle between its calls, so trials share it as far as its memory and the CPUs allow."""
    cpus_a_card = min(nodes.cpus // nodes.gpus for nodes in machine.possible() if nodes.gpus)
    most_trials = min(_MOST_TRIALS_ON_A_CARD, cpus_a_card // whole_card.cpus, whole_card.max_concurrent or math.inf)
    if most_trials < 2 or not machine.has_workers:
        return 1
    card_bytes = machine.ask(whole_card, worker_checks.memory, whole_card)
    trials = max(1, min(most_trials, card_bytes // (_MEMORY_HEADROOM * trial_bytes)))
    return math.floor(10_000 / trials) / 10_000  # Ray counts in ten-thousandths.
