"""The `data` part of a study file, and what the names of its sets mean.

A name is a stored set, then any cuts, then any edit, then any sample, as in `own/reviews_test_swapped_sample500`.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from raydebias.data.groups import WORST_GROUP
from raydebias.data.named_sets.published import PANEL, PUBLISHED, Hub, Published
from raydebias.data.named_sets.sources import GENERATED
from raydebias.data.named_sets.splits import THREE_WAYS
from raydebias.data.objective import METRICS, OWN_METRIC, Objective
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import EDITED, REMOVED, SUFFIXES, SWAPPED, VERSIONS, require_few
from raydebias.errors import require, unknown

HANS_PARTS = ("hans/select", "hans/test")
COLLAPSE_RULES = ("argmax", "sum")
# A built-in name with another prefix yields to a user's set, so that adding a built-in set breaks no study file.
_RESERVED = ("snli/", "hans/", "mnli/", "fever/", "generated/")
# The share of its rows that each cut keeps. That of `hard` is only a typical value.
_CUT_SHARES = {"select": 0.2, "test": 0.8, "hard": 0.35} | {cut: len(fifths) / 5 for cut, fifths in THREE_WAYS.items()}
_CUT_SHARES |= {REMOVED: 1, SWAPPED: 1, EDITED: len(VERSIONS)}
MAX_SETS = 200
_SAMPLE = re.compile(r"(.+)_sample([1-9][0-9]{0,8})")


@dataclass(frozen=True)
class OwnSet(Layout):
    """A user's file or hub data set."""

    path: str | None = None
    hub: Hub | None = None
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a coarse label -> the training labels in it

    def __post_init__(self) -> None:
        super().__post_init__()
        require((self.path is None) != (self.hub is None), "Each of data.sets needs either path or hub.")


@dataclass(frozen=True)
class Axis:
    """One axis of the frontier: what the search sees, and what is reported. Several sets count by their mean."""

    select: str | tuple[str, ...]
    test: str | tuple[str, ...]
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        if self.metric not in (*METRICS, OWN_METRIC):
            raise unknown("metric", self.metric, (*METRICS, OWN_METRIC))
        for side in ("select", "test"):
            names = self.sets(side)
            require(names, f"An axis's {side} names no set.")
            object.__setattr__(self, side, names if len(names) > 1 else names[0])

    def sets(self, side: str) -> tuple[str, ...]:
        """The names of the sets on the side "select" or "test"."""
        names = getattr(self, side)
        return tuple(dict.fromkeys(with_panel([names] if isinstance(names, str) else names)))


