"""How a study with runs may change: it can grow, and nothing that its runs saw can differ."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.methods._protocol import RESTRAINTS
from raydebias.plan.identity import is_built_in, parts_of
from raydebias.record.folder import Record
from raydebias.record.values import Manifest, Origin, Split, Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import plain
from raydebias.spec.space import Space
from raydebias.train.setting import BASELINE, Setting

_FREE = (
    "name", "description", "published", "resources", "probe", "grid", "data.also", "search.trials", "search.methods",
    "search.racing", "search.ablate", "model.gradient_checkpointing",
    "model.labels",  # the weights' hash covers them
    "model.trained_on", "confirm.seeds", "confirm.keep_weights", "confirm.each_method", "confirm.controls",
    "data.sets", "model.vectors",  # files may move, since their contents are compared
)  # fmt: skip
_MAY_BE_ADDED = ("search.ranges.", "search.default_bias_model.")


def _differences(old: Any, new: Any, where: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{where}.{key}".lstrip("."))
    elif old != new:
        yield where, old, new


def _refuse(record: Record, changes: list[tuple[str, Any, Any]]) -> None:
    listed = "; ".join(f"{where} was {old} and is now {new}" for where, old, new in changes[:8])
    require(
        not changes,
        f"{record.folder} holds a different study: {listed}. A study can gain sets, methods, grid entries, ranges, "
        "trials and seeds, but what its runs saw cannot change. Undo the change, or choose another --out.",
    )


def _with_recorded_defaults(asked: StudySpec, old: StudySpec) -> StudySpec:
    """A default is settled when a study is first opened, so a later release cannot change it."""
    model, train = asked.model, asked.train
    return replace(
        asked,
        model=replace(
            model, max_length=model.max_length or old.model.max_length, labels=model.labels or old.model.labels
        ),
        train=replace(
            train,
            lr=train.lr or old.train.lr,
            bias_lr=train.bias_lr or old.train.bias_lr,
            bias_epochs=train.bias_epochs or old.train.bias_epochs,
        ),
    )


def _with_recorded_restraints(asked: StudySpec, record: Record) -> StudySpec:
    """A grid entry that ran with no penalty or early stopping, when that was the default, goes on meaning that."""
    ran, grid = {run.setting for run in record.where()}, Space(asked).grid

    def as_it_ran(setting: Setting) -> Setting:
        off = replace(setting, parameters={k: v for k, v in setting.parameters.items() if k not in RESTRAINTS})
        return off if off in ran and record.manifest.conventions.restraints_are_off else setting

    recorded = list(map(as_it_ran, grid))
    return asked if recorded == grid else replace(asked, grid=tuple(setting.as_given() for setting in recorded))


def grown_spec(record: Record, asked: StudySpec) -> StudySpec:
    """The spec that was asked for, with whatever else the record has results of."""
    old, done = record.spec, record.where(status=Status.COMPLETE)
    asked = _with_recorded_defaults(asked, old)
    free = (*_FREE, "model.name") if Path(asked.model.name).is_dir() else _FREE
    changes = [
        (where, was, now)
        for where, was, now in _differences(plain(old), plain(asked))
        if not f"{where}.".startswith(tuple(f"{name}." for name in free))
        and not (was is None and where.startswith(_MAY_BE_ADDED))
    ]
    _refuse(record, changes)
    scored = [name for name in old.data.also if record.has_scored(name)]
    also = tuple(dict.fromkeys([*scored, *asked.data.also]))
    tried = [run.arm for run in done if run.origin in (Origin.DEFAULT, Origin.SAMPLED) and run.arm != BASELINE]
    methods = asked.search.methods + tuple(
        method for method in dict.fromkeys(tried) if method not in asked.search.methods
    )
    was_ablated = any(run.origin == Origin.ABLATION for run in done)
    ablate = tuple(dict.fromkeys([*(old.search.ablate if was_ablated else ()), *asked.search.ablate]))
    asked = _with_recorded_restraints(asked, record)
    trials = max(asked.search.trials, _least_trials(record, asked))
    listed = set(Space(asked).grid)
    return replace(
        asked,
        data=replace(asked.data, also=also, sets=old.data.sets | asked.data.sets),
        search=replace(asked.search, methods=methods, trials=trials, ablate=ablate),
        grid=asked.grid
        + tuple(run.setting.as_given() for run in done if run.origin == Origin.GRID and run.setting not in listed),
        probe=old.probe or asked.probe,
    )


def _least_trials(record: Record, spec: StudySpec) -> int:
    """An added method, or a baseline that can now be tuned, gets as many trials as the other methods have had."""
    counts = Counter(run.arm for run in record.where() if run.is_trial)
    space, spent = Space(spec), counts.total() - 1
    late = [method for method in space.methods if method not in record.spec.search.methods]
    if space.recipe_ranges.keys() - record.spec.search.ranges.keys():
        late.append(BASELINE)
    had = [count for arm, count in counts.items() if arm != BASELINE] or [0]
    to_catch_up = sum(max(0, max(min(had), max(had) - 1) - counts[arm]) for arm in late)
    return max(record.manifest.least_trials, spent + to_catch_up if to_catch_up else 0)


def changed_parts(old: Manifest, new: Manifest) -> dict[str, tuple[str, Any, Any]]:
    """The methods and bias models whose version or code differs. Loaded code compares only under one Python."""
    hashes = {"code, with its helpers,": (old.reached_code, new.reached_code), "code": (old.code, new.code)}
    comparable = hashes if old.versions["python"] == new.versions["python"] else {}
    return {
        name: (f"the {what} of {name}", was[name], now[name])
        for what, (was, now) in (comparable | {"version": (old.method_versions, new.method_versions)}).items()
        for name in was
        if name in now and was[name] != now[name]
    }


def config_changes(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    """There are none where the old values were not recorded."""
    return [(f"{key} in the model's config.json", was, now) for key, was, now in _differences(old or new, new)]


def _row_changes(name: str, old: Split, rows: str, tokens: str | None) -> list[tuple[str, Any, Any]]:
    if old.hash != rows:
        return [(name, old.hash, rows)]
    return [(f"the tokenizer's output for {name}", old.tokens, tokens)] if old.tokens else []


def grown_manifest(
    record: Record, new: Manifest, generated: Pairs | None, further: Pairs, hash_of_tokens: Callable[[Pairs], str]
) -> Manifest:
    """Refuses other data, tokens, weights, configuration or code than the record's runs had."""
    old, done = record.manifest, record.where(status=Status.COMPLETE)
    model = "model.vectors, cut to the words of every set," if old.spec.model.vectors else "model.name"
    changes: list[tuple[str, Any, Any]] = [(f"the hash of the weights of {model}", old.model.hash, new.model.hash)]
    changes += config_changes(old.model.config, new.model.config)
    for name, split in old.splits.items():
        if name not in old.spec.data.also or record.has_scored(name):
            changes += _row_changes(f"the data in {name}", split, new.splits[name].hash, new.splits[name].tokens)
            changes += [(f"the grouping of labels in {name}", split.classes, new.splits[name].classes)]
    if old.bias_rows_hash and new.bias_rows_hash:
        changes += [("the hash of the frozen bias models' rows", old.bias_rows_hash, new.bias_rows_hash)]
    if old.further and any(run.setting.further_rows for run in record.where()):
        rows_used = further.take(range(old.further.rows))
        changes += _row_changes(
            "the sample of further rows", old.further, rows_used.digest(), hash_of_tokens(rows_used)
        )
    if generated and old.augmentation:
        kinds = np.array(generated.extra["kind"])
        rows = [row for kind, n in (old.augmentation.kinds or {}).items() for row in np.flatnonzero(kinds == kind)[:n]]
        stored = generated.take(rows)
        changes += _row_changes("the set of generated pairs", old.augmentation, stored.digest(), hash_of_tokens(stored))
    # Another release or commit vouches for its own methods by their version numbers, so that is only noted.
    used = {part for run in done for part in parts_of(run.setting)}
    used |= {f"transformation {kind}" for kind in (old.augmentation and old.augmentation.kinds) or ()}  # its pairs stay
    edited = {name: change for name, change in changed_parts(old, new).items() if name in used}
    noted = [
        name
        for name in edited
        if is_built_in(name) and _release(old) != _release(new) and edited[name][0].startswith("the code")
    ]
    changes += [change for name, change in edited.items() if name not in noted]
    _require_same_edits(record, new)
    _refuse(record, [change for change in changes if change[1] != change[2]])
    return replace(
        new,
        id=old.id,
        reached_code=old.reached_code | new.reached_code,
        least_trials=_least_trials(record, new.spec),
        changed_code=tuple(dict.fromkeys([*old.changed_code, *noted])),
        earlier_versions=(*old.earlier_versions, *([old.versions] if old.versions != new.versions and done else [])),
    )


def _require_same_edits(record: Record, new: Manifest) -> None:
    """What a shortcut takes in is learnt, by rules that a release may change."""
    old, data = record.manifest, record.spec.data
    scored = [name for name in (*data.selection, *data.tests) if name not in data.also or record.has_scored(name)]
    edited = [name for name in scored if data.edit_of(name) and old.splits[name].hash != new.splits[name].hash]
    require(
        not edited or any(old.splits[name].labels != new.splits[name].labels for name in edited),
        f"{record.folder} cannot grow, since the shortcut's edit now gives other rows in {', '.join(edited)}. Either "
        "the data has changed, or this release finds other spans for the words than the one that made those runs. "
        "The folder still opens. For a new study, choose another --out.",
    )


def _release(manifest: Manifest) -> tuple[str | None, str]:
    return manifest.versions["raydebias"], (manifest.versions.get("commit") or "").removesuffix("-dirty")
