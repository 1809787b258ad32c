"""A study's data, loaded and checked: the training pairs, the label set and the sets to score."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from raydebias.data.catalogue import Catalogue, is_hans
from raydebias.data.groups import GROUP, group_warnings
from raydebias.data.labels import MISSING, canonical, label_among, label_key
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.shortcuts.editing import EDITED, Shortcut, absence, require_telling
from raydebias.data.spec import DataSpec, OwnSet, declared, parts_of
from raydebias.errors import RaydebiasError, require

# Further rows are held in memory, repeats included, so their number is limited.
_SPARE_FURTHER_ROWS = 500_000
_MOST_PASSES = 10
IMBALANCE_WARNING = 2.0  # the ratio of the commonest label's rows to the rarest's


@dataclass(frozen=True)
class EvalSet:
    """A set to score a model on."""

    pairs: Pairs
    classes: dict[str, tuple[str, ...]]  # each label of this set -> the model's labels that count as it
    by: tuple[str, ...] = ()  # the columns that its scores are broken down by
    metrics: tuple[str, ...] = ("accuracy",)  # the metrics that it is judged by

    def without(self, rows: Collection[int]) -> "EvalSet":
        if not rows:
            return self
        kept = sorted(set(range(len(self.pairs))) - set(rows))
        return replace(self, pairs=self.pairs.take(kept))


@dataclass(frozen=True)
class Task:
    train: Pairs
    whole_train: Pairs  # the set that `train` is a sample of
    further: Pairs  # the rows that follow `train`, for second stages and controls
    labels: tuple[str, ...]
    sets: dict[str, EvalSet]
    full_rows: dict[str, int | None]  # the size of each whole set, where known
    warnings: tuple[str, ...] = ()
    drawn_from: dict[str, int] = field(default_factory=dict)  # a sampled set's labelled rows, before sampling
    mixed: dict[str, Pairs] = field(default_factory=dict)  # the sets that runs mix in
    held_out: tuple[Pairs, ...] = ()  # every scored set, whole: no added pair may have a sentence of these
    shortcut: Shortcut | None = None

    def rows_for_bias(self, most: int | None) -> Pairs:
        return splits.sample(self.whole_train, most)


def require_not_hans(pairs: Pairs) -> None:
    require(not is_hans(pairs), f"{pairs.source} is HANS, which is a test of shortcuts and is never trained on.")


def require_trainable(train: Pairs) -> None:
    require_not_hans(train)
    require(len(train.label_set()) > 1, f"The training rows of {train.source} have only one label.")


def eval_set(
    pairs: Pairs,
    labels: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    by: Sequence[str],
    stated: Collection[str] = (),
) -> EvalSet:
    """Matches a set's labels to a model's by name. `non-X` and `not X` cover every label but X.

    `groups` says which of the model's labels a coarse label covers. `stated` has the labels whose meaning the user has
    given in label_names.
    """
    members_of = {
        label_key(name): tuple(label_among(member, labels) or canonical(member) for member in members)
        for name, members in groups.items()
    }
    classes = {}
    for label in pairs.label_set():
        if label_key(label) in members_of:
            classes[label] = members_of[label_key(label)]
        elif same := label_among(label, labels):
            classes[label] = (same,)
        elif negated := label_among(label_key(label).removeprefix("non "), labels):
            classes[label] = tuple(other for other in labels if other != negated)
        else:
            raise RaydebiasError(
                f"{pairs.source} has the label {label!r}, which is not one of {', '.join(labels)}. "
                "Rename it with label_names, or list the labels that it covers under groups."
            )
    for label, group in classes.items():
        require(
            group, f"Under groups, list the labels that {label!r} of {pairs.source} covers, from {', '.join(labels)}."
        )
    members = [member for group in classes.values() for member in group]
    require(
        set(members) <= set(labels) and len(set(members)) == len(members),
        f"The labels of {pairs.source} must each cover different ones of {', '.join(labels)}, not {classes}.",
    )
    _require_clear_meaning(pairs, classes, labels, [*stated, *groups])
    columns = tuple(by) or (("heuristic", "subcase") if is_hans(pairs) else ())
    if GROUP in pairs.extra:
        columns += (GROUP,)
    return EvalSet(pairs, classes, columns)


def _require_clear_meaning(
    pairs: Pairs, classes: dict[str, tuple[str, ...]], labels: Sequence[str], stated: Collection[str]
) -> None:
    """Refuses a two-way set whose neutral may mean all that is not entailed, as MED's does."""
    unused = set(labels).difference(*classes.values())
    require(
        set(classes) != {"entailment", "neutral"} or not unused or label_among("neutral", stated),
        f"{pairs.source} has only the labels entailment and neutral, and the model also answers "
        f"{' or '.join(sorted(unused))}. If its neutral stands for all that is not entailed, pass --label-names "
        "neutral=non-entailment. If any other answer is wrong there, pass --label-names neutral=neutral. In a study "
        "file, give the set label_names instead.",
    )


