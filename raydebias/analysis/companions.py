"""What a study confirms so that its own choices can be read: step-matched controls, and ablations."""

from dataclasses import dataclass, replace

from raydebias.analysis.selection import search_of
from raydebias.record.folder import Record
from raydebias.record.values import Run, Stage
from raydebias.train.recipe import SEARCHABLE
from raydebias.train.setting import BASELINE, Setting


@dataclass(frozen=True)
class Companion:
    setting: Setting
    reason: str


def _steps(record: Record, run: Run) -> int:
    recipe = replace(record.spec.train, epochs=int(run.recipe["epochs"]), batch_size=int(run.recipe["batch_size"]))
    return recipe.steps(record.manifest.sizes.count(run.setting.rows))


def control_of(record: Record, run: Run, baseline: Run) -> Setting | None:
    """Plain training for as many steps, where the run takes more than the tuned baseline.

    It has that baseline's rate and so on or, in a second stage, those of the stage that it goes on from.
    """
    is_second = run.setting.from_baseline
    if run.arm == BASELINE or not (is_second or _steps(record, run) > _steps(record, baseline)):
        return None
    tuned, usual = {} if is_second else baseline.setting.recipe | baseline.recipe, vars(record.spec.train)
    recipe = tuned | {key: run.recipe[key] for key in ("epochs", "batch_size")}
    recipe = {key: recipe[key] for key in SEARCHABLE if key in recipe and recipe[key] != usual.get(key)}
    plain = run.setting.uninterpolated.on_ordinary_rows(record.manifest.sizes).without_loss
    control = replace(plain, recipe=recipe)
    return None if control == run.setting else control


def ablations_of(record: Record, run: Run) -> tuple[Setting, Setting, Setting]:
    """Its loss alone, its pairs alone, and both, all for the same steps and before any interpolation."""
    both = run.setting.uninterpolated
    return both.on_ordinary_rows(record.manifest.sizes), both.without_loss, both


def ablated(record: Record) -> Run | None:
    """The search's choice among the runs that have both a method and added pairs."""
    runs = {name: own[0] for name, own in record.by_config(Stage.SEARCH).items()}
    both = [name for name, run in runs.items() if run.setting.method != "none" and run.setting.added]
    return runs.get(str(search_of(record).preferred(both)))


def companions(record: Record, wanted: bool) -> list[Companion]:
    runs = {name: own[0] for name, own in record.by_config(Stage.SEARCH).items()}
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
