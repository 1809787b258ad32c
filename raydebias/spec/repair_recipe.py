"""The parts of a commented study file that repair a trained model."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.labels import NLI_LABELS
from raydebias.errors import RaydebiasError, require
from raydebias.models.config import NEW_HEAD

_ENOUGH_STEPS, _MOST_EPOCHS, _MOST_WHOLE_EPOCHS, _BATCH = 200, 10, 3, 32
_TOP_RATE, _WHOLE_RATE = "2.0e-4", "6.0e-4"  # three epochs at the second do as well as five at the first
_RATES = "low: 3.0e-5, high: 1.0e-3"
_GENTLE_RATE, _GENTLE_RATES = "1.0e-5", "low: 2.0e-6, high: 5.0e-5"  # for all of a larger model
CPU_ROWS = 4000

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


_TOP_LAYER = "top_layers: 1  # only the last layer and the head train. What the others compute is stored, to save time"
_WHOLE = "# This model is so small that all of it trains. With top_layers: 1, only the last layer and the head would."
_NO_TOP_LAYER = "# This model's last layer cannot train alone, so all of it trains."
_SMALL = 100_000  # layers times the square of the width, where BERT-tiny has 33,000 and BERT-base 7,000,000


@dataclass(frozen=True)
class Checkpoint:
    name: str
    outputs: Sequence[str]  # as the user names them
    layers: int
    width: int
    has_top_layers: bool  # that can train alone

    @staticmethod
    def examined(name: str, outputs: Sequence[str], labels: Sequence[str]) -> "Checkpoint":
        """Refuses one that is not trained for these labels."""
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


def model_part(out: Path, checkpoint: Checkpoint, rows: int, ranges: str = "", relearns: bool = False) -> str:
    """A model that `relearns` may know only a shortcut."""
    name, outputs = checkpoint.name, checkpoint.outputs
    if relearns and checkpoint.layers * checkpoint.width**2 < _SMALL:
        layers, rate, rates, most_epochs = _WHOLE, _WHOLE_RATE, _RATES, _MOST_WHOLE_EPOCHS
    elif checkpoint.has_top_layers:
        layers, rate, rates, most_epochs = _TOP_LAYER, _TOP_RATE, _RATES, _MOST_EPOCHS
    else:
        layers, rate, rates, most_epochs = _NO_TOP_LAYER, _GENTLE_RATE, _GENTLE_RATES, _MOST_WHOLE_EPOCHS
    model = {"name": os.path.relpath(name, out.parent) if Path(name).is_dir() else name}
    steps = -(-min(rows, CPU_ROWS) // _BATCH)
    return _MODEL.format(
        model=json.dumps(model | ({"labels": list(outputs)} if outputs else {}), ensure_ascii=False),
        layers=layers,
        lr=rate,
        epochs=min(most_epochs, -(-_ENOUGH_STEPS // steps)),
        rows=min(rows, CPU_ROWS) if ranges else CPU_ROWS,
        ranges=f"{{lr: {{{rates}, log: true}}{ranges}}}",
    )


def nli_study_file(out: Path, name: str, outputs: Sequence[str]) -> str:
    checkpoint = Checkpoint.examined(name, outputs, NLI_LABELS)
    deeper = _DEEPER.format(layers=min(2, checkpoint.layers)) if checkpoint.has_top_layers else ""
    data = _NLI_DATA.format(file=" ".join(out.name.splitlines()), deeper=deeper)
    return data + model_part(out, checkpoint, 2500, _NLI_RANGES)
