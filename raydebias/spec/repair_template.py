"""The parts of a commented study file that repair a trained model."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from raydebias.data.labels import NLI_LABELS

_ENOUGH_STEPS, _MOST_EPOCHS, _MOST_WHOLE_EPOCHS, _BATCH = 200, 10, 3, 32
_TOP_RATE, _WHOLE_RATE = "2.0e-4", "6.0e-4"  # three epochs at the second do as well as five at the first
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
  deeper: {{best: 1, top_layers: {deeper}}}  # the best trial is trained again with more layers

confirm:
  within: 1.0  # the recommended configuration may cost this many points in domain
  pareto: 1

"""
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
_SMALL = 100_000  # layers times the square of the width, where BERT-tiny has 33,000 and BERT-base 7,000,000


def model_part(
    out: Path,
    name: str,
    outputs: Sequence[str],
    labels: Sequence[str],
    rows: int,
    ranges: str = "",
    relearns: bool = False,
) -> str:
    """Refuses a checkpoint that is not trained for these labels. One that `relearns` may know only a shortcut."""
    from raydebias.models.checkpoint import load_config
    from raydebias.models.head import kept_outputs

    kept_outputs(name, config := load_config(name), outputs, labels)
    shape = config.get_text_config()
    is_small = relearns and getattr(shape, "num_hidden_layers", 1) * shape.hidden_size**2 < _SMALL
    model = {"name": os.path.relpath(name, out.parent) if Path(name).is_dir() else name}
    steps = -(-min(rows, CPU_ROWS) // _BATCH)
    return _MODEL.format(
        model=json.dumps(model | ({"labels": list(outputs)} if outputs else {}), ensure_ascii=False),
        layers=_WHOLE if is_small else _TOP_LAYER,
        lr=_WHOLE_RATE if is_small else _TOP_RATE,
        epochs=min(_MOST_WHOLE_EPOCHS if is_small else _MOST_EPOCHS, -(-_ENOUGH_STEPS // steps)),
        rows=min(rows, CPU_ROWS) if ranges else CPU_ROWS,
        ranges=f"{{lr: {{low: 3.0e-5, high: 1.0e-3, log: true}}{ranges}}}",
    )


def nli_study_file(out: Path, name: str, outputs: Sequence[str]) -> str:
    from raydebias.models.checkpoint import load_config

    model = model_part(out, name, outputs, NLI_LABELS, 2500, _NLI_RANGES)
    deeper = min(2, load_config(name).get_text_config().num_hidden_layers)
    return _NLI_DATA.format(file=" ".join(out.name.splitlines()), deeper=deeper) + model