def named_eval_set(name: str, pairs: Pairs, labels: Sequence[str], own_sets: dict[str, OwnSet]) -> EvalSet:
    """As `eval_set`, with the groups, breakdowns and metric that are declared for the set of that name."""
    stored = declared(name, own_sets)
    groups = stored.layout.groups if isinstance(stored.layout, OwnSet) else {}
    stated = stored.layout.label_names.values() if name in own_sets else pairs.label_set()
    return replace(eval_set(pairs, labels, groups, stored.layout.by, stated), metrics=(stored.metric,))


def load_task(
    spec: DataSpec,
    data_dir: Path | None,
    further_rows: Callable[[int], int] = lambda _: 0,
    mixed: Sequence[str] = (),
    catalogue: Catalogue | None = None,
) -> Task:
    """Reads and checks every set of a study.

    `further_rows` gives the number of further rows that the study needs, from the number of training rows. A command
    passes its `catalogue`, which holds its files and reading options.
    """
    if catalogue is None:
        own_sets = {name: _keeping_named_labels(own_set, spec.labels) for name, own_set in spec.sets.items()}
        catalogue = Catalogue(data_dir, own_sets)
    whole_train = catalogue.pairs(spec.train)
    absent_words = []
    if spec.shortcut:
        absent_words = require_telling(spec.shortcut, catalogue.stored(parts_of(spec.train, spec.sets)[0]))
        catalogue.shortcut = Shortcut(spec.shortcut, whole_train)
        whole_train = catalogue.shortcut.grouped(catalogue.shortcut.marked(whole_train))
    train = splits.sample(whole_train, spec.train_rows)
    require_trainable(train)
    further = _further(spec, whole_train, len(train), further_rows(len(train)))
    labels = _labels(spec, whole_train)
    sets = {name: _scored_set(name, spec, catalogue, train, labels) for name in (*spec.selection, *spec.tests)}
    mixed_sets = {name: catalogue.pairs(name, train) for name in mixed}
    for pairs in mixed_sets.values():
        require_not_hans(pairs)

    stored_names = dict.fromkeys(parts_of(name, spec.sets)[0] for name in (spec.train, *sets, *mixed))
    warnings = (
        *(note for name in stored_names for note in catalogue.stored(name).notes(name)),
        *absence(absent_words, spec.train),
        *_imbalance_warnings(train, sets),
        *_lacking_label_warnings(sets, labels),
        *_group_warnings(spec, train, sets),
    )
    unsampled = {name: scored.pairs for name, scored in sets.items()}
    drawn_from = {}
    for name in sets:
        if spec.whole(name) != name:
            unsampled[name] = catalogue.pairs(spec.whole(name), train)
            drawn_from[name] = len(unsampled[name])
    drawn_from[spec.train] = len(whole_train)
    return Task(
        train=train,
        whole_train=whole_train,
        further=further,
        labels=labels,
        sets=sets,
        full_rows={spec.train: len(whole_train), **_published_sizes(spec, (spec.train, *sets))},
        warnings=warnings,
        drawn_from=drawn_from,
        mixed=mixed_sets,
        held_out=tuple(unsampled.values()),
        shortcut=catalogue.shortcut,
    )


