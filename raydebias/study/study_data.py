"""Reads and checks all the rows that a study needs. A dry run does this too, so the two refuse the same things."""

from dataclasses import dataclass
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
from raydebias.record.folder import Record
from raydebias.record.values import Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.mix_order import ordered_for_mixing
from raydebias.train.setting import Setting

_LEAST_TEST_ROWS = 6  # with fewer, even a gain on every row has a sign test's p above 0.05


@dataclass(frozen=True)
class StudyData:
    task: Task
    settings: list[Setting]  # they cover every method, bias model and augmentation that a run can need
    added: Pairs | None  # generated and mixed in
    leaks: dict[str, Leak]
    warnings: list[str]
    edit_check: EditCheck | None = None  # of data.shortcut


def gather_data(spec: StudySpec, data_dir: Path | None, earlier: Record | None) -> StudyData:
    space = Space(spec)
    had = earlier.manifest.further.rows if earlier and earlier.manifest.further else 0
    mixed = dict.fromkeys([*space.mixed_sets(), *(earlier.manifest.mixed_sets if earlier else ())])
    task = load_task(spec.data, data_dir, lambda rows: max(had, space.most_further_rows(rows)), list(mixed))
    settings = space.reachable()
    if earlier:
        settings += [run.setting for run in earlier.where(status=Status.COMPLETE)] + _of_stored_pairs(earlier)
    added, warnings = None, list(task.warnings)
    if wanted := [addition for setting in settings for addition in setting.added]:
        kept = earlier.paths.generated if earlier and earlier.manifest.augmentation else None
        ordered = ordered_for_mixing(task, spec.data.confident_first)
        added = augment.generate(
            task.train, task.labels, wanted, kept, task.held_out, ordered, task.whole_train, task.shortcut
        )
        warnings += augment.shortfalls(added, wanted)
    leaks = find_leaks(spec.data, task, added, _seen_by_model(spec, data_dir))
    if not earlier:  # a folder with runs goes on as it began
        _require_testable(spec, task, leaks)
    warnings += [
        f"{len(leak.left_out):,} of the {len(task.sets[name].pairs):,} {task.train.noun} in {name} are left out of "
        "its score, since the study also trains or selects on them, or its model has seen them."
        for name, leak in leaks.items()
        if leak.left_out
    ]
    check = check_edit(spec.data.shortcut, task.whole_train) if spec.data.shortcut else None
    if check and check.leftovers:
        warnings.append(f"This study can recommend nothing: {check.in_words()}.")
    return StudyData(task, settings, added, leaks, warnings, check)


def _seen_by_model(spec: StudySpec, data_dir: Path | None) -> list[Pairs]:
    """The scored sets' rows that the starting model was trained on, as they were before any edit."""
    seen, data = SeenRows.of(spec.model.name), spec.data
    sources = dict.fromkeys(parts_of(name, data.sets)[0] for name in (*data.selection, *data.tests))
    return [seen.among(Catalogue(data_dir, data.sets).stored(name)) for name in sources if seen.hashes]


def _require_testable(spec: StudySpec, task: Task, leaks: dict[str, Leak]) -> None:
    for name in (name for objective in spec.data.test_objectives for name in objective.sets):
        rows = len(task.sets[name].pairs) - len(leaks[name].left_out)
        require(
            rows >= _LEAST_TEST_ROWS,
            f"The test set {name} has {rows} row(s), which can show no difference between two models. Give one with "
            f"at least {_LEAST_TEST_ROWS}; a few hundred are needed to see a difference of five points.",
        )


def _of_stored_pairs(earlier: Record) -> list[Setting]:
    """Pairs that were made before stay, so that a study trains on the same ones under any later lexicon."""
    if not (stored := earlier.manifest.augmentation):
        return []
    keys = dict.fromkeys(stored.kinds or (), "augment") | dict.fromkeys(earlier.manifest.mixed_sets, "mix")
    return [Setting(added=(augment.Augmentation((k,), count, keys[k]),)) for k, count in (stored.kinds or {}).items()]
