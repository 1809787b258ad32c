"""The report of a study over several models."""

import urllib.parse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from raydebias.analysis.across_models import AcrossModels
from raydebias.analysis.comparison import require_same_set
from raydebias.analysis.frontier import COLLAPSED, Point
from raydebias.analysis.results import results_of
from raydebias.files import to_json
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.report import tables
from raydebias.report.page import render
from raydebias.report.tables import NOTHING, Table, points, with_interval


def answer(found: AcrossModels) -> str:
    sentences = [f"{', '.join(found.unfinished)}: nothing is confirmed over fresh seeds yet."] * bool(found.unfinished)
    sentences += [
        f"{model}: the baseline collapsed to one answer, so no gain can be tested."
        for model, each in found.studies.items()
        if each.main.points[0].verdict == COLLAPSED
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
        sentences.append(f"On {found.studies[next(iter(own))].main.y}, {method} gives {gains}. {outcome}.")
    return " ".join(sentences) or "Only the baselines were confirmed."


def table(found: AcrossModels) -> Table:
    def row(method: str, model: str, point: Point) -> list[str]:
        x, y = with_interval(point.x, point.x_interval), with_interval(point.y, point.y_interval)
        scores = [x, points(point.x_difference), y, points(point.difference), point.verdict or NOTHING]
        return [method, model, point.name, str(point.n), *scores]

    if not (studies := found.studies):
        return Table([], [])
    first, *others = (results_of(each.record.folder, each) for each in studies.values())
    view = next(iter(studies.values())).main
    for other in others:
        for name in set(view.sets) & set(other.sets):
            require_same_set(name, first, other)
    rows = [row("baseline", model, each.main.points[0]) for model, each in studies.items()]
    rows += [row(method, model, point) for method, own in found.methods.items() for model, point in own.items()]
    caption = [
        "Per cent: the mean of n fresh seeds ± its 95% interval. Differences and verdicts are against that model's own "
        "tuned baseline. Each method's configuration was chosen on the selection sets. A gain that is clear with one "
        "model and not with another does not show that the two gains differ.",
        *(f"{model}: {tables.data_label(each.record)}" for model, each in studies.items()),
        tables.set_notes(next(iter(studies.values())), view.sets).strip(),
    ]
    header = ["method", "model", "configuration", "n", view.x, "diff.", view.y, "diff.", "verdict"]
    return Table(header, rows, " ".join(filter(None, caption)), text_columns=3)


def summary(found: AcrossModels) -> dict[str, Any]:
    """frontier.json."""
    return {
        "answer": answer(found),
        "unfinished": found.unfinished,
        "baselines": {model: asdict(each.main.points[0]) for model, each in found.studies.items()},
        "methods": {
            method: {"survives": found.survives(method), "models": {name: asdict(each) for name, each in own.items()}}
            for method, own in found.methods.items()
        },
    }


def write_report(found: AcrossModels) -> Path:
    paths, shown = Paths(found.folder), table(found)
    files = {
        paths.summary: to_json(summary(found)),
        paths.tables[0]: tables.markdown(shown),
        paths.tables[1]: tables.latex(shown),
    }
    pages = {model: each.record.paths.page.relative_to(found.folder) for model, each in found.studies.items()}
    links = {model: urllib.parse.quote(page.as_posix()) for model, page in pages.items()}
    title = found.folder.resolve().name
    files[paths.page] = render(title=title, answer=answer(found), across_models=shown, links=links)
    replace_report(found.folder, files)
    return paths.page
