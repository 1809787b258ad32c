"""Finds the rows of a scored set that the study also trains or selects on. They would flatter its score."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from raydebias.data import augment
from raydebias.data.labels import canonical, label_key
from raydebias.data.named_sets.published import PUBLISHED
from raydebias.data.pairs import Pairs, words
from raydebias.data.shortcuts.editing import REMOVED, Shortcut
from raydebias.data.spec import DataSpec
from raydebias.data.task import EvalSet, Task
from raydebias.errors import require

ENOUGH_ROWS = 100
LEAST_SHARE = 0.1  # of a set, that must remain once its leaks are left out
MAX_SHARED_WITH_TEST = 0.5  # of a selection set; real test sets repeat a few pairs of their development sets


@dataclass(frozen=True)
class Leak:
    """The numbers of the rows in one set that the study has seen elsewhere."""

    in_training: frozenset[int]
    in_selection: frozenset[int]
    near_added: frozenset[int]  # these rows have a sentence of an added pair
    by_design: bool  # a published set that holds a selection set, and is reported only to compare with papers

    @property
    def left_out(self) -> tuple[int, ...]:
        return () if self.by_design else tuple(sorted(self.in_training | self.in_selection | self.near_added))


@functools.lru_cache(65_536)  # a scored set is compared with several others
def _bare(text: str) -> str:
    return " ".join(words(unicodedata.normalize("NFKC", text))) or text.strip()


def _pair_keys(pairs: Pairs) -> list[tuple[str, str]]:
    """A key for each row, equal for rows that differ only in case, spacing, punctuation or an accent's encoding."""
    return [(_bare(premise), _bare(hypothesis)) for premise, hypothesis in pairs.texts()]


class SeenPairs:
    """The rows of some sets, to look for in another.

    Letter case and spacing never make a different pair. Punctuation does if the label differs too, as with :) and :(.
    """

    def __init__(self, sets: Iterable[Pairs]) -> None:
        self._rows_by_key = defaultdict(list)
        for pairs in sets:
            for key, texts, label in zip(_pair_keys(pairs), pairs.texts(), pairs.label, strict=True):
                self._rows_by_key[key].append((texts, label))

    def rows_of(self, scored: EvalSet) -> frozenset[int]:
        """The numbers of that set's rows that have been seen."""
        pairs = scored.pairs

        def is_same(row: int, seen_texts: tuple[str, str], seen_label: str) -> bool:
            texts = pairs.premise[row], pairs.hypothesis[row]
            is_spelt_alike = list(map(canonical, seen_texts)) == list(map(canonical, texts))
            labels = (pairs.label[row], *scored.classes[pairs.label[row]])
            return is_spelt_alike or label_key(seen_label) in map(label_key, labels)

        return frozenset(
            row
            for row, key in enumerate(_pair_keys(pairs))
            if any(is_same(row, *seen) for seen in self._rows_by_key.get(key, ()))
        )


def for_comparing(pairs: Pairs, shortcut: Shortcut | None) -> Pairs:
    """The set without the shortcut's words, so that rows which differ only in those are equal."""
    return shortcut.edited(pairs, REMOVED) if shortcut else pairs


def find_leaks(spec: DataSpec, task: Task, added: Pairs | None, seen_by_model: Iterable[Pairs] = ()) -> dict[str, Leak]:
    """The leaks in each scored set. Refuses a set of which too little would be left."""
    sets = {
        name: replace(scored, pairs=for_comparing(scored.pairs, task.shortcut)) for name, scored in task.sets.items()
    }
    _require_separate(spec, sets)
    trained = SeenPairs(for_comparing(pairs, task.shortcut) for pairs in (task.train, task.further, *seen_by_model))
    selected = SeenPairs(sets[name].pairs for name in spec.selection)
    sentences = augment.sentences_of([for_comparing(augment.new_rows(added), task.shortcut)] if added else [])
    on_an_axis = {spec.whole(name) for objective in spec.test_objectives for name in objective.sets}
    leaks = {}
    for name, scored in sets.items():
        texts = enumerate(scored.pairs.texts() if sentences else [])
        near_added = frozenset(row for row, pair in texts if augment.shares_a_sentence(pair, sentences))
        in_selection = frozenset() if name in spec.selection else selected.rows_of(scored)
        by_design = bool(in_selection) and is_published(spec, name) and spec.whole(name) not in on_an_axis
        leaks[name] = Leak(trained.rows_of(scored), in_selection, near_added, by_design)
        if on_an_axis:  # The one run of `train` has no axis, and may be scored on its own training rows.
            _require_enough(name, scored, leaks[name])
    return leaks


def is_published(spec: DataSpec, name: str) -> bool:
    return spec.whole(name) in PUBLISHED and spec.whole(name) not in spec.sets


def _require_separate(spec: DataSpec, sets: dict[str, EvalSet]) -> None:
    selection = {name: set(_pair_keys(sets[name].pairs)) for name in spec.selection}
    for test in (name for objective in spec.test_objectives for name in objective.sets):
        tested = set(_pair_keys(sets[test].pairs))
        for name, selected in selection.items():
            shared = len(selected & tested)
            require(
                shared <= MAX_SHARED_WITH_TEST * min(len(selected), len(tested)),
                f"The selection set {name} shares {shared:,} pairs with the test set {test}. To cut one set in "
                "two, add _select and _test to its name.",
            )


def _require_enough(name: str, scored: EvalSet, leak: Leak) -> None:
    whole = scored.pairs
    rest = scored.without(leak.left_out).pairs
    causes = {
        "are in the training set of the study or of its model": leak.in_training,
        "are in a selection set": leak.in_selection,
        "share a sentence with the added pairs": leak.near_added,
    }
    listed = " and ".join(f"{len(rows):,} {cause}" for cause, rows in causes.items() if rows)
    problem = f"Of the {len(whole):,} {whole.noun} of {name}, {listed}. They cannot count towards a score"
    advice = "Give a set that the model has not seen, and that the study neither trains nor selects on."
    enough = max(LEAST_SHARE * len(whole), min(ENOUGH_ROWS, len(whole) / 2))
    require(len(rest) >= enough, f"{problem}, and the {len(rest):,} that remain are too few. {advice}")
    lost = {*whole.label, *whole.group_sizes()} - {*rest.label, *rest.group_sizes()}
    require(not lost, f"{problem}, and no row of {' or '.join(sorted(lost))} remains. {advice}")