@dataclass(frozen=True)
class DataSpec:
    train: str
    in_domain: Axis
    out_of_domain: Axis
    train_rows: int | None = None
    also: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    collapse: str = "argmax"
    sets: dict[str, OwnSet] = field(default_factory=dict)
    confident_first: dict[str, str] = field(default_factory=dict)  # a mixed set -> the bias model that orders its rows
    shortcut: tuple[str, ...] = ()  # words and phrases that should not matter
    protect: tuple[str, ...] = ()  # sets on which the pick may lose no more than confirm.within

    def __post_init__(self) -> None:
        require_few(self.shortcut)
        require(
            self.train_rows is None or self.train_rows > 1, f"data.train_rows must be over 1, not {self.train_rows}."
        )
        if self.collapse not in COLLAPSE_RULES:
            raise unknown("data.collapse rule", self.collapse, COLLAPSE_RULES)
        self._require_valid_names()
        object.__setattr__(self, "also", with_panel(self.also))
        object.__setattr__(self, "protect", with_panel(self.protect))
        # A protected test set can veto the pick once that is made, but must not choose it.
        vetoing = [name for name in self.protect if is_held_out(name, self.sets) and name not in self.tests]
        object.__setattr__(self, "also", (*self.also, *vetoing))
        count = len(self.selection) + len(self.tests)
        require(count <= MAX_SETS, f"The study scores {count:,} sets; the limit is {MAX_SETS}.")
        self._require_separate_roles()
        self._require_distinct_axes()
        for name in (*self.selection, *self.tests):
            self._require_scorable(name)

    def _require_valid_names(self) -> None:
        for name in self.sets:
            require(
                re.fullmatch(r"[A-Za-z0-9][\w-]*/[A-Za-z0-9][\w-]*", name, re.ASCII),
                f"The set name {name!r} must look like DATASET/SPLIT, in letters, digits, _ and -.",
            )
            is_taken = name.startswith(_RESERVED) and name in (*PUBLISHED, *GENERATED, *HANS_PARTS)
            require(not is_taken, f"The set name {name!r} is taken by a built-in set.")

    def _require_separate_roles(self) -> None:
        """Refuses a set that would serve for more than one of training, selection and testing."""
        require(not self.train.startswith("hans/"), "data.train: HANS is a test of shortcuts and is never trained on.")
        for name in (self.train, *self.selection):
            require(
                self.whole(name) not in map(self.whole, self.tests) and not is_held_out(name, self.sets),
                f"{name} is a test set, so nothing may be trained or selected on it.",
            )
        require_for_training(self.train, self.sets)
        require(not self.edit_of(self.train), "data.train cannot be an edited set. Use augment: remove or swap.")
        for name in self.tests:
            parts_of(name, self.sets)  # this refuses an unknown name
        require(
            self.whole(self.train) not in map(self.whole, self.selection),
            f"{self.train} is both the training set and a selection set.",
        )

    def _require_distinct_axes(self) -> None:
        for side, fault in {"select": "select on the same set", "test": "test alike"}.items():
            in_domain, out_of_domain = self._objectives(side)
            require(set(in_domain.parts) != set(out_of_domain.parts), f"data.in_domain and data.out_of_domain {fault}.")
            for sets in (in_domain.sets, out_of_domain.sets):
                require(len(set(map(self.whole, sets))) == len(sets), f"A mean has one set twice: {', '.join(sets)}.")

    def _require_scorable(self, name: str) -> None:
        self._require_as_many_texts(name)
        require(self.shortcut or not self.edit_of(name), f"{name} needs data.shortcut, to say which words to edit.")
        has_groups = declared(name, self.sets).layout.group_by or self.edit_of(name) == EDITED
        require(
            has_groups or WORST_GROUP not in self.metrics_of(name),
            f"{name} is scored by its worst group, so it needs group_by, such as group_by: [site, label].",
        )

    @property
    def layout(self) -> Layout:
        """The layout of the training set."""
        return declared(self.train, self.sets).layout

    def _require_as_many_texts(self, name: str) -> None:
        single, paired = (self.train, name) if self.layout.text else (name, self.train)
        require(
            bool(declared(name, self.sets).layout.text) == bool(self.layout.text),
            f"{single} has one text a row, and {paired} has two. Give every set its text, or none of them.",
        )

    def require_mixable(self, name: str) -> None:
        require_for_training(name, self.sets)
        self._require_as_many_texts(name)
        require(name != self.train, f"{name} is the training set. For more of its rows, use further_rows.")
        scored = map(self.whole, (*self.selection, *self.tests))
        require(not name.startswith("hans/"), "mix: HANS is a test of shortcuts and is never trained on.")
        require(self.whole(name) not in scored, f"{name} is scored in this study, so it cannot be mixed in.")

    def edit_of(self, name: str) -> str | None:
        return edit_of(name, self.sets)

    def whole(self, name: str) -> str:
        """The name without any `_sampleN`."""
        return sample_of(name, self.sets)[0]

    @property
    def objectives(self) -> tuple[Objective, Objective]:
        """What the search maximises: in domain, and out of domain."""
        return self._objectives("select")

    @property
    def test_objectives(self) -> tuple[Objective, Objective]:
        return self._objectives("test")

    def _objectives(self, side: str) -> tuple[Objective, Objective]:
        def objective(axis: Axis, role: str) -> Objective:
            sets = axis.sets(side)
            if axis.metric == OWN_METRIC:
                metrics = tuple(declared(name, self.sets).metric for name in sets)
            else:
                metrics = (axis.metric,) * len(sets)
            return Objective(sets, metrics, f"{role} {'selection' if side == 'select' else side}")

        return objective(self.in_domain, "in-domain"), objective(self.out_of_domain, "out-of-domain")

    def metrics_of(self, name: str) -> tuple[str, ...]:
        """The metrics by which some axis scores this set, or a sample of it."""
        parts = [part for axis in (*self.objectives, *self.test_objectives) for part in axis.parts]
        return tuple(part.metrics[0] for part in parts if self.whole(part.sets[0]) == self.whole(name))

    @property
    def validation(self) -> str:
        """The set on which a bias model is scored, and by which a method stops early."""
        edited = (name for name in self.selection if self.edit_of(name) == EDITED)
        return next(edited, self.in_domain.sets("select")[0])

    @property
    def selection(self) -> tuple[str, ...]:
        """The sets that the search may see."""
        on_axes = (*self.in_domain.sets("select"), *self.out_of_domain.sets("select"))
        return tuple(dict.fromkeys((*on_axes, *(name for name in self.protect if name not in self.tests))))

    @property
    def protected(self) -> tuple[Objective, ...]:
        """The objective of each protected set, which is its declared metric."""
        return tuple(Objective((name,), (declared(name, self.sets).metric,)) for name in self.protect)

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.in_domain.sets("test"), *self.out_of_domain.sets("test"), *self.also)))


