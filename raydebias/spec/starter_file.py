"""Writes the commented study file that `raydebias init` starts a user's own data with."""

import json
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
from raydebias.spec.repair_recipe import Checkpoint, epochs_for, model_sections

_ENOUGH_STEPS = 900  # a small encoder needs about this many to learn a task, so small data gets more epochs
_MOST_EPOCHS = 5
_CPU_ROWS = 30_000
_CHALLENGE = "challenge/"

_DATA = """\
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
_USUAL_SEARCH = """\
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
_SHORTCUT_SEARCH = """\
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
    data: {{train_rows: {rows}}}  # at most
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
    """The data files that a user gave to `init`."""

    train: Path
    validation: Path | None
    test: Path | None
    challenges: Sequence[Path]
    is_unseen: bool = False  # The user says that the model to repair has seen no row of `train`.

    def named(self) -> dict[str, Path]:
        """Each file by the name of its set in the study file."""
        if self.validation:
            paths = {"own/train": self.train, "own/validation": self.validation}
        else:
            paths = {"own/rows": self.train}
        if self.test:
            paths["own/test"] = self.test
        if self.is_unseen:  # A study refuses to test a trained model on a cut of its training set, under that name.
            paths["own/unseen"] = self.train
        for number, path in enumerate(self.challenges, 1):
            stem = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")
            name = _CHALLENGE + (stem or str(number))
            paths[f"{name}-{number}" if name in paths else name] = path
        return paths

    @property
    def challenge_names(self) -> list[str]:
        return [name for name in self.named() if name.startswith(_CHALLENGE)]

    @property
    def held_out(self) -> tuple[str, str]:
        """The in-domain sets to select and to test on."""
        if self.is_unseen:
            return "own/unseen_validation", "own/unseen_holdout"
        if not self.validation:
            return "own/rows_validation", "own/rows_holdout"
        if not self.test:
            return "own/validation_select", "own/validation_test"
        return "own/validation", "own/test"


def study_file(
    out: Path, files: Files, layout: Layout, model: str | None, outputs: Sequence[str], words: Sequence[str] = ()
) -> str:
    """The text of the study file that will be saved at `out`.

    With `model`, the study repairs that checkpoint, and `outputs` may name its labels. With `words`, the study treats
    those words as a shortcut, and edits them.
    """
    if layout.group_by and not any(map(layout.is_label, layout.group_by)):
        layout = replace(layout, group_by=(*layout.group_by, "label"))  # a shortcut is a tie between column and label
    paths = files.named()
    contents = read_each(list(paths.values()), layout)
    training_pairs, _ = contents[files.train]
    require_trainable(training_pairs)
    labels = training_pairs.label_set()

    set_lines = []
    for name, path in paths.items():
        pairs, file_layout = contents[path]
        set_lines += _set_lines(name, os.path.relpath(path, out.parent), pairs, file_layout, labels)
    data = _DATA.format(
        file=" ".join(out.name.splitlines()),
        sets="\n".join(set_lines),
        labels=_quoted(labels),
        train="own/train" if files.validation else "own/rows_train",
    )
    search = _shortcut_search(files, words, bool(model)) if words else _usual_search(files, layout, bool(model))

    rows = len(training_pairs) if files.validation else len(training_pairs) * 3 // 5
    if model:
        checkpoint = Checkpoint.examined(model, outputs, labels)
        return data + search + model_sections(out, checkpoint, rows, may_know_only_shortcut=bool(words))
    epochs = min(_MOST_EPOCHS, epochs_for(_ENOUGH_STEPS, min(rows, _CPU_ROWS)))
    return data + search + _PROFILES.format(tiny=ModelConfig().name, rows=_CPU_ROWS, epochs=epochs)


def _set_lines(name: str, path: str, pairs: Pairs, layout: Layout, training_labels: Sequence[str]) -> list[str]:
    """The lines of one entry under `data.sets`."""
    is_challenge = name.startswith(_CHALLENGE)
    lines = [f"    {name}:", f"      path: {_quoted(path)}"]
    lines += [f"      {key}: {_quoted(value)}" for key, value in vars(layout).items() if value]
    lines += [f"      # {note}" for note in pairs.notes("this file")]
    try:
        eval_set(pairs, training_labels, {}, (), layout.label_names.values())
    except RaydebiasError:
        if not is_challenge:
            raise
        # A challenge set may have coarser labels than the training set, which only the user can match up.
        groups: dict[str, list[str]] = {label: [] for label in pairs.label_set() if label not in training_labels}
        lines.append(f"      groups: {_quoted(groups)}  # fill in the training labels that each of these covers")
    if is_challenge:
        lines.append("      # by: [COLUMN]  # break this set's scores down by a column")
    return lines


def _shortcut_search(files: Files, words: Sequence[str], is_repair: bool) -> str:
    select, test = files.held_out
    methods = ["none", "poe_distil" if is_repair else "poe", "group_dro", "dfr"]
    return _SHORTCUT_SEARCH.format(
        words=_quoted(words),
        select=select,
        test=test,
        also=_quoted([test, f"{test}_swapped", *files.challenge_names]),
        trials=len(methods) + 2,  # the baseline and the edits each get a second trial
        methods=", ".join(methods),
    )


def _usual_search(files: Files, layout: Layout, is_repair: bool) -> str:
    select, test = files.held_out
    challenges = files.challenge_names
    if challenges:
        out_select, out_test = f"{challenges[0]}_select", f"{challenges[0]}_test"
    elif layout.group_by:
        out_select, out_test = select, test  # the same rows, scored by their worst group
    else:
        out_select, out_test = f"{select}_hard", f"{test}_hard"

    methods = ["group_balanced", "group_dro", "jtt", "dfr"] if layout.group_by else ["poe", "dfl", "mce"]
    if is_repair:
        methods.insert(0, "poe_distil")
    bias_models = ["bow"] if layout.text else ["hypothesis_ngrams", "overlap", "bow"]
    if layout.shortcut_columns:
        bias_models.insert(0, "columns")
    trials_per_arm = 8 if is_repair else 3
    return _USUAL_SEARCH.format(
        word_reader="bag-of-words" if layout.text else "hypothesis-only",
        metric=", metric: worst_group" if layout.group_by else "",
        trials=trials_per_arm * (1 + len(methods)) - 1,  # the baseline's first run is on top of these
        methods=", ".join(methods),
        bias_models=", ".join(bias_models),
        within=10.0 if layout.group_by else 1.0,
        select=select,
        test=test,
        out_select=out_select,
        out_test=out_test,
        also=_quoted(challenges[1:]),
    )
