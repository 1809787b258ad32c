"""How a study with runs may change: it can grow, and nothing that its runs saw can differ."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.methods._protocol import RESTRAINTS
from raydebias.plan.code_parts import is_built_in, parts_of
from raydebias.record.folder import Record
from raydebias.record.values import Manifest, Origin, Split, Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import plain
from raydebias.spec.space import Space
from raydebias.train.setting import BASELINE, Setting

TokenHasher = Callable[[Pairs], str]

_FREE_FIELDS = (
    "name", "description", "published", "resources", "probe", "grid", "data.also", "search.trials", "search.methods",
    "search.racing", "search.ablate", "model.gradient_checkpointing",
    "model.labels",  # the weights' hash covers them
    "model.trained_on", "confirm.seeds", "confirm.keep_weights", "confirm.each_method", "confirm.controls",
    "data.sets", "model.vectors",  # files may move, since their contents are compared
)  # fmt: skip
_MAY_GAIN_KEYS = ("search.ranges.", "search.default_bias_model.")
_MOST_CHANGES_LISTED = 8


class Comparison(NamedTuple):
    """One value as the study's runs had it, and as it is now."""

    subject: str
    was: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.subject} was {self.was} and is now {self.now}"


class PartChange(Enum):
    """How a method, bias model or transformation differs from the one that a study recorded."""

    VERSION = auto()
    SOURCE = auto()
    UNKNOWN = auto()  # there is no hash of its source to compare, so it may have changed


def grown_spec(record: Record, asked: StudySpec) -> StudySpec:
    """Returns the spec that was asked for, with whatever else the record has results of."""
    recorded = record.spec
    asked = _with_recorded_defaults(asked, recorded)
    _refuse_differences(record, _fixed_fields_that_differ(recorded, asked))
    asked = _with_recorded_restraints(asked, record)

    complete = record.where(status=Status.COMPLETE)
    scored_sets = [name for name in recorded.data.also if record.has_scored(name)]
    also = tuple(dict.fromkeys([*scored_sets, *asked.data.also]))
    data = replace(asked.data, also=also, sets=recorded.data.sets | asked.data.sets)

    tried_arms = dict.fromkeys(run.arm for run in complete if run.origin in (Origin.DEFAULT, Origin.SAMPLED))
    dropped_methods = tuple(arm for arm in tried_arms if arm not in (BASELINE, *asked.search.methods))
    ablated = recorded.search.ablate if any(run.origin == Origin.ABLATION for run in complete) else ()
    search = replace(
        asked.search,
        methods=asked.search.methods + dropped_methods,
        trials=max(asked.search.trials, _least_trials(record, asked)),
        ablate=tuple(dict.fromkeys([*ablated, *asked.search.ablate])),
    )

    listed = set(Space(asked).grid)
    dropped_entries = [run.setting for run in complete if run.origin == Origin.GRID and run.setting not in listed]
    grid = asked.grid + tuple(setting.as_given() for setting in dropped_entries)
    return replace(asked, data=data, search=search, grid=grid, probe=recorded.probe or asked.probe)


def grown_manifest(
    record: Record, new: Manifest, generated: Pairs | None, further: Pairs, hash_of_tokens: TokenHasher
) -> Manifest:
    """Adds the record's history to `new`, and refuses other data, tokens, model or code than its runs had."""
    old = record.manifest
    used_parts = _used_parts(record)
    part_changes = {part: change for part, change in changed_parts(old, new).items() if part in used_parts}
    vouched_for = [part for part, change in part_changes.items() if _version_vouches_for(part, change, old, new)]
    refused_parts = {part: change for part, change in part_changes.items() if part not in vouched_for}

    _require_same_edits(record, new)
    _require_known_code(record, new, [part for part, change in refused_parts.items() if change is PartChange.UNKNOWN])
    comparisons = [
        *_compare_models(old, new),
        *_compare_sets(record, new),
        *_compare_further_rows(record, further, hash_of_tokens),
        *_compare_generated_rows(old, generated, hash_of_tokens),
        *(_compare_part(part, change, old, new) for part, change in refused_parts.items()),
    ]
    _refuse_differences(record, comparisons)

    earlier_versions = old.earlier_versions
    if old.versions != new.versions and record.where(status=Status.COMPLETE):
        earlier_versions += (old.versions,)
    return replace(
        new,
        id=old.id,
        least_trials=_least_trials(record, new.spec),
        changed_code=tuple(dict.fromkeys([*old.changed_code, *vouched_for])),
        earlier_versions=earlier_versions,
    )


def changed_parts(old: Manifest, new: Manifest) -> dict[str, PartChange]:
    """Returns the parts in both manifests that are not known to be the same."""
    changes = {part: _change_of(part, old, new) for part in old.method_versions if part in new.method_versions}
    return {part: change for part, change in changes.items() if change}


