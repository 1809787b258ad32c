"""One table of configurations against sets, over one folder or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raydebias.analysis.comparison import require_same_set
from raydebias.analysis.results import Results
from raydebias.errors import require, unknown
from raydebias.files import to_csv
from raydebias.ownership import write_outputs
from raydebias.report import tables
from raydebias.report.tables import NOTHING, Table, percent

FORMATS = {"latex": ".tex", "markdown": ".md", "csv": ".csv"}
_CAPTION = (
    "Per cent: the mean ± the standard deviation of n runs. Bold is clearly above the baseline of the same study, by a "
    "t-test over seeds with Holm's correction over all of that study's configurations."
)


@dataclass(frozen=True)
class Cell:
    mean: float
    sd: float | None
    verdict: str | None

    @property
    def text(self) -> str:
        return percent(self.mean) + f" ± {percent(self.sd)}" * (self.sd is not None)


@dataclass(frozen=True)
class Row:
    study: str
    config: str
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
            [row.study, row.config, str(row.n), *(cell.text if cell else NOTHING for cell in row.cells)][first:]
            for row in self.rows
        ]
        bold = {
            (i, j + 3 - first)
            for i, row in enumerate(self.rows)
            for j, cell in enumerate(row.cells)
            if cell and cell.verdict == "better"
        }
        header = ["study", "configuration", "n", *self.columns][first:]
        return Table(header, rows, self.caption, bold=frozenset(bold), text_columns=2 - first)

    def text(self, form: str) -> str:
        if form not in FORMATS:
            raise unknown("format", form, FORMATS)
        if form == "csv":
            return to_csv([list(self.records()[0]), *(list(each.values()) for each in self.records())])
        return (tables.latex if form == "latex" else tables.markdown)(self.table())

    def save(self, path: Path, form: str | None = None) -> None:
        form = form or next((each for each, suffix in FORMATS.items() if suffix == path.suffix.lower()), None)
        require(form, f"{path} must end in one of {', '.join(FORMATS.values())}.")
        write_outputs({path: self.text(str(form))})


def _columns(folders: Sequence[Results], wanted: Sequence[str]) -> dict[str, str]:
    """Each column's name, with the heading from the first folder that gives it one."""
    known: dict[str, str] = {}
    for results in folders:
        known |= {name: results.shown(name) for name in results.objectives if known.get(name, name) == name}
    by_any = {shown: name for name, shown in known.items()} | {name: name for name in known}
    for name in wanted:
        if name not in by_any:
            raise unknown("column", name, known)
    chosen = {name: known[name] for name in ([by_any[name] for name in wanted] or known)}
    for name in chosen:
        first, *others = (results for results in folders if name in results.objectives)
        for other in others:
            one, two = first.objectives[name], other.objectives[name]
            require(one.parts == two.parts, f"{first.folder} and {other.folder} measure {name} differently.")
            for each in one.sets:
                require_same_set(each, first, other)
        own = first.objectives[name]
        chosen[name] += f" ({own.metrics[0]})" * (own.only_set == name and not own.is_plain)
    return chosen


def _notes(results: Results, columns: Sequence[str]) -> list[str]:
    own = [results.objectives[name] for name in columns if name in results.objectives]
    notes = [f"The baseline of {results.shown(results.title)} is {results.shown(str(results.baseline))}."]
    if findings := results.findings:
        notes += ["It is unconfirmed: single runs on its selection sets."] * (not findings.confirmed)
        notes += [tables.data_label(findings.record), *filter(None, (each.definition() for each in own))]
        notes += [tables.set_notes(findings, [name]).strip() for each in own for name in each.sets]
    return notes


def paper_table(folders: Sequence[Results], rows: Sequence[str] = (), columns: Sequence[str] = ()) -> PaperTable:
    """`rows` and `columns` choose and order. A folder that lacks a row leaves it out."""
    require(folders, "Give at least one folder.")
    headings, titles = _columns(folders, columns), [each.shown(each.title) for each in folders]
    for name in rows:
        if not any(results.named(name) for results in folders):
            raise unknown("row", name, dict.fromkeys(config for results in folders for config in results.configs))
    found = []
    for results, title in zip(folders, titles, strict=True):
        objectives = [results.objectives.get(name) for name in headings]
        tests = [results.against_baseline(each) if each else {} for each in objectives]
        for config in dict.fromkeys(
            [each for name in rows for each in results.named(name)] if rows else results.configs
        ):
            cells = []
            for objective, test in zip(objectives, tests, strict=True):
                own = results.scores(config, objective) if objective else None
                sd = float(own.std(ddof=1)) if own is not None and len(own) > 1 else None
                verdict = test[config].verdict if config in test else None
                cells.append(None if own is None else Cell(float(own.mean()), sd, verdict))
            study = title if titles.count(title) == 1 else f"{title} ({results.folder})"
            found.append(Row(study, results.label(config), results.runs(config), cells))
    require(found, "No run has finished yet.")
    notes = dict.fromkeys(note for results in folders for note in _notes(results, list(headings)) if note)
    return PaperTable(list(headings.values()), found, " ".join([_CAPTION, *notes]))
