"""A commented study file for a user's own files."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from raydebias.data.layout import Layout
from raydebias.data.pairs import read_each
from raydebias.data.task import eval_set, require_trainable
from raydebias.errors import RaydebiasError
from raydebias.models.config import ModelConfig
from raydebias.spec.repair_template import model_part

_ENOUGH_STEPS = 900  # a small encoder needs about this many to learn a task, so small data gets more epochs
_BIAS_TRAVEL, _BIAS_RATES = 20, (3e-3, 0.1)  # the rate times the steps, and the rate's bounds

_TEMPLATE = """\
# Run this with: python -m raydebias.study {file}
# Every field is described in docs/reference.md.
data:
  sets:  # paths start from this file's folder
{sets}
  labels: {labels}
  train: {train}
  # The search sees only the select sets. NAME_select is a fixed fifth of a set, and NAME_test is the rest.
  # NAME_train, NAME_validation and NAME_holdout are three fifths, one and one.
  # NAME_hard is the rows of a set that a {word_reader} classifier gets wrong.
  in_domain: {{select: {select}, test: {test}}}
  out_of_domain: {{select: {out_select}, test: {out_test}{metric}}}
  also: {also}  # reported, and never selected on

search:
  trials: {trials}  # shared equally with the baseline; run again with a larger --trials to extend
  methods: [{methods}]
  bias_models: [{bias_models}]  # the first is the default: put the shortcut that you suspect there

confirm:
  within: {within}  # the recommended configuration may cost this many points in domain

"""
_PROFILES = """\
# train.lr and model.max_length follow the model. If you name another model, change or remove the range of lr.
profiles:  # gpu is chosen where there is one
  cpu:
    model: {{name: {tiny}}}
    data: {{train_rows: 30000}}  # at most
    train: {{epochs: {epochs}, bias_lr: {bias_lr}}}
    search: {{ranges: {{lr: {{low: 1.0e-4, high: 1.0e-3, log: true}}}}}}  # for the baseline too
  gpu:
    model: {{name: FacebookAI/roberta-base}}
    train: {{epochs: 3, bias_lr: {gpu_bias_lr}}}
    search: {{ranges: {{lr: {{low: 5.0e-6, high: 5.0e-5, log: true}}}}}}
"""


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON is YAML


def _bias_rate(steps: int) -> float:
    """A bias model that trains beside the main one must learn its shortcut early in the run, however short that is."""
    return float(f"{min(max(_BIAS_TRAVEL / steps, _BIAS_RATES[0]), _BIAS_RATES[1]):.0e}")


def study_file(
    out: Path,
    train: Path,
    validation: Path | None,
    test: Path | None,
    challenges: list[Path],
    layout: Layout,
    model: str | None,
    outputs: Sequence[str],
) -> str:
    """With `model`, the study repairs that checkpoint, whose `outputs` may be named."""
    given = {"own/train" if validation else "own/rows": train, "own/validation": validation, "own/test": test}
    files = {name: path for name, path in given.items() if path}
    names = []
    for number, path in enumerate(challenges, 1):
        name = "challenge/" + (re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-") or str(number))
        names.append(f"{name}-{number}" if name in files else name)
        files[names[-1]] = path
    if layout.group_by and not any(map(layout.is_label, layout.group_by)):
        layout = replace(layout, group_by=(*layout.group_by, "label"))  # a shortcut is a tie between column and label
    read = read_each(list(files.values()), layout)
    pairs = read[train][0]
    require_trainable(pairs)
    lines = []
    for name, path in files.items():
        own, own_layout = read[path]
        fields = {"path": os.path.relpath(path, out.parent), **{k: v for k, v in vars(own_layout).items() if v}}
        lines += [f"    {name}:", *(f"      {key}: {_quoted(value)}" for key, value in fields.items())]
        lines += [f"      # {note}" for note in own.notes("this file")]
        try:
            eval_set(own, pairs.label_set(), {}, (), own_layout.label_names.values())
        except RaydebiasError:
            if name not in names:
                raise
            coarse: dict[str, list[str]] = {label: [] for label in own.label_set() if label not in pairs.label_set()}
            lines.append(f"      groups: {_quoted(coarse)}  # fill in the training labels that each of these covers")
        if name in names:
            lines.append("      # by: [COLUMN]  # break this set's scores down by a column")
    select, tested = ("own/validation", "own/test") if test else ("own/validation_select", "own/validation_test")
    select, tested = (select, tested) if validation else ("own/rows_validation", "own/rows_holdout")
    cut = "" if layout.group_by else "_hard"
    out_of_domain = (f"{names[0]}_select", f"{names[0]}_test") if names else (select + cut, tested + cut)
    steps = math.ceil(min(len(pairs) * (1 if validation else 0.6), 30_000) / 32)
    epochs = min(5, -(-_ENOUGH_STEPS // steps))
    methods = ["group_balanced", "group_dro", "jtt", "dfr"] if layout.group_by else ["poe", "dfl", "mce"]
    bias_models = ["bow"] if layout.text else ["hypothesis_ngrams", "overlap", "bow"]
    if model:
        methods = ["poe_distil", *methods]
        rest = model_part(out, model, outputs, pairs.label_set(), len(pairs) if validation else len(pairs) * 3 // 5)
    else:
        rates = {"bias_lr": _bias_rate(epochs * steps), "gpu_bias_lr": _bias_rate(3 * steps)}
        rest = _PROFILES.format(tiny=ModelConfig().name, epochs=epochs, **rates)
    first = _TEMPLATE.format(
        file=" ".join(out.name.splitlines()),
        sets="\n".join(lines),
        labels=_quoted(pairs.label_set()),
        train="own/train" if validation else "own/rows_train",
        word_reader="bag-of-words" if layout.text else "hypothesis-only",
        metric=", metric: worst_group" if layout.group_by else "",
        trials=(8 if model else 3) * (1 + len(methods)) - 1,
        methods=", ".join(methods),
        bias_models=", ".join(["columns", *bias_models] if layout.shortcut_columns else bias_models),
        within=10.0 if layout.group_by else 1.0,
        select=select,
        test=tested,
        out_select=out_of_domain[0],
        out_test=out_of_domain[1],
        also=_quoted(names[1:]),
    )
    return first + rest
