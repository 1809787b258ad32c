"""A commented study file for a user's own files."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.data.pairs import Pairs, read_each
from raydebias.data.read.layout import Layout
from raydebias.data.task import eval_set, require_trainable
from raydebias.errors import RaydebiasError
from raydebias.models.config import ModelConfig
from raydebias.spec.repair_recipe import Checkpoint, model_part

_ENOUGH_STEPS = 900  # a small encoder needs about this many to learn a task, so small data gets more epochs
_CHALLENGE = "challenge/"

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
"""
_USUAL = """\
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
_WITH_WORDS = """\
  # This study takes these words to say nothing real about the label, so that editing them leaves every label right.
  shortcut: {words}
  # NAME_removed is a set without the words, so accuracy that came from them is no loss. In NAME_swapped they point
  # the other way. NAME_edited has each row as it is, removed and swapped, and the worst of the three counts.
  in_domain: {{select: {select}_removed, test: {test}_removed}}
  out_of_domain: {{select: {select}_edited, test: {test}_edited, metric: worst_group}}
  also: {also}  # reported, and never selected on

search:
  trials: {trials}  # shared equally with the baseline; run again with a larger --trials to extend
  methods: [{methods}]  # you can add jtt, group_balanced or any other
  augment: [remove, swap]  # the method none trains on the rows with the words removed, or swapped at random
  bias_models: [words]  # it reads those words and nothing else

confirm:
  within: 1.0  # the recommended configuration may cost this many points on the rows without the words
  each_method: false
  pareto: 0

"""
_PROFILES = """\
# train.lr and model.max_length follow the model. If you name another model, change or remove the range of lr.
profiles:  # gpu is chosen where there are several cards; cpu uses one card too
  cpu:
    model: {{name: {tiny}}}
    data: {{train_rows: 30000}}  # at most
    train: {{epochs: {epochs}}}
    search: {{ranges: {{lr: {{low: 1.0e-4, high: 1.0e-3, log: true}}}}}}  # for the baseline too
  gpu:
    model: {{name: FacebookAI/roberta-base}}
    train: {{epochs: 3}}
    search: {{ranges: {{lr: {{low: 5.0e-6, high: 5.0e-5, log: true}}}}}}
"""


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON is YAML


@dataclass(frozen=True)
class Files:
    train: Path
    validation: Path | None
    test: Path | None
    challenges: Sequence[Path]
    is_unseen: bool = False  # The user says that the model to repair has seen no row of `train`.

    def named(self) -> dict[str, Path]:
        given = {"own/train" if self.validation else "own/rows": self.train, "own/validation": self.validation}
        files = {name: path for name, path in (given | {"own/test": self.test}).items() if path}
        if self.is_unseen:  # A study refuses to test a trained model on a cut of its training set, under that name.
            files["own/unseen"] = self.train
        for number, path in enumerate(self.challenges, 1):
            name = _CHALLENGE + (re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-") or str(number))
            files[f"{name}-{number}" if name in files else name] = path
        return files

    @property
    def held_out(self) -> tuple[str, str]:
        """The in-domain sets to select and to test on."""
        if self.is_unseen:
            return "own/unseen_validation", "own/unseen_holdout"
        if not self.validation:
            return "own/rows_validation", "own/rows_holdout"
        return ("own/validation", "own/test") if self.test else ("own/validation_select", "own/validation_test")


def study_file(
    out: Path, files: Files, layout: Layout, model: str | None, outputs: Sequence[str], words: Sequence[str] = ()
) -> str:
    """With `model`, the study repairs that checkpoint, whose `outputs` may be named. `words` are to be edited."""
    if layout.group_by and not any(map(layout.is_label, layout.group_by)):
        layout = replace(layout, group_by=(*layout.group_by, "label"))  # a shortcut is a tie between column and label
    paths = files.named()
    read = read_each(list(paths.values()), layout)
    pairs = read[files.train][0]
    require_trainable(pairs)
    first = _TEMPLATE.format(
        file=" ".join(out.name.splitlines()),
        sets="\n".join(
            line for name, path in paths.items() for line in _set_lines(name, path, *read[path], pairs, out)
        ),
        labels=_quoted(pairs.label_set()),
        train="own/train" if files.validation else "own/rows_train",
    )
    challenges, (select, tested) = [name for name in paths if name.startswith(_CHALLENGE)], files.held_out
    if words:
        methods = ["none", "poe_distil" if model else "poe", "group_dro", "dfr"]
        search = _WITH_WORDS.format(
            words=_quoted(words),
            select=select,
            test=tested,
            also=_quoted([tested, f"{tested}_swapped", *challenges]),
            trials=len(methods) + 2,  # the baseline and the edits get a second
            methods=", ".join(methods),
        )
    else:
        search = _usual_search(layout, select, tested, challenges, bool(model))
    rows = len(pairs) if files.validation else len(pairs) * 3 // 5
    if model:
        return (
            first
            + search
            + model_part(out, Checkpoint.examined(model, outputs, pairs.label_set()), rows, relearns=bool(words))
        )
    steps = math.ceil(min(rows, 30_000) / 32)
    epochs = min(5, -(-_ENOUGH_STEPS // steps))
    return first + search + _PROFILES.format(tiny=ModelConfig().name, epochs=epochs)


def _set_lines(name: str, path: Path, own: Pairs, layout: Layout, train: Pairs, out: Path) -> list[str]:
    fields = {"path": os.path.relpath(path, out.parent), **{key: value for key, value in vars(layout).items() if value}}
    lines = [f"    {name}:", *(f"      {key}: {_quoted(value)}" for key, value in fields.items())]
    lines += [f"      # {note}" for note in own.notes("this file")]
    try:
        eval_set(own, train.label_set(), {}, (), layout.label_names.values())
    except RaydebiasError:
        if not name.startswith(_CHALLENGE):
            raise
        coarse: dict[str, list[str]] = {label: [] for label in own.label_set() if label not in train.label_set()}
        lines.append(f"      groups: {_quoted(coarse)}  # fill in the training labels that each of these covers")
    if name.startswith(_CHALLENGE):
        lines.append("      # by: [COLUMN]  # break this set's scores down by a column")
    return lines


def _usual_search(layout: Layout, select: str, tested: str, challenges: list[str], is_repair: bool) -> str:
    cut = "" if layout.group_by else "_hard"
    outside = (f"{challenges[0]}_select", f"{challenges[0]}_test") if challenges else (select + cut, tested + cut)
    methods = ["group_balanced", "group_dro", "jtt", "dfr"] if layout.group_by else ["poe", "dfl", "mce"]
    methods = ["poe_distil", *methods] if is_repair else methods
    bias_models = ["bow"] if layout.text else ["hypothesis_ngrams", "overlap", "bow"]
    return _USUAL.format(
        word_reader="bag-of-words" if layout.text else "hypothesis-only",
        metric=", metric: worst_group" if layout.group_by else "",
        trials=(8 if is_repair else 3) * (1 + len(methods)) - 1,
        methods=", ".join(methods),
        bias_models=", ".join(["columns", *bias_models] if layout.shortcut_columns else bias_models),
        within=10.0 if layout.group_by else 1.0,
        select=select,
        test=tested,
        out_select=outside[0],
        out_test=outside[1],
        also=_quoted(challenges[1:]),
    )
