"""Reads and checks all the rows that a study needs. A dry run does this too, so the two refuse the same things."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.audit.leftovers import check_edit
from raydebias.data import augment
from raydebias.data.catalogue import Catalogue
from raydebias.data.leaks import Leak, find_leaks
from raydebias.data.pairs import Pairs
from raydebias.data.seen_rows import SeenRows
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.data.spec import parts_of
from raydebias.data.task import Task, load_task
from raydebias.errors import require
from raydebias.plurals import counted
from raydebias.record.folder import Record
from raydebias.record.values import Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.mix_order import ordered_for_mixing
from raydebias.train.rows import Sizes
from raydebias.train.setting import Setting

_LEAST_TEST_ROWS = 6  # With fewer, even a gain on every row has a sign test's p above 0.05.


@dataclass(frozen=True)
class StudyData:
    task: Task
    settings: list[Setting]  # They cover every method, bias model and kind of added row that a run can need.
    added: Pairs | None  # The pairs that are generated or mixed in.
    leaks: dict[str, Leak]
    warnings: list[str]
    edit_check: EditCheck | None = None  # What the edit of data.shortcut leaves behind.


def gather_data(spec: StudySpec, data_dir: Path | None, earlier: Record | None) -> StudyData:
    """Loads a study's rows, and checks that its test sets can tell models apart."""
    data = load_rows(spec, data_dir, earlier)
    task = data.task
    if not earlier:  # A folder with runs goes on as it began.
        _require_enough_test_rows(spec, data)
    leak_warnings = [
        f"{len(leak.left_out):,} of the {len(task.sets[name].pairs):,} {task.train.noun} in {name} are left out of "
        "its score, since the study also trains or selects on them, or its model has seen them."
        for name, leak in data.leaks.items()
        if leak.left_out
    ]
    warnings = data.warnings + leak_warnings
    edit_check = check_edit(spec.data.shortcut, task.whole_train) if spec.data.shortcut else None
    if edit_check and edit_check.leftovers:
        warnings.append(f"This study can recommend nothing: {edit_check.in_words()}.")
    return replace(data, warnings=warnings, edit_check=edit_check)


def load_rows(
    spec: StudySpec,
    data_dir: Path | None,
    earlier: Record | None,
    catalogue: Catalogue | None = None,
    also_held_out: Sequence[Pairs] = (),
) -> StudyData:
    """Samples the training rows, makes the added pairs, and finds the scored rows that must not count.

    `catalogue` holds the files that a command has named. No added pair has a sentence of a scored set or of
    `also_held_out`.
    """
    space = Space(spec)
    settings = list(space.reachable)
    mixed_sets = space.mixed_sets()
    recorded_further_rows = 0
    if earlier:
        settings += [run.setting for run in earlier.where(status=Status.COMPLETE)]
        settings += _settings_for_stored_pairs(earlier)
        mixed_sets = list(dict.fromkeys([*mixed_sets, *earlier.manifest.mixed_sets]))
        recorded_further_rows = earlier.manifest.further.rows if earlier.manifest.further else 0

    def further_rows(training_rows: int) -> int:
        return max(recorded_further_rows, space.most_further_rows(training_rows))

    task = load_task(spec.data, data_dir, further_rows, mixed_sets, catalogue)
    for setting in settings:
        setting.training(spec.train).require_few_steps(Sizes(len(task.train)).count(setting.rows))

    warnings = list(task.warnings)
    added = None
    additions = [addition for setting in settings for addition in setting.added]
    if additions:
        stored_pairs = earlier.paths.generated if earlier and earlier.manifest.augmentation else None
        mixed = ordered_for_mixing(task, spec.data.confident_first)
        held_out = (*task.held_out, *also_held_out)
        added = augment.generate(
            task.train, task.labels, additions, stored_pairs, held_out, mixed, task.whole_train, task.shortcut
        )
        warnings += augment.shortfalls(added, additions)

    seen_by_model = _rows_seen_by_model(spec, catalogue or Catalogue(data_dir, spec.data.sets))
    return StudyData(task, settings, added, find_leaks(spec.data, task, added, seen_by_model), warnings)


def _rows_seen_by_model(spec: StudySpec, catalogue: Catalogue) -> list[Pairs]:
    """The scored sets' rows that the starting model was trained on, as they were before any edit."""
    seen = SeenRows.of(spec.model.name)
    if not seen.hashes:
        return []
    scored_sets = (*spec.data.selection, *spec.data.tests)
    sources = dict.fromkeys(parts_of(name, spec.data.sets)[0] for name in scored_sets)
    return [seen.among(catalogue.stored(name)) for name in sources]


def _require_enough_test_rows(spec: StudySpec, data: StudyData) -> None:
    for objective in spec.data.test_objectives:
        for name in objective.sets:
            rows = len(data.task.sets[name].pairs) - len(data.leaks[name].left_out)
            require(
                rows >= _LEAST_TEST_ROWS,
                f"The test set {name} has {counted(rows, 'row')}, which can show no difference between two models. "
                f"Give one with at least {_LEAST_TEST_ROWS}; a few hundred are needed to see a difference of five "
                "points.",
            )


def _settings_for_stored_pairs(earlier: Record) -> list[Setting]:
    """Settings that ask for the pairs that the folder holds, so that it keeps them under any later lexicon."""
    stored = earlier.manifest.augmentation
    if not (stored and stored.kinds):
        return []
    settings = []
    for kind, count in stored.kinds.items():
        key = "mix" if kind in earlier.manifest.mixed_sets else "augment"
        settings.append(Setting(added=(augment.Augmentation((kind,), count, key),)))
    return settings
