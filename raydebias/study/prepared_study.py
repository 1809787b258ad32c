"""Loads the model that a study's runs start from, and settles the parts of the spec that depend on it."""

import functools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from raydebias.audit.reliance import Probe
from raydebias.data.pairs import Pairs
from raydebias.data.seen_rows import SeenRows
from raydebias.data.spec import parts_of
from raydebias.errors import require
from raydebias.execution import worker_checks
from raydebias.execution.this_machine import Machine
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import InitialWeights
from raydebias.record.folder import Record
from raydebias.record.values import Conventions
from raydebias.spec.fields import StudySpec
from raydebias.study.study_data import StudyData
from raydebias.train.inputs import converging_bias_models
from raydebias.train.model_preparation import Hardware, prepare_model


@dataclass(frozen=True)
class PreparedStudy:
    """A study's spec, rows and model, in memory and ready to train."""

    spec: StudySpec  # It has the model's own maximum length and rate, where the study file gave none.
    data: StudyData
    start: InitialWeights
    tokenizer: Any
    precision: str
    hardware: dict[str, str]
    conventions: Conventions

    @property
    def scored_sets(self) -> dict[str, Pairs]:
        return {name: scored.pairs for name, scored in self.data.task.sets.items()}

    @cached_property
    def bias_rows(self) -> Pairs:
        """The rows on which a bias model is fitted until it converges."""
        return self.data.task.rows_for_bias(self.spec.train.bias_rows)

    @cached_property
    def converging_bias_models(self) -> list[str]:
        return converging_bias_models(self.data.settings, self.spec.train)

    @cached_property
    def probe(self) -> Probe | None:
        return Probe(self.data.task.train, self.data.task.labels) if self.spec.probe else None


def prepare_study(spec: StudySpec, data: StudyData, machine: Machine, earlier: Record | None) -> PreparedStudy:
    """Loads the model, and refuses one that cannot train on the machine's workers."""
    task = data.task
    resources = spec.resources
    hardware = machine.hardware(resources)
    best_precision = hardware.pop("precision")
    if earlier:
        precision = earlier.manifest.precision
    else:
        precision = best_precision if spec.train.precision == "auto" else spec.train.precision
    worker = Hardware(
        memory=machine.ask(resources, worker_checks.memory, resources),
        precision=precision,
        try_there=functools.partial(machine.ask, resources, worker_checks.try_on_device, resources),
    )
    model_config = earlier.manifest.resumed(spec.model) if earlier else spec.model
    scored_sets = [scored.pairs for scored in task.sets.values()]
    start, tokenizer = prepare_model(
        model_config, spec.train, task.labels, task.train, scored_sets, worker, data.settings
    )
    if not earlier:
        require_unseen_test_rows(spec, start)

    conventions = earlier.manifest.conventions if earlier else Conventions()
    if conventions.scores_as_it_trains:
        tokenizer.model_max_length = start.max_length
        tokenizer.split_special_tokens = True
    settled_spec = replace(
        spec, model=replace(spec.model, max_length=start.max_length), train=spec.train.with_default_rate(start.rate)
    )
    return PreparedStudy(settled_spec, data, start, tokenizer, precision, hardware, conventions)


def is_repair(model: ModelConfig, start: InitialWeights) -> bool:
    """Whether the checkpoint is trained for the task and is used as it came, so that it can be scored untouched."""
    return bool(start.outputs and not (model.layers or model.template))


def require_unseen_test_rows(spec: StudySpec, start: InitialWeights) -> None:
    """Refuses to test a trained model on a cut of the user's training set, which that model may have learnt.

    A model that lists all the rows that it was trained on passes, since those rows count towards no score.
    """
    data = spec.data
    source = parts_of(data.train, data.sets)[0]
    if source not in data.sets or not is_repair(spec.model, start) or SeenRows.of(spec.model.name).is_complete:
        return
    for objective in data.test_objectives:
        for name in objective.sets:
            require(
                parts_of(name, data.sets)[0] != source,
                f"The test set {name} is cut from the training set {source}. {spec.model.name} may have been trained "
                "on that, and its scores would then be too high. Select and test on a separate file of rows that it "
                f"has not seen. If it has seen no row of {source}, list that file again in data.sets, under another "
                "name, and cut the selection and test sets from that.",
            )