def with_panel(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with `panel` or `panel_sampleN` spelt out as its sets."""
    expanded = []
    for name in names:
        if sample_of(name, {})[0] == "panel":
            expanded += [member + name.removeprefix("panel") for member in PANEL]
        else:
            expanded.append(name)
    return tuple(expanded)


def sample_of(name: str, own_sets: dict[str, OwnSet]) -> tuple[str, int | None]:
    """The set that NAME_sampleN is drawn from, and N. Any other name stands for itself."""
    match = None if name in own_sets else _SAMPLE.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)


def parts_of(name: str, own_sets: dict[str, OwnSet]) -> tuple[str, list[str]]:
    """The stored set behind a name, and the cuts (hard, select, test) to make in it, in order, before any sample."""
    name = sample_of(name, own_sets)[0]
    if name in HANS_PARTS:
        return "hans/evaluation", [name.removeprefix("hans/")]
    stored_names = [*own_sets, *PUBLISHED, *GENERATED]
    base = name
    cuts: list[str] = []
    while base not in stored_names:
        base, _, cut = base.rpartition("_")
        if cut not in _CUT_SHARES:
            raise unknown("data set", name, [*stored_names, *HANS_PARTS])
        cuts.insert(0, cut)
    require(set(cuts[:-1]).isdisjoint(SUFFIXES), f"In {name}, only _sampleN may follow _removed, _swapped or _edited.")
    return base, cuts


def edit_of(name: str, own_sets: dict[str, OwnSet]) -> str | None:
    """The edit of the shortcut that a name asks for, such as "swapped", if any."""
    _, cuts = parts_of(name, own_sets)
    return next((cut for cut in cuts if cut in SUFFIXES), None)


def declared(name: str, own_sets: dict[str, OwnSet]) -> Published:
    """What is known of the stored set behind a name, without reading it."""
    base, _ = parts_of(name, own_sets)
    if base in own_sets:
        return Published(None, None, layout=own_sets[base])
    return PUBLISHED.get(base, Published(None, None))


def likely_rows(name: str, own_sets: dict[str, OwnSet], if_unknown: int) -> int:
    """An estimate of a set's size, made without reading it."""
    _, cuts = parts_of(name, own_sets)
    _, sample_rows = sample_of(name, own_sets)
    stored_rows = declared(name, own_sets).rows or if_unknown
    rows = stored_rows * math.prod(_CUT_SHARES[cut] for cut in cuts)
    return round(min(rows, sample_rows or rows))


def require_for_training(name: str, own_sets: dict[str, OwnSet]) -> None:
    """Refuses a test set for training. Its development part may be selected on, but is refused too."""
    is_test_set = is_held_out(name, own_sets) or declared(name, own_sets).no_development_split
    require(not is_test_set, f"{name} is a test set, so nothing may be trained on it.")


def is_held_out(name: str, own_sets: dict[str, OwnSet]) -> bool:
    """Whether a set is only for testing, so that nothing may be selected on it."""
    stored = declared(name, own_sets)
    cuts = [cut for cut in parts_of(name, own_sets)[1] if cut not in SUFFIXES]
    is_for_development = sample_of(name, own_sets)[0] == "hans/select" or (
        stored.no_development_split and cuts == ["select"]
    )
    return ("test" in cuts or "holdout" in cuts or stored.held_out) and not is_for_development