def _keeping_named_labels(own_set: OwnSet, labels: Sequence[str]) -> OwnSet:
    """A label that the study names is a class, even one that is spelt like a missing value."""
    kept = {label: label for label in (*labels, *own_set.groups) if MISSING.fullmatch(canonical(label))}
    return replace(own_set, label_names=kept | own_set.label_names)


def _further(spec: DataSpec, whole_train: Pairs, after: int, rows: int) -> Pairs:
    limit = _SPARE_FURTHER_ROWS + _MOST_PASSES * len(whole_train)
    require(
        rows <= limit,
        f"further_rows or search.stage_rows asks for {rows:,} rows of {spec.train}, which has {len(whole_train):,}. "
        f"The limit is {limit:,}. To go over the rows more often, raise epochs.",
    )
    return splits.further(whole_train, after, rows)


def _labels(spec: DataSpec, whole_train: Pairs) -> tuple[str, ...]:
    """The training set's labels, in the order of data.labels if that is given."""
    present = whole_train.label_set()
    labels = tuple(label_among(name, present) or canonical(name) for name in spec.labels) or present
    require(
        sorted(labels) == sorted(present),
        f"data.labels lists {', '.join(labels)}, but {whole_train.source} has {', '.join(present)}.",
    )
    return labels


def _scored_set(name: str, spec: DataSpec, catalogue: Catalogue, train: Pairs, labels: Sequence[str]) -> EvalSet:
    base, _ = parts_of(name, spec.sets)
    if base in spec.sets:  # a cut may lack a label by chance, so the labels of the whole file are checked
        named_eval_set(base, catalogue.stored(base), labels, spec.sets)
    pairs = catalogue.pairs(name, train)
    if catalogue.shortcut and not spec.edit_of(name):
        pairs = catalogue.shortcut.marked(pairs)
    scored = named_eval_set(name, pairs, labels, spec.sets)
    metrics = (*spec.metrics_of(name), *scored.metrics)
    require(len(scored.classes) > 1 or "auc" not in metrics, f"{name} has one label, so it has no AUC.")
    return replace(scored, metrics=metrics)


def _published_sizes(spec: DataSpec, names: Sequence[str]) -> dict[str, int]:
    """The size that its publisher gives for each of these sets that is used whole."""
    sizes = {name: declared(name, spec.sets).rows for name in names if parts_of(name, spec.sets)[0] == name}
    return {name: rows for name, rows in sizes.items() if rows}


def _imbalance_warnings(train: Pairs, sets: dict[str, EvalSet]) -> list[str]:
    warnings = []
    judged_by_accuracy = {name: scored.pairs for name, scored in sets.items() if scored.metrics[0] == "accuracy"}
    for name, pairs in {"the training set": train, **judged_by_accuracy}.items():
        counts = pairs.label_counts()
        if max(counts.values()) > IMBALANCE_WARNING * min(counts.values()):
            listed = ", ".join(f"{label} {count:,}" for label, count in counts.items())
            warnings.append(f"Labels in {name} are far from balanced: {listed}.")
    return warnings


def _lacking_label_warnings(sets: dict[str, EvalSet], labels: Sequence[str]) -> list[str]:
    warnings = []
    for name, scored in sets.items():
        lacking = [label for label in labels if not any(label in group for group in scored.classes.values())]
        if lacking:
            warnings.append(f"{name} has no row labelled {' or '.join(lacking)}, so that prediction is always wrong.")
    return warnings


def _group_warnings(spec: DataSpec, train: Pairs, sets: dict[str, EvalSet]) -> list[str]:
    # An edited set's groups are its versions, which the other sets cannot have.
    comparable = {name: scored.pairs for name, scored in sets.items() if spec.edit_of(name) != EDITED}
    sizes = {name: pairs.group_sizes() for name, pairs in {"The training set": train, **comparable}.items()}
    return group_warnings({name: group_sizes for name, group_sizes in sizes.items() if group_sizes})
