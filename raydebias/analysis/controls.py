"""What a study confirms so that its own choices can be read: each loss's twin, and the pick's control."""

from dataclasses import dataclass, replace

from raydebias.analysis.selection import search_of
from raydebias.analysis.twins import twin_of
from raydebias.record.folder import Record
from raydebias.record.values import Run, Stage
from raydebias.train.recipe import SEARCHABLE, TOP_LAYERS
from raydebias.train.setting import BASELINE, ORIGINAL, Setting


@dataclass(frozen=True)
class Yardstick:
    """A setting that is confirmed only so that another can be compared with it."""

    setting: Setting
    reason: str


def _steps(record: Record, run: Run) -> int:
    recipe = replace(record.spec.train, epochs=int(run.recipe["epochs"]), batch_size=int(run.recipe["batch_size"]))
    return recipe.steps(record.manifest.sizes.count(run.setting.rows))


def control_of(record: Record, run: Run, baseline: Run) -> Setting | None:
    """The setting of plain training for as many steps as the run, where the run trains more than the tuned baseline.

    The control has that baseline's rate and so on or, in a second stage, those of the stage that it goes on from.
    """
    is_second_stage = run.setting.from_baseline
    layers = run.setting.training_layers(record.spec.train)
    baseline_layers = baseline.setting.training_layers(record.spec.train)
    trains_more = is_second_stage or _steps(record, run) > _steps(record, baseline) or layers != baseline_layers
    if run.arm in (BASELINE, ORIGINAL) or not trains_more:
        return None
    recipe = {} if is_second_stage else baseline.setting.recipe | baseline.recipe
    recipe |= {"epochs": run.recipe["epochs"], "batch_size": run.recipe["batch_size"], TOP_LAYERS: layers}
    usual = vars(record.spec.train)
    departures = {key: recipe[key] for key in SEARCHABLE if key in recipe and recipe[key] != usual.get(key)}
    plain = run.setting.uninterpolated.on_ordinary_rows(record.manifest.sizes).without_loss
    control = replace(plain, recipe=departures, anchor=0.0)
    return None if control == run.setting else control


def twins_and_control(record: Record) -> list[Yardstick]:
    """The twin of each confirmed loss, and the pick's control.

    No other control could change the answer. A pick without added rows needs none, since its twin serves as one.
    """
    search = search_of(record)
    baseline = search.tuned_baseline()
    if baseline is None:
        return []
    searched = {config: runs[0] for config, runs in record.by_config(Stage.SEARCH).items()}
    confirmed = [*(searched[config] for config in search.to_confirm()), *record.where(stage=Stage.CONFIRM)]
    twins = dict.fromkeys(twin_of(record, run) for run in confirmed)
    needed = [Yardstick(twin, "twin of a loss") for twin in twins if twin]
    pick = searched.get(str(search.pick))
    control = control_of(record, pick, searched[baseline]) if pick and pick.setting.added else None
    if control:
        needed.append(Yardstick(control, "step-matched control"))
    return needed
