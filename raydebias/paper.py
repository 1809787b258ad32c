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


def _paths(given: _Path | Sequence[_Path]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


@dataclass(frozen=True)
class Comparison:
    """B minus A."""

    basis: str  # what the intervals and verdicts cover
    differences: list[str]  # what else differs between two studies
    sets: DataFrame  # a row a set
    breakdowns: DataFrame = field(repr=False)  # a row a set, column and value
    examples: DataFrame = field(repr=False)  # the clearest pairs that were fixed and broken

    def _repr_html_(self) -> str:
        from html import escape

        return self.sets.to_html() + "".join(f"<p>{escape(line)}</p>" for line in (self.basis, *self.differences))


def compare(folder: _Path, a: str, b: str, *, other: _Path | None = None) -> Comparison:
    from pandas import DataFrame

    from raydebias.analysis import head_to_head
    from raydebias.analysis.loading import results_of

    found = head_to_head.compare(results_of(Path(folder)), a, b, results_of(Path(other)) if other else None).as_json()
    sets = found["sets"]
    by = [
        {"set": name, "by": column, "value": value, **gap}
        for name, own in sets.items()
        for column, gaps in own.pop("by", {}).items()
        for value, gap in gaps.items()
    ]
    examples = [{"set": name, **example} for name, own in sets.items() for example in own.pop("examples", [])]
    frames = DataFrame.from_dict(sets, orient="index"), DataFrame(by), DataFrame(examples)
    return Comparison(found["basis"], found["differences"], *frames)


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
    """Returns notes on how the files were read."""
    from raydebias.data.read.layout import Layout
    from raydebias.outside import importing
    from raydebias.outside.predictions import PredictionOptions

    data_dir = data_dir or os.environ.get("RAYDEBIAS_DATA")
    names = {str(written): meant for written, meant in (label_names or {}).items()}
    by, group_by = ((given,) if isinstance(given, str) else tuple(given) for given in (by, group_by))
    layout = Layout(premise, hypothesis, label, names, by, quoting=quoting, text=text, group_by=group_by)
    options, data = PredictionOptions(layout, prediction, id_column), Path(data_dir) if data_dir else None
    return importing.add(Path(folder), name, os.fspath(on), _paths(files), data, options)


def remove_import(folder: _Path, name: str) -> None:
    from raydebias.outside import importing

    importing.remove(Path(folder), name)


def set_name(folder: _Path, name: str, shown: str) -> None:
    from raydebias.outside import renaming

    renaming.rename(Path(folder), name, shown)


def table(
    folders: _Path | Sequence[_Path], *, rows: Sequence[str] = (), columns: Sequence[str] = (), out: _Path | None = None
) -> DataFrame:
    """`out` also writes it, as .tex, .md or .csv."""
    from pandas import DataFrame

    from raydebias.report.tables.scores_by_set import table_of

    found = table_of(_paths(folders), rows, columns)
    if out:
        found.save(Path(out))
    return DataFrame(found.records())


def figure(
    folder: _Path, *, width: str = "two", on: str | None = None, effect: str | None = None, out: _Path | None = None
) -> Figure:
    """`out` also writes it as PDF, SVG and PNG, with its caption."""
    from raydebias.report.charts.draw_for_print import save
    from raydebias.report.charts.requested_figure import figure_and_caption

    drawn, caption = figure_and_caption(Path(folder), width, on, effect)
    if out:
        save(drawn, Path(out), caption)
    return drawn
