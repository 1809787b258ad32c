"""What MLflow's UI shows first of a study: its description, its columns, and a parallel-coordinates chart."""

import json
from collections.abc import Iterable
from typing import Any

from raydebias.analysis.set_names import axis_names
from raydebias.data.objective import Objective
from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.tracking.names import mlflow_name

KEY = "raydebias"
DESCRIPTION_TAG = "mlflow.note.content"
WORKFLOW = "workflowType=machine_learning"  # a link without it opens MLflow's pages for LLM traces

_UNUSED_NUMBER = "-1"
_UNUSED_TEXT = "unused"
_PLACEHOLDER_BY_TYPE = {str: _UNUSED_TEXT, bool: "False"}
_CHART_PLACEHOLDERS = {
    "gamma": _UNUSED_NUMBER,
    "w": _UNUSED_NUMBER,
    "bias_capacity": _UNUSED_NUMBER,
    "bias_model": _UNUSED_TEXT,
}
_CHART_PARAMETERS = ("method", "gamma", "w", "bias_capacity", "lr")
# These names are the same in every study, so that one query can cover several.
_SCORES_BY_ROLE = ("select_in_domain", "select_out_of_domain", "test_in_domain", "test_out_of_domain")
_RUN_NAME_COLUMN = "attributes.`Run Name`"
_RUN_NAME_PIXELS = 420
_SCORE_PIXELS = 140


def placeholders(runs: Iterable[Run]) -> dict[str, str]:
    """What a run logs for each parameter that it lacks. The chart leaves out a run without a value on every axis."""
    by_parameter = dict(_CHART_PLACEHOLDERS)
    for run in runs:
        for parameter, value in run.setting.values().items():
            if parameter not in run.recipe:
                by_parameter[parameter] = _PLACEHOLDER_BY_TYPE.get(type(value), _UNUSED_NUMBER)
    return by_parameter


def _named_axes(record: Record) -> dict[str, Objective]:
    """The two selection axes and then the two test axes, by the names of their metrics in MLflow."""
    data = record.spec.data
    names = [*axis_names(data.objectives, "select"), *axis_names(data.test_objectives, "test")]
    return dict(zip(names, (*data.objectives, *data.test_objectives), strict=True))


def axis_scores(record: Record, run: Run) -> dict[str, float]:
    """The run's score on each axis that it has been scored on, both by the set's name and by the axis's role."""
    scores = {}
    for role, (name, axis) in zip(_SCORES_BY_ROLE, _named_axes(record).items(), strict=True):
        if all(map(run.has_score, axis.sets)):
            scores[name] = scores[role] = run.score(axis)
    return scores


def experiment_tags(record: Record) -> dict[str, str]:
    """The experiment's description, and the view that a link to the user's own server can name."""
    axes = zip(_SCORES_BY_ROLE, _named_axes(record).items(), strict=True)
    description = [
        *(f"- `{name}`, also logged as `{role}`, is {axis.name}." for role, (name, axis) in axes),
        "- Only confirmed runs have the last two. The search's single runs overstate a gain.",
        "- Filter by `tags.stage = 'confirm'`, `tags.stage = 'search'` or `tags.on_frontier = 'true'`.",
        "- To average each configuration's seeds, filter to the confirmed runs and group by the tag `name`.",
        f"- A parameter that a run does not use is {_UNUSED_NUMBER} or `{_UNUSED_TEXT}`.",
    ]
    return {DESCRIPTION_TAG: "\n".join(description), f"mlflow.sharedViewState.{KEY}": json.dumps(opening_view(record))}


def opening_view(record: Record) -> dict[str, Any]:
    """The state of MLflow's table and charts, in the form that its page stores."""
    metrics = [mlflow_name(name) for name in _named_axes(record)]
    score_columns = [f"metrics.`{name}`" for name in metrics]
    parameter_columns = [f"params.`{name}`" for name in _CHART_PARAMETERS]
    _, selection_column, _, test_column = score_columns
    chart = {
        "uuid": KEY,
        "type": "PARALLEL",
        "metricSectionId": KEY,
        "showAllRuns": True,
        "deleted": False,
        "isGenerated": False,
        "selectedParams": _CHART_PARAMETERS,
        "selectedMetrics": metrics[:2],
    }
    return {
        "orderByKey": test_column if record.spec.fresh_seeds else selection_column,
        "orderByAsc": False,
        "selectedColumns": [*score_columns, *parameter_columns],
        "columnOrder": [_RUN_NAME_COLUMN, *reversed(score_columns)],
        "columnWidths": {_RUN_NAME_COLUMN: _RUN_NAME_PIXELS} | dict.fromkeys(score_columns, _SCORE_PIXELS),
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # otherwise the sections are sorted by name, and only those in sight are drawn
        "compareRunCharts": [chart],
        "compareRunSections": [{"uuid": KEY, "name": "Settings against scores", "display": True, "columns": 1}],
    }
