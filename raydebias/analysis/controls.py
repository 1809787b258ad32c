"""What a study confirms so that its own choices can be read: each loss's twin, and the pick's control."""

from dataclasses import dataclass, replace

from raydebias.analysis.selection import search_of
from raydebias.analysis.twins import twin_of
from raydebias.record.folder import Record
from raydebias.record.values import Run, Stage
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


def companions(record: Record, wanted: bool) -> list[Companion]:
    """Only the pick gets a control, since no other's could change the answer. Without added rows, a twin is one."""
    runs = {name: seeds[0] for name, seeds in record.by_config(Stage.SEARCH).items()}
    search = search_of(record)
    if not wanted or (baseline := search.tuned_baseline()) is None:
        return []
    confirmed = [*(runs[name] for name in search.to_confirm()), *record.where(stage=Stage.CONFIRM)]
    twins = dict.fromkeys(filter(None, (twin_of(record, run) for run in confirmed)))
    needed = [Companion(twin, "twin of a loss") for twin in twins]
    pick = runs.get(str(search.pick))
    if pick and pick.setting.added and (control := control_of(record, pick, runs[baseline])):
        needed.append(Companion(control, "step-matched control"))
    return needed
