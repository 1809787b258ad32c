"""What a study confirms so that its own choices can be read: step-matched controls, and ablations."""

from dataclasses import dataclass
from typing import Any

from raydebias.analysis.selection import search_of
from raydebias.data.augment import KEYS, added_in
from raydebias.record.folder import Record
from raydebias.record.values import Run, as_trained
from raydebias.spec.fields import BASELINE
from raydebias.train.recipe import SEARCHABLE

Values = dict[str, Any]  # a stored setting
_ADDING = (*KEYS, *(f"{key}_pairs" for key in KEYS))


@dataclass(frozen=True)
class Companion:
    setting: Values
    reason: str


def _added_rows(record: Record, setting: Values) -> int:
    made = (record.manifest.augmentation and record.manifest.augmentation.kinds) or {}
    return sum(min(count, made.get(kind, 0)) for each in added_in(setting) for kind, count in each.shares().items())


def _rows(record: Record, setting: Values) -> int:
    """That an epoch has, or an epoch of the second stage."""
    further, training = setting.get("further_rows", 0), record.manifest.splits[record.spec.data.train].rows
    replaced = further and setting.get("from_baseline")
    return training * (not replaced) + further + _added_rows(record, setting)


def _steps(record: Record, run: Run) -> int:
    return int(run.recipe["epochs"] * -(-_rows(record, run.setting) // run.recipe["batch_size"]))


def _on_ordinary_rows(record: Record, setting: Values) -> Values:
    """With as many rows, none of them added."""
    plain = {k: v for k, v in setting.items() if k not in (*_ADDING, "bias_augmented")}
    if not (added := _added_rows(record, setting)):
        return plain
    further = _rows(record, setting) if setting.get("from_baseline") else setting.get("further_rows", 0) + added
    return plain | {"further_rows": further}


def _without_loss(setting: Values) -> Values:
    kept = (*_ADDING, "from_baseline", "further_rows", *SEARCHABLE)
    return {"method": "none"} | {key: value for key, value in setting.items() if key in kept}


def control_of(record: Record, run: Run, baseline: Run) -> Values | None:
    """Plain training for as many steps, where the run takes more than the tuned baseline.

    It has that baseline's rate and so on or, in a second stage, those of the stage that it goes on from.
    """
    second = run.setting.get("from_baseline")
    if (
        run.arm == BASELINE
        or run.origin == "imported"
        or not (second or _steps(record, run) > _steps(record, baseline))
    ):
        return None
    usual = vars(record.spec.train)
    tuned = {key: value for key, value in (baseline.setting | baseline.recipe).items() if key in SEARCHABLE}
    recipe = ({} if second else tuned) | {key: run.recipe[key] for key in ("epochs", "batch_size")}
    plain = _without_loss(_on_ordinary_rows(record, run.setting))
    control = {key: value for key, value in plain.items() if key not in SEARCHABLE}
    control |= {key: value for key, value in recipe.items() if value != usual.get(key)}
    return None if control == run.setting else control


def ablated(record: Record) -> Run | None:
    """The search's choice among the runs that have both a method and added pairs."""
    runs = {name: own[0] for name, own in record.by_config("search").items()}
    both = [name for name, run in runs.items() if run.setting["method"] != "none" and added_in(run.setting)]
    return runs.get(str(search_of(record).preferred(both)))


def ablations_of(record: Record, run: Run) -> tuple[Values, Values, Values]:
    """Its loss alone, its pairs alone, and both, all for the same steps and before any interpolation."""
    both = as_trained(run.setting)
    return _on_ordinary_rows(record, both), _without_loss(both), both


def companions(record: Record, wanted: bool) -> list[Companion]:
    runs = {name: own[0] for name, own in record.by_config("search").items()}
    search = search_of(record)
    if not wanted or (baseline := search.tuned_baseline()) is None:
        return []
    found, chosen = [], [runs[name] for name in search.to_confirm()]
    if whole := ablated(record):
        chosen.append(whole)
        parts = zip(ablations_of(record, whole), ("the loss alone", "the pairs alone", "both"), strict=True)
        found += [Companion(setting, f"ablation of {whole.config}, with {part}") for setting, part in parts]
    controls = filter(None, (control_of(record, run, runs[baseline]) for run in chosen))
    return [*(Companion(setting, "step-matched control") for setting in controls), *found]
