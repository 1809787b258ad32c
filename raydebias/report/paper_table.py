"""One table of configurations against sets, over one folder or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raydebias.analysis.differences import Differences
from raydebias.analysis.loading import results_of
from raydebias.analysis.results import Results, require_same_set
from raydebias.analysis.verdict import BETTER
from raydebias.data.objective import Objective
from raydebias.errors import require, unknown
from raydebias.io.files import to_csv
from raydebias.io.ownership import write_outputs
from raydebias.report import tables
from raydebias.report.labels import heading
from raydebias.report.latex import latex
from raydebias.report.main_table import single_runs
from raydebias.report.notes import data_label, set_notes
from raydebias.report.tables import NOTHING, Table, with_sd

FORMATS = {"latex": ".tex", "markdown": ".md", "csv": ".csv"}
_CAPTION = (
    "Per cent: the mean ± the standard deviation of n runs. Bold is clearly above the reference of the same study, by "
    "a test over seeds and test rows, with Holm's correction over all of that study's configurations."
)


@dataclass(frozen=True)
class Cell:
    mean: float
    sd: float | None
    verdict: str | None

    @property
    def text(self) -> str:
        return with_sd(self.mean, self.sd)


@dataclass(frozen=True)
class Row:
    study: str
    config: str  # as a program knows it
    shown: str
    n: int
    cells: list[Cell | None]


@dataclass(frozen=True)
class PaperTable:
    columns: list[str]
    rows: list[Row]
    caption: str

    def records(self) -> list[dict[str, Any]]:
        """Fractions, with three fields a column."""
        return [
            {"study": row.study, "configuration": row.config, "n": row.n}
            | {
                f"{column} {field}": getattr(cell, field, None)
                for column, cell in zip(self.columns, row.cells, strict=True)
                for field in ("mean", "sd", "verdict")
            }
            for row in self.rows
        ]

    def table(self) -> Table:
        first = len({row.study for row in self.rows}) == 1
        rows = [
            [row.study, row.shown, str(row.n), *(cell.text if cell else NOTHING for cell in row.cells)][first:]
            for row in self.rows
        ]
        bold = {
            (i, j + 3 - first)
            for i, row in enumerate(self.rows)
            for j, cell in enumerate(row.cells)
            if cell and cell.verdict == BETTER
        }
        header = ["study", "configuration", "n", *self.columns][first:]
        return Table(header, rows, self.caption, bold=frozenset(bold), text_columns=2 - first)

    def text(self, form: str) -> str:
        if form == "csv":
            return to_csv([list(self.records()[0]), *(list(row.values()) for row in self.records())])
        return marked_up(self.table(), form)

    def save(self, path: Path, form: str | None = None) -> None:
        write_outputs({path: self.text(form or format_of(path))})


def format_of(path: Path) -> str:
    form = next((name for name, suffix in FORMATS.items() if suffix == path.suffix.lower()), None)
    require(form, f"{path} must end in one of {', '.join(FORMATS.values())}.")
    return str(form)


def marked_up(table: Table, form: str) -> str:
    if form not in FORMATS:
        raise unknown("format", form, FORMATS)
    return {"latex": latex, "markdown": tables.markdown, "csv": tables.spreadsheet}[form](table)


def _columns(folders: Sequence[Results], wanted: Sequence[str]) -> dict[str, str]:
    """Each column's name, with its heading from the first folder that gives it a display name."""
    known: dict[str, str] = {}
    by_shown: dict[str, str] = {}
    for results in folders:
        for name, measure in results.measures.items():
            if name not in known or (known[name] == measure.name and results.names.others):
                known[name] = heading(results.names, name, measure)
            by_shown = {results.names.other(name): name, known[name]: name} | by_shown
    for name in wanted:
        if name not in known and name not in by_shown:
            raise unknown("column", name, known)
    chosen = [name if name in known else by_shown[name] for name in wanted] or list(known)
    for name in chosen:
        first, *others = (results for results in folders if name in results.measures)
        for other in others:
            one, two = first.measures[name], other.measures[name]
            require(one.parts == two.parts, f"{first.folder} and {other.folder} measure {name} differently.")
            for part in one.sets:
                require_same_set(part, first, other)
    headings = list(known.values())
    return {name: known[name] if headings.count(known[name]) == 1 else name for name in chosen}


def _notes(results: Results, columns: Sequence[str]) -> list[str | None]:
    measures = [results.measures[name] for name in columns if name in results.measures]
    return [
        f"The reference of {results.names.other(results.title)} is {results.names.config(results.reference)}.",
        None if results.confirmed else "It is unconfirmed: single runs on its selection sets.",
        single_runs(results),
        data_label(results.study) if results.study else None,
        *(measure.shown_as(results.names.others).definition() for measure in measures),
        *(set_notes(results, [name]) for measure in measures for name in measure.sets),
    ]


def _cell(differences: Differences, config: str, measure: Objective | None) -> Cell | None:
    if not (measure and differences.results.has(config, measure)):
        return None
    scores = differences.results.values(config, measure)
    sd = float(scores.std(ddof=1)) if len(scores) > 1 else None
    return Cell(float(scores.mean()), sd, differences.verdict(config, measure))


def paper_table(folders: Sequence[Differences], rows: Sequence[str] = (), columns: Sequence[str] = ()) -> PaperTable:
    """`rows` and `columns` choose and order. A folder that lacks a row leaves it out."""
    require(folders, "Give at least one folder.")
    studies = [differences.results for differences in folders]
    headings, titles = _columns(studies, columns), [results.names.other(results.title) for results in studies]
    for name in rows:
        if not any(results.named(name) for results in studies):
            raise unknown("row", name, dict.fromkeys(config for results in studies for config in results.configs))
    found = []
    for differences, results, title in zip(folders, studies, titles, strict=True):
        study = title if titles.count(title) == 1 else f"{title} ({results.folder})"
        for config in dict.fromkeys([key for name in rows for key in results.named(name)] if rows else results.configs):
            cells = [_cell(differences, config, results.measures.get(name)) for name in headings]
            found.append(
                Row(
                    study,
                    results.label(config, short=False),
                    results.label(config),
                    len(results.configs[config].rows),
                    cells,
                )
            )
    require(found, "No run has finished yet.")
    notes = dict.fromkeys(note for results in studies for note in _notes(results, list(headings)))
    return PaperTable(list(headings.values()), found, tables.sentences(_CAPTION, *notes))


def table_of(folders: Sequence[Path], rows: Sequence[str] = (), columns: Sequence[str] = ()) -> PaperTable:
    return paper_table([Differences(results_of(folder)) for folder in folders], rows, columns)
