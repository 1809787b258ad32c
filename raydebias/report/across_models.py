"""What a report says of a study over several models."""

from dataclasses import asdict
from typing import Any

from raydebias.analysis.across_models import AcrossModels, method_parts
from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import Point
from raydebias.analysis.verdict import COLLAPSED
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import NOTHING, Table, points, sentences, span, with_sd
from raydebias.train.setting import BASELINE


def in_words(findings: Findings, found: AcrossModels) -> str:
    said = [f"{', '.join(found.unfinished)}: not yet confirmed over fresh seeds."] if found.unfinished else []
    said += [
        f"{model}: the baseline collapsed to one answer, so no gain can be tested."
        for model, point in found.baselines.items()
        if point.verdict == COLLAPSED
    ]
    for method, own in found.methods.items():
        gains = ", ".join(
            f"{'no tested gain' if point.difference is None else points(point.difference)} with {model}"
            for model, point in own.items()
        )
        if found.survives(method):
            outcome = "Its gain is clear with every model"
        elif better := found.better_on(method):
            outcome = f"Its gain is clear only with {', '.join(better)}"
        else:
            outcome = "It has no clear gain with any model"
        said.append(f"On {findings.results.axes[1].name}, {method} gives {gains}. {outcome}.")
    return " ".join(said) or "Only the baselines were confirmed."


def table(findings: Findings, found: AcrossModels) -> Table:
    def row(model: str, point: Point) -> list[str]:
        x = [with_sd(point.x, point.x_sd), points(point.x_difference)]
        y = [with_sd(point.y, point.y_sd), points(point.difference), span(point.low, point.high)]
        parts = method_parts(studies[model].configs[point.name]) or [BASELINE]
        shown = " + ".join(map(studies[model].names.method, parts))
        return [shown, model, studies[model].label(point.name), str(point.n), *x, *y, point.verdict or NOTHING]

    if not (studies := {model: own for model, own in (findings.members or {}).items() if own}):
        return Table([], [])
    rows = [row(model, point) for model, point in found.baselines.items()]
    rows += [row(model, point) for own in found.methods.values() for model, point in own.items()]
    x, y = findings.results.axes
    caption = sentences(
        "Per cent: the mean of n fresh seeds ± their standard deviation. Differences and verdicts are against that "
        "model's own reference. Each method's configuration was chosen on the selection sets. A gain that is clear "
        "with one model and not with another does not show that the two gains differ.",
        *(f"{model}: {origin(own)}" for model, own in studies.items()),
        set_notes(next(iter(studies.values())), dict.fromkeys((*x.sets, *y.sets))),
    )
    header = ["method", "model", "configuration", "n", x.name, "diff.", y.name, "diff.", "its interval", "verdict"]
    return Table(header, rows, caption, text_columns=3)


def as_json(found: AcrossModels) -> dict[str, Any]:
    return {
        "unfinished": found.unfinished,
        "baselines": {model: asdict(point) for model, point in found.baselines.items()},
        "methods": {
            method: {"survives": found.survives(method), "models": {name: asdict(one) for name, one in own.items()}}
            for method, own in found.methods.items()
        },
    }
