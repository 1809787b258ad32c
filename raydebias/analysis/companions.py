"""What a study confirms so that its own choices can be read: step-matched controls, and ablations."""

from dataclasses import dataclass, replace

from raydebias.analysis.selection import search_of
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage
from raydebias.train.recipe import SEARCHABLE, TOP_LAYERS
from raydebias.train.setting import BASELINE, ORIGINAL, Setting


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
    layers, usual_layers = (own.setting.training_layers(record.spec.train) for own in (run, baseline))
    is_longer = is_second or _steps(record, run) > _steps(record, baseline) or layers != usual_layers
    if run.arm in (BASELINE, ORIGINAL) or not is_longer:
        return None
    tuned, usual = {} if is_second else baseline.setting.recipe | baseline.recipe, vars(record.spec.train)
    recipe = tuned | {key: run.recipe[key] for key in ("epochs", "batch_size")} | {TOP_LAYERS: layers}
    recipe = {key: recipe[key] for key in SEARCHABLE if key in recipe and recipe[key] != usual.get(key)}
    plain = run.setting.uninterpolated.on_ordinary_rows(record.manifest.sizes).without_loss
    control = replace(plain, recipe=recipe, anchor=0.0)
    return None if control == run.setting else control


def ablations_of(record: Record, run: Run) -> tuple[Setting, Setting, Setting]:
    """Its loss alone, its pairs alone, and both, all for the same steps and before any interpolation."""
    both = run.setting.uninterpolated
    return both.on_ordinary_rows(record.manifest.sizes), both.without_loss, both


def ablated(record: Record) -> Run | None:
    """The search's choice among the runs that have both a method and added pairs."""
    runs = {name: own[0] for name, own in record.by_config(Stage.SEARCH).items()}
    both = [name for name, run in runs.items() if run.setting.method != "none" and run.setting.added]
    both = [name for name in both if runs[name].origin != Origin.DEEPER]  # which would cost three more of its size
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