def config_changes(old: dict[str, Any], new: dict[str, Any]) -> list[Comparison]:
    """Returns the values of a model's config.json that differ. There are none where the old ones were not recorded."""
    differences = _differences(old, new) if old else ()
    return [Comparison(f"{key} in the model's config.json", was, now) for key, was, now in differences]


def _refuse_differences(record: Record, comparisons: Iterable[Comparison]) -> None:
    changes = [comparison for comparison in comparisons if comparison.was != comparison.now]
    listed = "; ".join(map(str, changes[:_MOST_CHANGES_LISTED]))
    require(
        not changes,
        f"{record.folder} holds a different study: {listed}. A study can gain sets, methods, grid entries, ranges, "
        "trials and seeds, but what its runs saw cannot change. Undo the change, or choose another --out.",
    )


def _differences(old: Any, new: Any, path: str = "") -> Iterator[Comparison]:
    """Yields the leaves of two nested dicts that differ, each named by its dotted path."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield Comparison(path, old, new)


def _fixed_fields_that_differ(recorded: StudySpec, asked: StudySpec) -> Iterator[Comparison]:
    free_prefixes = tuple(f"{name}." for name in _FREE_FIELDS)
    if Path(asked.model.name).is_dir():  # a model's folder may move, since its weights are compared
        free_prefixes += ("model.name.",)
    for difference in _differences(plain(recorded), plain(asked)):
        is_free = f"{difference.subject}.".startswith(free_prefixes)
        is_added_key = difference.was is None and difference.subject.startswith(_MAY_GAIN_KEYS)
        if not is_free and not is_added_key:
            yield difference


def _with_recorded_defaults(asked: StudySpec, recorded: StudySpec) -> StudySpec:
    """A default is settled when a study is first opened, so a later release cannot change it."""
    model = replace(
        asked.model,
        max_length=asked.model.max_length or recorded.model.max_length,
        labels=asked.model.labels or recorded.model.labels,
    )
    train = replace(
        asked.train,
        lr=asked.train.lr or recorded.train.lr,
        bias_lr=asked.train.bias_lr or recorded.train.bias_lr,
        bias_epochs=asked.train.bias_epochs or recorded.train.bias_epochs,
    )
    return replace(asked, model=model, train=train)


def _with_recorded_restraints(asked: StudySpec, record: Record) -> StudySpec:
    """A grid entry that ran with no penalty or early stopping, by the study's conventions, goes on meaning that."""
    if not record.manifest.conventions.restraints_are_off:
        return asked
    begun = {run.setting for run in record.where()}

    def as_it_ran(setting: Setting) -> Setting:
        parameters = {name: value for name, value in setting.parameters.items() if name not in RESTRAINTS}
        unrestrained = replace(setting, parameters=parameters)
        return unrestrained if unrestrained in begun else setting

    asked_grid = Space(asked).grid
    recorded_grid = list(map(as_it_ran, asked_grid))
    if recorded_grid == asked_grid:
        return asked
    return replace(asked, grid=tuple(setting.as_given() for setting in recorded_grid))


def _least_trials(record: Record, spec: StudySpec) -> int:
    """An added method, or a baseline that can now be tuned, gets as many trials as the other methods have had."""
    space = Space(spec)
    added_arms = [method for method in space.methods if method not in record.spec.search.methods]
    if space.recipe_ranges.keys() - record.spec.search.ranges.keys():
        added_arms.append(BASELINE)

    trials_by_arm = Counter(run.arm for run in record.where() if run.is_trial)
    method_trials = [count for arm, count in trials_by_arm.items() if arm != BASELINE] or [0]
    fair_share = max(min(method_trials), max(method_trials) - 1)
    to_catch_up = sum(max(0, fair_share - trials_by_arm[arm]) for arm in added_arms)
    if not to_catch_up:
        return record.manifest.least_trials
    spent = trials_by_arm.total() - 1  # search.trials does not count the baseline's first run
    return max(record.manifest.least_trials, spent + to_catch_up)


def _compare_models(old: Manifest, new: Manifest) -> Iterator[Comparison]:
    source = "model.vectors, cut to the words of every set," if old.spec.model.vectors else "model.name"
    yield Comparison(f"the hash of the weights of {source}", old.model.hash, new.model.hash)
    yield from config_changes(old.model.config, new.model.config)


def _is_settled(record: Record, set_name: str) -> bool:
    """A set in data.also may still change until a run has scored it."""
    return set_name not in record.spec.data.also or record.has_scored(set_name)


def _compare_sets(record: Record, new: Manifest) -> Iterator[Comparison]:
    old = record.manifest
    for name, old_split in old.splits.items():
        if _is_settled(record, name):
            new_split = new.splits[name]
            yield from _compare_rows(f"the data in {name}", old_split, new_split.hash, new_split.tokens)
            yield Comparison(f"the grouping of labels in {name}", old_split.classes, new_split.classes)
    if old.bias_rows_hash and new.bias_rows_hash:
        yield Comparison("the hash of the frozen bias models' rows", old.bias_rows_hash, new.bias_rows_hash)


