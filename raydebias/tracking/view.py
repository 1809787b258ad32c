"""How MLflow's UI opens on a study: its description, its columns and their order, and a parallel-coordinates chart."""

import json
from collections.abc import Iterable
from typing import Any

from raydebias.record.folder import Record
from raydebias.record.values import Run

KEY = "raydebias"
UNUSED_NUMBER, UNUSED_TEXT = "-1", "unused"
SCORES = ("select_in_domain", "select_out_of_domain", "test_in_domain", "test_out_of_domain")
_ALWAYS = {"gamma": UNUSED_NUMBER, "w": UNUSED_NUMBER, "bias_capacity": UNUSED_NUMBER, "bias_model": UNUSED_TEXT}
_DRAWN = ("method", "gamma", "w", "bias_capacity", "lr")


def unused(runs: Iterable[Run]) -> dict[str, str]:
    """What a run logs for a parameter that it lacks. The chart leaves out any run without a value on every axis."""
    values = (item for run in runs for item in run.setting.values().items() if item[0] not in run.recipe)
    marks = {str: UNUSED_TEXT, bool: "False"}
    return _ALWAYS | {key: marks.get(type(value), UNUSED_NUMBER) for key, value in values}


def own_scores(record: Record, run: Run) -> dict[str, float]:
    objectives = zip(SCORES, (*record.spec.data.objectives, *record.spec.data.test_objectives), strict=True)
    return {name: run.score(axis) for name, axis in objectives if all(map(run.has_score, axis.sets))}


def experiment_tags(record: Record) -> dict[str, str]:
    objectives = (*record.spec.data.objectives, *record.spec.data.test_objectives)
    description = [
        *(f"- `{name}` is {axis.name}." for name, axis in zip(SCORES, objectives, strict=True)),
        "- Only confirmed runs have the last two. The search's single runs overstate a gain.",
        "- Filter by `tags.stage = 'confirm'`, `tags.stage = 'search'` or `tags.on_frontier = 'true'`.",
        f"- A parameter that a run does not use is {UNUSED_NUMBER} or `{UNUSED_TEXT}`.",
    ]
    shared = json.dumps(opening_view(record))
    return {"mlflow.note.content": "\n".join(description), f"mlflow.sharedViewState.{KEY}": shared}


def opening_view(record: Record) -> dict[str, Any]:
    chart = {"uuid": KEY, "type": "PARALLEL", "metricSectionId": KEY, "showAllRuns": True, "deleted": False}
    chart |= {"isGenerated": False, "selectedParams": _DRAWN, "selectedMetrics": SCORES[:2]}
    order = SCORES[3] if record.spec.fresh_seeds else SCORES[1]
    return {
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": False,
        "selectedColumns": [*(f"metrics.`{name}`" for name in SCORES), *(f"params.`{name}`" for name in _DRAWN)],
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # else the sections are sorted by name, and only those in sight are drawn
        "compareRunCharts": [chart],
        "compareRunSections": [{"uuid": KEY, "name": "Settings against scores", "display": True, "columns": 1}],
    }
