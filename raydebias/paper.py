"""From a study to a paper, in Python. Each function is the command of its name; scores are fractions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_Path = str | os.PathLike[str]


def _paths(paths: _Path | Sequence[_Path]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def _columns(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True)
class Comparison:
    """The scores of configuration B minus those of configuration A."""

    basis: str  # what the intervals and verdicts cover
    differences: list[str]  # what else differs between two studies
    sets: DataFrame  # one row for each set
    breakdowns: DataFrame = field(repr=False)  # one row for each set, column and value
    examples: DataFrame = field(repr=False)  # the clearest pairs that were fixed and broken

    def _repr_html_(self) -> str:
        from html import escape

        return self.sets.to_html() + "".join(f"<p>{escape(line)}</p>" for line in (self.basis, *self.differences))


def compare(folder: _Path, a: str, b: str, *, other: _Path | None = None) -> Comparison:
    """Tests configuration `b` against `a`. `other` is the folder of `b`, if that is another study's."""
    from pandas import DataFrame

    from raydebias.analysis import head_to_head
    from raydebias.analysis.loading import results_of

    results = results_of(Path(folder))
    results_of_b = results_of(Path(other)) if other else None
    summary = head_to_head.compare(results, a, b, results_of_b).as_json()
    breakdowns = []
    examples = []
    for name, on_set in summary["sets"].items():
        for column, by_value in on_set.pop("by", {}).items():
            breakdowns += [{"set": name, "by": column, "value": value, **gap} for value, gap in by_value.items()]
        examples += [{"set": name, **example} for example in on_set.pop("examples", [])]
    return Comparison(
        basis=summary["basis"],
        differences=summary["differences"],
        sets=DataFrame.from_dict(summary["sets"], orient="index"),
        breakdowns=DataFrame(breakdowns),
        examples=DataFrame(examples),
    )


def import_predictions(
    folder: _Path,
    name: str,
    on: _Path,
    files: _Path | Sequence[_Path],
    *,
    data_dir: _Path | None = None,
    prediction: str | None = None,
    id_column: str | None = None,
    label_names: Mapping[str, str] | None = None,
    quoting: str | None = None,
    text: str | None = None,
    premise: str | None = None,
    hypothesis: str | None = None,
    label: str | None = None,
    by: str | Sequence[str] = (),
    group_by: str | Sequence[str] = (),
) -> list[str]:
    """Adds predictions from elsewhere as a configuration, and returns notes on how the files were read."""
    from raydebias.data.read.layout import Layout
    from raydebias.outside import importing
    from raydebias.outside.predictions import PredictionOptions

    data_dir = data_dir or os.environ.get("RAYDEBIAS_DATA")
    names = {str(written): meant for written, meant in (label_names or {}).items()}
    layout = Layout(
        premise, hypothesis, label, names, _columns(by), quoting=quoting, text=text, group_by=_columns(group_by)
    )
    options = PredictionOptions(layout, prediction, id_column)
    data_folder = Path(data_dir) if data_dir else None
    return importing.add(Path(folder), name, os.fspath(on), _paths(files), data_folder, options)


def remove_import(folder: _Path, name: str) -> None:
    from raydebias.outside import importing

    importing.remove(Path(folder), name)


def set_name(folder: _Path, name: str, shown: str) -> None:
    from raydebias.outside import renaming

    renaming.rename(Path(folder), name, shown)


def table(
    folders: _Path | Sequence[_Path], *, rows: Sequence[str] = (), columns: Sequence[str] = (), out: _Path | None = None
) -> DataFrame:
    """Returns one table of scores over the studies. With `out`, it is also written as .tex, .md or .csv."""
    from pandas import DataFrame

    from raydebias.report.tables.scores_by_set import table_of

    scores = table_of(_paths(folders), rows, columns)
    if out:
        scores.save(Path(out))
    return DataFrame(scores.records())


def figure(
    folder: _Path, *, width: str = "two", on: str | None = None, effect: str | None = None, out: _Path | None = None
) -> Figure:
    """Draws the frontier or a setting's effect. With `out`, it is also written as PDF, SVG and PNG, with a caption."""
    from raydebias.report.charts.draw_for_print import save
    from raydebias.report.charts.requested_figure import figure_and_caption

    chart, caption = figure_and_caption(Path(folder), width, on, effect)
    if out:
        save(chart, Path(out), caption)
    return chart
