"""Every configuration's score on every set, over one folder or several. This is what `raydebias table` writes."""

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
from raydebias.report.config_wording import heading
from raydebias.report.formatting import NOTHING
from raydebias.report.prose.origins import set_notes, single_files_note, training_note
from raydebias.report.tables.cells import Cell, ReportTable, amount, score
from raydebias.report.tables.formats import format_of, marked_up

_KEY = (
    "Per cent: the mean ± the standard deviation of n runs. Bold is clearly above the reference of the same study, by "
    "a test over seeds and test rows, with Holm's correction over all of that study's configurations."
)


@dataclass(frozen=True)
class JudgedScore:
    mean: float
    sd: float | None
    verdict: str | None  # against the reference


@dataclass(frozen=True)
class ScoredConfiguration:
    study: str
    stored_name: str
    shown_name: str
    runs: int
    scores: list[JudgedScore | None]  # one for each column


@dataclass(frozen=True)
class ScoresBySet:
    columns: list[str]
    configs: list[ScoredConfiguration]
    notes: list[str]

    @property
    def caption(self) -> str:
        return self.table().caption

    def records(self) -> list[dict[str, Any]]:
        """Returns a row for each configuration, in fractions, with three fields for each column."""
        records = []
        for config in self.configs:
            record = {"study": config.study, "configuration": config.stored_name, "n": config.runs}
            for column, judged in zip(self.columns, config.scores, strict=True):
                record |= {f"{column} {field}": getattr(judged, field, None) for field in ("mean", "sd", "verdict")}
            records.append(record)
        return records

    def table(self) -> ReportTable:
        has_several_studies = len({config.study for config in self.configs}) > 1
        name_headings = ["study", "configuration"] if has_several_studies else ["configuration"]
        rows: list[list[Cell]] = []
        bold = set()
        for config in self.configs:
            row: list[Cell] = [config.study] if has_several_studies else []
            row += [config.shown_name, amount(config.runs)]
            for judged in config.scores:
                if judged and judged.verdict == BETTER:
                    bold.add((len(rows), len(row)))
                row.append(score(judged.mean, judged.sd) if judged else NOTHING)
            rows.append(row)
        header = [*name_headings, "n", *self.columns]
        return ReportTable(header, rows, _KEY, self.notes, text_columns=len(name_headings), bold=frozenset(bold))

    def text(self, form: str) -> str:
        if form != "csv":
            return marked_up(self.table(), form)
        records = self.records()
        return to_csv([list(records[0]), *(list(record.values()) for record in records)])

    def save(self, path: Path, form: str | None = None) -> None:
        write_outputs({path: self.text(form or format_of(path))})


def _require_comparable(studies: Sequence[Results], measure_name: str) -> None:
    first, *others = (results for results in studies if measure_name in results.measures)
    measure = first.measures[measure_name]
    for other in others:
        is_same_measure = measure.parts == other.measures[measure_name].parts
        require(is_same_measure, f"{first.folder} and {other.folder} measure {measure_name} differently.")
        for set_name in measure.sets:
            require_same_set(set_name, first, other)


def _headings(studies: Sequence[Results], wanted: Sequence[str]) -> dict[str, str]:
    """Returns each chosen measure's heading, which comes from the first folder that gives it a display name."""
    headings: dict[str, str] = {}
    names_by_alias: dict[str, str] = {}
    for results in studies:
        for name, measure in results.measures.items():
            if name not in headings or (headings[name] == measure.name and results.names.others):
                headings[name] = heading(results.names, name, measure)
            names_by_alias.setdefault(results.names.other(name), name)
            names_by_alias.setdefault(headings[name], name)
    for name in wanted:
        if name not in headings and name not in names_by_alias:
            raise unknown("column", name, headings)
    chosen = [name if name in headings else names_by_alias[name] for name in wanted] or list(headings)
    for name in chosen:
        _require_comparable(studies, name)
    all_headings = list(headings.values())
    return {name: headings[name] if all_headings.count(headings[name]) == 1 else name for name in chosen}


def _notes(results: Results, measure_names: Sequence[str]) -> list[str]:
    measures = [results.measures[name] for name in measure_names if name in results.measures]
    notes = [
        f"The reference of {results.names.other(results.title)} is {results.names.config(results.reference)}.",
        None if results.confirmed else "It is unconfirmed: single runs on its selection sets.",
        single_files_note(results),
        training_note(results.study) if results.study else None,
        *(measure.shown_as(results.names.others).definition() for measure in measures),
        *set_notes(results, (name for measure in measures for name in measure.sets)),
    ]
    return [note for note in notes if note]


def _judged_score(differences: Differences, config: str, measure: Objective | None) -> JudgedScore | None:
    if not (measure and differences.results.has(config, measure)):
        return None
    runs = differences.results.values(config, measure)
    sd = float(runs.std(ddof=1)) if len(runs) > 1 else None
    return JudgedScore(float(runs.mean()), sd, differences.verdict(config, measure))


def scores_by_set(folders: Sequence[Differences], rows: Sequence[str] = (), columns: Sequence[str] = ()) -> ScoresBySet:
    """`rows` and `columns` choose what is shown, and its order. A folder that lacks a row leaves it out."""
    require(folders, "Give at least one folder.")
    studies = [differences.results for differences in folders]
    headings = _headings(studies, columns)
    for name in rows:
        if not any(results.named(name) for results in studies):
            raise unknown("row", name, dict.fromkeys(config for results in studies for config in results.configs))
    titles = [results.names.other(results.title) for results in studies]
    configs = []
    for differences, title in zip(folders, titles, strict=True):
        results = differences.results
        study = title if titles.count(title) == 1 else f"{title} ({results.folder})"
        keys = [key for name in rows for key in results.named(name)] if rows else list(results.configs)
        for key in dict.fromkeys(keys):
            scores = [_judged_score(differences, key, results.measures.get(name)) for name in headings]
            runs = len(results.configs[key].rows)
            configs.append(
                ScoredConfiguration(study, results.label(key, short=False), results.label(key), runs, scores)
            )
    require(configs, "No run has finished yet.")
    notes = dict.fromkeys(note for results in studies for note in _notes(results, list(headings)))
    return ScoresBySet(list(headings.values()), configs, list(notes))


def table_of(folders: Sequence[Path], rows: Sequence[str] = (), columns: Sequence[str] = ()) -> ScoresBySet:
    return scores_by_set([Differences(results_of(folder)) for folder in folders], rows, columns)
