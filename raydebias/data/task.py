"""A study's data, loaded and checked: the training pairs, the label set and the sets to score."""

import functools
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from raydebias.data.catalogue import Catalogue, is_hans
from raydebias.data.groups import GROUP, group_warnings
from raydebias.data.labels import MISSING, canonical, label_among, label_key
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs, words
from raydebias.data.shortcuts.editing import EDITED, Shortcut, absence, require_telling
from raydebias.data.spec import DataSpec, OwnSet, declared, parts_of
from raydebias.errors import RaydebiasError, require

_SPARE_FURTHER_ROWS, _MOST_PASSES = 500_000, 10  # further rows are held in memory, repeats included
IMBALANCE_WARNING = 2.0  # commonest label over rarest


@dataclass(frozen=True)
class EvalSet:
    pairs: Pairs
    classes: dict[str, tuple[str, ...]]  # each label of this set -> the model's labels that count as it
    by: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ("accuracy",)  # that it is judged by

    def without(self, rows: Collection[int]) -> "EvalSet":
        return replace(self, pairs=self.pairs.take(sorted(set(range(len(self.pairs))) - set(rows)))) if rows else self


@dataclass(frozen=True)
class Task:
    train: Pairs
    whole_train: Pairs  # that those are a sample of
    further: Pairs  # the rows after those, for second stages and controls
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

    `stated` has the labels whose meaning the user has given, in label_names.
    """
    given = {
        label_key(name): tuple(label_among(member, labels) or canonical(member) for member in members)
        for name, members in groups.items()
    }
    classes = {}
    for label in pairs.label_set():
        if label_key(label) in given:
            classes[label] = given[label_key(label)]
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
    return EvalSet(pairs, classes, columns + (GROUP,) * (GROUP in pairs.extra))


def _require_clear_meaning(
    pairs: Pairs, classes: dict[str, tuple[str, ...]], labels: Sequence[str], stated: Collection[str]
) -> None:
    """Two-way sets such as MED call all that is not entailed neutral."""
    unused = set(labels).difference(*classes.values())
    require(
        set(classes) != {"entailment", "neutral"} or not unused or label_among("neutral", stated),
        f"{pairs.source} has only the labels entailment and neutral, and the model also answers "
        f"{' or '.join(sorted(unused))}. If its neutral stands for all that is not entailed, pass --label-names "
        "neutral=non-entailment. If any other answer is wrong there, pass --label-names neutral=neutral. In a study "
        "file, give the set label_names instead.",
    )


def named_eval_set(name: str, pairs: Pairs, labels: Sequence[str], own: dict[str, OwnSet]) -> EvalSet:
    about = declared(name, own)
    groups = about.layout.groups if isinstance(about.layout, OwnSet) else {}
    stated = about.layout.label_names.values() if name in own else pairs.label_set()
    return replace(eval_set(pairs, labels, groups, about.layout.by, stated), metrics=(about.metric,))


def load_task(
    spec: DataSpec,
    data_dir: Path | None,
    further_rows: Callable[[int], int] = lambda _: 0,
    mixed: Sequence[str] = (),
    catalogue: Catalogue | None = None,
) -> Task:
    """`further_rows` says how many to load after a given number of training rows.

    A command passes its `catalogue`, which holds its files and reading options.
    """
    # A label that the study names is a class, even one spelt like a missing value.
    catalogue = catalogue or Catalogue(
        data_dir, {name: _keeping(own, (*spec.labels, *own.groups)) for name, own in spec.sets.items()}
    )
    whole, absent = catalogue.pairs(spec.train), []
    if spec.shortcut:
        absent = require_telling(spec.shortcut, catalogue.stored(parts_of(spec.train, spec.sets)[0]))
        catalogue.shortcut = Shortcut(spec.shortcut, whole)
        whole = catalogue.shortcut.grouped(catalogue.shortcut.marked(whole))
    train, shortcut = splits.sample(whole, spec.train_rows), catalogue.shortcut
    require_trainable(train)
    wanted, most = further_rows(len(train)), _SPARE_FURTHER_ROWS + _MOST_PASSES * len(whole)
    require(
        wanted <= most,
        f"further_rows or search.stage_rows asks for {wanted:,} rows of {spec.train}, which has {len(whole):,}. The "
        f"limit is {most:,}. To go over the rows more often, raise epochs.",
    )
    further = splits.further(whole, len(train), wanted)
    labels = tuple(label_among(name, whole.label_set()) or canonical(name) for name in spec.labels) or whole.label_set()
    require(
        sorted(labels) == sorted(whole.label_set()),
        f"data.labels lists {', '.join(labels)}, but {whole.source} has {', '.join(whole.label_set())}.",
    )
    sets, full_rows = {}, {spec.train: len(whole)}
    for name in (*spec.selection, *spec.tests):
        base = parts_of(name, spec.sets)[0]
        if base in spec.sets:  # a cut may lack a label by chance, so the whole decides
            named_eval_set(base, catalogue.stored(base), labels, spec.sets)
        pairs = catalogue.pairs(name, train)
        pairs = shortcut.marked(pairs) if shortcut and not spec.edit_of(name) else pairs
        found = named_eval_set(name, pairs, labels, spec.sets)
        sets[name] = replace(found, metrics=(*spec.metrics_of(name), *found.metrics))
        require(len(found.classes) > 1 or "auc" not in sets[name].metrics, f"{name} has one label, so it has no AUC.")
    others = {name: catalogue.pairs(name, train) for name in mixed}
    for pairs in others.values():
        require_not_hans(pairs)
    uncut = [name for name in (spec.train, *sets) if parts_of(name, spec.sets)[0] == name]
    full_rows |= {name: rows for name in uncut if (rows := declared(name, spec.sets).rows)}
    stored = dict.fromkeys(parts_of(name, spec.sets)[0] for name in (spec.train, *sets, *mixed))
    left_out = [note for name in stored for note in catalogue.stored(name).notes(name)]
    warnings = (*left_out, *absence(absent, spec.train), *_imbalances(train, sets), *_lacking_labels(sets, labels))
    sizes = {"The training set": train.group_sizes()} | {
        name: scored.pairs.group_sizes() for name, scored in sets.items() if spec.edit_of(name) != EDITED
    }
    warnings += tuple(group_warnings({name: own for name, own in sizes.items() if own}))
    held_out = {n: sets[n].pairs if n == spec.whole(n) else catalogue.pairs(spec.whole(n), train) for n in sets}
    drawn_from = {name: len(held_out[name]) for name in sets if spec.whole(name) != name}
    drawn_from[spec.train] = len(whole)
    barred = tuple(held_out.values())
    return Task(train, whole, further, labels, sets, dict(full_rows), warnings, drawn_from, others, barred, shortcut)


def _keeping(own: OwnSet, labels: Sequence[str]) -> OwnSet:
    kept = {label: label for label in labels if MISSING.fullmatch(canonical(label))}
    return replace(own, label_names=kept | own.label_names)


def _lacking_labels(sets: dict[str, EvalSet], labels: Sequence[str]) -> list[str]:
    found = []
    for name, scored in sets.items():
        if lacking := [label for label in labels if not any(label in group for group in scored.classes.values())]:
            found.append(f"{name} has no row labelled {' or '.join(lacking)}, so that prediction is always wrong.")
    return found


def pair_keys(pairs: Pairs) -> list[tuple[str, str]]:
    """Equal for pairs that differ only in case, spacing, punctuation or how an accent is encoded."""
    plain = functools.cache(lambda text: " ".join(words(unicodedata.normalize("NFKC", text))) or text.strip())
    return [(plain(premise), plain(hypothesis)) for premise, hypothesis in pairs.texts()]


def _imbalances(train: Pairs, sets: dict[str, EvalSet]) -> list[str]:
    found = []
    by_accuracy = {name: scored.pairs for name, scored in sets.items() if scored.metrics[0] == "accuracy"}
    for name, pairs in {"the training set": train, **by_accuracy}.items():
        counts = pairs.label_counts()
        if max(counts.values()) > IMBALANCE_WARNING * min(counts.values()):
            listed = ", ".join(f"{label} {count:,}" for label, count in counts.items())
            found.append(f"Labels in {name} are far from balanced: {listed}.")
    return found