def _compare_further_rows(record: Record, further: Pairs, hash_of_tokens: TokenHasher) -> Iterator[Comparison]:
    recorded = record.manifest.further
    if recorded and any(run.setting.further_rows for run in record.where()):
        rows = further.take(range(recorded.rows))
        yield from _compare_rows("the sample of further rows", recorded, rows.digest(), hash_of_tokens(rows))


def _compare_generated_rows(
    old: Manifest, generated: Pairs | None, hash_of_tokens: TokenHasher
) -> Iterator[Comparison]:
    """Each kind may gain pairs, so only as many are compared as the study had."""
    if generated and old.augmentation:
        kinds = np.array(generated.extra["kind"])
        places = [place for kind, count in old.added_kinds.items() for place in np.flatnonzero(kinds == kind)[:count]]
        rows = generated.take(places)
        yield from _compare_rows("the set of generated pairs", old.augmentation, rows.digest(), hash_of_tokens(rows))


def _compare_rows(subject: str, recorded: Split, rows_hash: str, tokens_hash: str | None) -> Iterator[Comparison]:
    """Other rows give other tokens too, so the tokenizer is blamed only where the rows are the same."""
    yield Comparison(subject, recorded.hash, rows_hash)
    if recorded.hash == rows_hash and recorded.tokens:
        yield Comparison(f"the tokenizer's output for {subject}", recorded.tokens, tokens_hash)


def _require_same_edits(record: Record, new: Manifest) -> None:
    """What a shortcut takes in is learnt, by rules that a release may change."""
    old_splits = record.manifest.splits
    data = record.spec.data
    edited_sets = [name for name in (*data.selection, *data.tests) if data.edit_of(name) and _is_settled(record, name)]
    changed = [name for name in edited_sets if old_splits[name].hash != new.splits[name].hash]
    # An edit changes no label, so other labels show other data, which has a refusal of its own.
    has_other_labels = any(old_splits[name].labels != new.splits[name].labels for name in changed)
    require(
        not changed or has_other_labels,
        f"{record.folder} cannot grow, since the shortcut's edit now gives other rows in {', '.join(changed)}. Either "
        "the data has changed, or this release finds other spans for the words than the one that made those runs. "
        "The folder still opens. For a new study, choose another --out.",
    )


def _used_parts(record: Record) -> set[str]:
    """Returns the parts that have results: those of complete runs, and the transformations whose pairs are stored."""
    of_runs = {part for run in record.where(status=Status.COMPLETE) for part in parts_of(run.setting)}
    return of_runs | {f"transformation {kind}" for kind in record.manifest.added_kinds}


def _change_of(part: str, old: Manifest, new: Manifest) -> PartChange | None:
    has_hashes = part in old.source_hashes and part in new.source_hashes
    if not has_hashes and not is_built_in(part):
        return PartChange.UNKNOWN
    if old.method_versions[part] != new.method_versions[part]:
        return PartChange.VERSION
    if has_hashes:
        return PartChange.SOURCE if old.source_hashes[part] != new.source_hashes[part] else None
    has_other_tag = part in old.code and old.code[part] != new.code.get(part)
    return PartChange.UNKNOWN if has_other_tag else None


def _version_vouches_for(part: str, change: PartChange, old: Manifest, new: Manifest) -> bool:
    """A release raises a built-in part's version whenever its results change. An edit within one commit may not."""
    if not is_built_in(part) or change is PartChange.VERSION:
        return False
    return change is PartChange.UNKNOWN or _release(old) != _release(new)


def _release(manifest: Manifest) -> tuple[str | None, str]:
    commit = manifest.versions.get("commit") or ""
    return manifest.versions["raydebias"], commit.removesuffix("-dirty")


def _require_known_code(record: Record, new: Manifest, unknown_parts: list[str]) -> None:
    if all(part in new.source_hashes for part in unknown_parts):
        cause = "The study has no hash of that code, as when an earlier release began it. Finish it with that release"
    else:
        cause = "That code has no Python file, as in a notebook. Define it in a module"
    require(
        not unknown_parts,
        f"{record.folder} cannot go on, since nothing shows that {', '.join(unknown_parts)} has the code that its runs "
        f"had. The folder still opens. {cause}, or for a new study choose another --out.",
    )


def _compare_part(part: str, change: PartChange, old: Manifest, new: Manifest) -> Comparison:
    if change is PartChange.VERSION:
        return Comparison(f"the version of {part}", old.method_versions[part], new.method_versions[part])
    return Comparison(f"the code of {part}", old.source_hashes[part], new.source_hashes[part])
