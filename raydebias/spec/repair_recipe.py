"""Chooses how to repair a trained model, and writes those sections of the study file that `init` starts with."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.labels import NLI_LABELS
from raydebias.errors import RaydebiasError, require
from raydebias.models.config import NEW_HEAD
from raydebias.train.recipe import TrainConfig

_ENOUGH_STEPS = 200
_CPU_ROWS = 4000
_NLI_CPU_ROWS = 2500
_SMALL_MODEL = 100_000  # in layers times the square of the width, where BERT-tiny has 33,000 and BERT-base 7,000,000

_NLI_DATA = """\
# Run this with: python -m raydebias.study {file}
# Every field is described in docs/reference.md.
data:
  train: snli/train
  # The search sees only the select sets. NAME_sampleN is a fixed sample of N pairs.
  in_domain: {{select: snli/validation_sample1500, test: snli/test_sample3000}}
  out_of_domain: {{select: hans/select_sample1200, test: hans/test_sample3000}}
  also: [mnli/validation_matched_sample1500]  # reported, and never selected on
  confident_first: {{wanli/train: overlap}}  # its rows of the highest word overlap are mixed in first

search:
  trials: 23  # shared equally with the baseline; run again with a larger --trials to extend
  methods: [none, poe_distil, poe]  # none is the added rows without a loss
  bias_models: [overlap]
  augment: [all]  # generated counterexamples, which were designed with HANS in mind
  mix: [wanli/train+mnli/train+cad/train, wanli/train]
{deeper}
confirm:
  within: 1.0  # the recommended configuration may cost this many points in domain
  pareto: 1

"""
_DEEPER = "  deeper: {{best: 1, top_layers: {layers}}}  # the best trial is trained again with more layers\n"
_NLI_RANGES = ", anchor: {low: 0, high: 3}, augment_pairs: {low: 500, high: 2500}, mix_pairs: {low: 300, high: 2400}"

_MODEL = """\
# The report calls this model `original`, and compares everything with it. `baseline` is plain further training.
model: {model}
train:
  {layers}
  epochs: {epochs}
  lr: {lr}
  bias_rows: 30000

profiles:  # gpu is chosen where there are several cards; cpu uses one card too
  cpu:
    data: {{train_rows: {rows}}}  # at most
    search: {{ranges: {ranges}}}
  gpu:
    data: {{train_rows: 100000}}
    search: {{ranges: {ranges}}}
"""


@dataclass(frozen=True)
class _Repair:
    """One way to train a checkpoint further. The texts are YAML, as the study file will have them."""

    layers_line: str
    rate: str
    rate_range: str
    most_epochs: int


_TOP_LAYER = _Repair(
    "top_layers: 1  # only the last layer and the head train. What the others compute is stored, to save time",
    rate="2.0e-4",
    rate_range="low: 3.0e-5, high: 1.0e-3",
    most_epochs=10,
)
_WHOLE_SMALL_MODEL = _Repair(
    "# This model is so small that all of it trains. With top_layers: 1, only the last layer and the head would.",
    rate="6.0e-4",  # three epochs at this rate do as well as five at 2.0e-4
    rate_range="low: 3.0e-5, high: 1.0e-3",
    most_epochs=3,
)
_WHOLE_LARGE_MODEL = _Repair(
    "# This model's last layer cannot train alone, so all of it trains.",
    rate="1.0e-5",
    rate_range="low: 2.0e-6, high: 5.0e-5",
    most_epochs=3,
)


@dataclass(frozen=True)
class Checkpoint:
    """The facts about a trained model that decide how it is repaired."""

    name: str
    outputs: Sequence[str]  # the labels of its outputs, if the user has named them
    layers: int
    width: int
    has_top_layers: bool  # whether its last layers can train alone

    @staticmethod
    def examined(name: str, outputs: Sequence[str], labels: Sequence[str]) -> "Checkpoint":
        """Loads a checkpoint to read its facts, and refuses one that is not trained for these labels."""
        from raydebias.models.checkpoints import output_labels
        from raydebias.models.checkpoints.behaviour import trying
        from raydebias.models.checkpoints.files import load_checkpoint
        from raydebias.models.top_layers import weights_above

        model, _, missing = load_checkpoint(name)
        require(
            tuple(outputs) == NEW_HEAD or not missing.issuperset(output_labels.label_axes(model.config)),
            f"{name} has no trained head, so there is nothing to repair. Train it first with `raydebias train`.",
        )
        output_labels.kept_outputs(name, model.config, outputs, labels)
        try:
            with trying(name, "train only its top layers"):
                has_top_layers = bool(weights_above(model, 1))
        except RaydebiasError:
            has_top_layers = False
        shape = model.config.get_text_config()
        return Checkpoint(name, outputs, getattr(shape, "num_hidden_layers", 1), shape.hidden_size, has_top_layers)


def epochs_for(steps: int, rows: int) -> int:
    """The epochs that make so many steps, at the default batch size."""
    return math.ceil(steps / TrainConfig().steps(rows))


def model_sections(
    out: Path,
    checkpoint: Checkpoint,
    rows: int,
    *,
    cpu_rows: int = _CPU_ROWS,
    further_ranges: str = "",
    may_know_only_shortcut: bool = False,
) -> str:
    """The `model`, `train` and `profiles` sections of the study file at `out`, for a training set of so many rows."""
    is_small = checkpoint.layers * checkpoint.width**2 < _SMALL_MODEL
    if may_know_only_shortcut and is_small:
        repair = _WHOLE_SMALL_MODEL  # it may have to learn the task afresh, which its top layer cannot do alone
    elif checkpoint.has_top_layers:
        repair = _TOP_LAYER
    else:
        repair = _WHOLE_LARGE_MODEL

    is_folder = Path(checkpoint.name).is_dir()
    model: dict[str, object] = {"name": os.path.relpath(checkpoint.name, out.parent) if is_folder else checkpoint.name}
    if checkpoint.outputs:
        model["labels"] = list(checkpoint.outputs)
    return _MODEL.format(
        model=json.dumps(model, ensure_ascii=False),
        layers=repair.layers_line,
        lr=repair.rate,
        epochs=min(repair.most_epochs, epochs_for(_ENOUGH_STEPS, min(rows, cpu_rows))),
        rows=cpu_rows,
        ranges=f"{{lr: {{{repair.rate_range}, log: true}}{further_ranges}}}",
    )


def nli_study_file(out: Path, name: str, outputs: Sequence[str]) -> str:
    """The text of a whole study file that repairs an NLI model, with the named sets as its data."""
    checkpoint = Checkpoint.examined(name, outputs, NLI_LABELS)
    deeper = _DEEPER.format(layers=min(2, checkpoint.layers)) if checkpoint.has_top_layers else ""
    data = _NLI_DATA.format(file=" ".join(out.name.splitlines()), deeper=deeper)
    return data + model_sections(out, checkpoint, _NLI_CPU_ROWS, cpu_rows=_NLI_CPU_ROWS, further_ranges=_NLI_RANGES)
