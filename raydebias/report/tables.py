"""A study's tables: every run for trials.csv, and the configurations for a screen or a paper."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from raydebias.analysis.findings import Controls, Findings, View
from raydebias.analysis.frontier import Point
from raydebias.files import to_csv
from raydebias.ownership import write_report_file
from raydebias.record.folder import Record
from raydebias.record.values import Run, Split
from raydebias.train.recipe import TUNABLE

NOTHING = "–"
_FIRST_COLUMNS = (
    "run_id", "stage", "status", "config", "seed", "method", "gamma", "w", "bias_model", "bias_capacity", "seconds",
)  # fmt: skip
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "−": "$-$", NOTHING: "--",
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    strong: list[bool] = field(default_factory=list)  # the rows on the frontier
    bold: frozenset[tuple[int, int]] = frozenset()  # cells, by row and column
    shaded: dict[tuple[int, int], str] = field(default_factory=dict)  # with their verdicts
    text_columns: int = 1  # the first ones, which are set flush left
    is_text: bool = False

    def marked(self, text: Callable[[str], str], bold: str) -> list[list[str]]:
        """Its rows in a markup. Paper has no shade, so such a cell is bold too."""
        clear = {*self.bold, *self.shaded}
        return [
            [bold.format(text(cell)) if (i, j) in clear else text(cell) for j, cell in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]


def trial_rows(record: Record) -> tuple[list[str], list[list[Any]]]:
    rows = [
        {**run.recipe, **run.setting, **run.metrics, "seconds": round(run.seconds, 2), "cause": run.cause}
        | {name: getattr(run, name) for name in ("run_id", "stage", "status", "config", "seed")}
        for run in record.where()
        if run.status != "unfinished"
    ]
    others = {*TUNABLE, *(name for row in rows for name in row)} - set(_FIRST_COLUMNS)
    header = [*_FIRST_COLUMNS, *sorted(others, key=lambda name: ("/" in name, not name.endswith("/accuracy"), name))]
    return header, [[row.get(name) for name in header] for row in rows]


def trials_csv(record: Record) -> str:
    header, rows = trial_rows(record)
    return to_csv([header, *rows])


def write_trials(record: Record) -> None:
    write_report_file(record.paths.trials, trials_csv(record))


def label(run: Run) -> str:
    """Its configuration's name, which leaves out `frozen` where the method always freezes its bias model."""
    if run.origin == "imported":
        return f"{run.config} (imported)"
    own_name = run.config.startswith(f"{run.setting['method']} ")
    return run.config + " frozen" * own_name * (bool(run.setting.get("frozen")) and "frozen" not in run.config.split())


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{100 * value:.1f}"


def points(difference: float | None) -> str:
    if difference is None:
        return NOTHING
    return f"{round(100 * difference, 1) + 0:+.1f}".replace("-", "−")


def with_interval(mean: float, interval: Sequence[float] | None) -> str:
    return percent(mean) + (f" ± {percent(interval[1] - mean)}" if interval else "")


def _verdict(point: Point) -> str:
    more = f" (+{point.more_seeds} seed{'s' * (point.more_seeds != 1)})" if point.more_seeds else ""
    return (point.verdict or NOTHING) + more


def _on_frontier(point: Point) -> str:
    """`maybe` is where the means say one thing, and most draws of the true means the other."""
    likely = point.on_frontier if point.frontier_probability is None else point.frontier_probability >= 0.5
    return "maybe" if likely != point.on_frontier else "yes" if likely else "no"


def _columns(found: Sequence[Point], x: str, y: str) -> list[tuple[str, list[str]]]:
    return [
        ("configuration", [point.name for point in found]),
        ("n", [str(point.n) for point in found]),
        (x, [with_interval(point.x, point.x_interval) for point in found]),
        ("diff.", [points(point.x_difference) for point in found]),
        (y, [with_interval(point.y, point.y_interval) for point in found]),
        ("diff.", [points(point.difference) for point in found]),
        ("verdict", [_verdict(point) for point in found]),
        ("frontier", [_on_frontier(point) for point in found]),
    ]


def _control_columns(controls: list[Controls]) -> list[tuple[str, list[str]]]:
    beyond = {True: "yes", False: "no", None: NOTHING}
    return [
        ("beyond shift", [beyond[each.beyond_threshold] for each in controls]),
        ("entailed", [percent(each.entailed) for each in controls]),
        ("not entailed", [percent(each.non_entailed) for each in controls]),
        ("AUC", [NOTHING if each.auc is None else f"{each.auc:.2f}" for each in controls]),
        ("one-class runs", [str(each.degenerate_runs or NOTHING) for each in controls]),
    ]


def _table(columns: list[tuple[str, list[str]]], found: Sequence[Point], caption: str) -> Table:
    shown = [(name, cells) for name, cells in columns if set(cells) != {NOTHING}]
    rows = [list(row) for row in zip(*(cells for _, cells in shown), strict=True)]
    if any(point.n > 1 for point in found):
        caption += " ± is the 95% interval over seeds. Verdicts are t-tests over seeds, with Holm's correction."
    return Table([name for name, _ in shown], rows, caption, [point.on_frontier for point in found])


def points_table(found: Sequence[Point], x: str, y: str) -> Table:
    return _table(_columns(found, x, y), found, "Mean accuracy in per cent.")


def main_table(findings: Findings, view: View) -> Table:
    columns = _columns(view.points, view.x, view.y) + _control_columns([view.controls[p.name] for p in view.points])
    from_control = [points(view.controls[point.name].x_difference_from_control) for point in view.points]
    columns.insert(4, ("diff. from control", from_control))
    beside_control = [view.controls[point.name] for point in view.points]
    verdicts = [f"{points(c.difference_from_control)} {c.verdict_from_control or ''}".strip() for c in beside_control]
    columns.insert(8, ("against control", verdicts))
    columns[0] = "configuration", [label(findings.runs[point.name][0]) for point in view.points]
    tuned = f"tuned over {findings.baseline_trials} runs" if findings.baseline_trials > 1 else "which was not tuned"
    score = "accuracy" if view.across.is_plain and view.up.is_plain else "score"
    caption = (
        f"Mean {score} in per cent over n fresh seeds, and its difference from the first row's: the baseline, {tuned}."
        if findings.confirmed
        else f"Unconfirmed: {score} in per cent of single runs on the selection sets."
    )
    for row, point in enumerate(view.points):
        if point.verdict == "better" and not view.controls[point.name].above_chance:
            dict(columns)["verdict"][row] += " (may be chance)"
    if any(each.control for each in view.controls.values()):
        caption += " A control trains for as many steps on ordinary rows."
    caption += "".join(f" {each.definition()}" for each in (view.across, view.up) if not each.only_set)
    caption += set_notes(findings, view.sets)
    return _table(columns, view.points, f"{data_label(findings.record)} {caption}")


def sample_note(record: Record, name: str) -> str | None:
    """The error is the largest that a simple random sample has, at 50%. Stratifying can only lower it."""
    about = record.manifest.splits.get(name)
    if not (about and about.classes and about.drawn_from and about.drawn_from > about.rows):
        return None
    error = 1.96 * (0.25 / about.rows * (about.drawn_from - about.rows) / (about.drawn_from - 1)) ** 0.5
    return (
        f"{name} is a fixed sample of {about.rows:,} of {about.drawn_from:,} {rows_noun(record)}, "
        f"with a sampling error of up to ±{percent(error)} points (95%)."
    )


def set_notes(findings: Findings, sets: Iterable[str]) -> str:
    """What must stand beside a score on these sets."""
    overlaps = {name: each.in_words(name, rows_noun(findings.record)) for name, each in findings.overlaps.items()}
    notes = (note for name in sets for note in (sample_note(findings.record, name), overlaps.get(name)))
    return "".join(f" {note}" for note in notes if note)


def drawn_from(split: Split) -> str:
    """Of a subset: what it is a part of."""
    if split.drawn_from is None:
        return f"where the whole set has {split.full_rows:,}"
    if split.drawn_from == split.full_rows:
        return f"drawn from its {split.full_rows:,}"
    source = f"drawn from a partial copy of {split.drawn_from:,}" if split.drawn_from > split.rows else "a partial copy"
    return f"{source}, where the whole set has {split.full_rows:,}"


def rows_noun(record: Record) -> str:
    return "texts" if record.spec.data.layout.text else "pairs"


def data_label(record: Record) -> str:
    """What a table or figure must say of its origin when it stands alone."""
    name = record.spec.data.train
    train = record.manifest.splits[name]
    kind = "Generated data. " if record.manifest.generated else ""
    subset = f", {drawn_from(train)}" if train.subset else ""
    model = record.spec.model
    encoder = "InferSent" if model.architecture == "infersent" else model.name + " with LoRA" * bool(model.lora)
    further = max((run.setting.get("further_rows", 0) for run in record.where()), default=0)
    rows = rows_noun(record)
    more = f" Some runs add up to {further:,} further {rows} of it." * bool(further)
    return f"{kind}Model {encoder}, trained on {train.rows:,} {rows} of {name}{subset}.{more}"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _one_line(text))


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = "|" + "---|" * table.text_columns + "--:|" * (len(table.header) - table.text_columns)
    header, rows = line(list(map(markdown_text, table.header))), table.marked(markdown_text, "**{}**")
    return "\n".join([header, rule, *map(line, rows), "", markdown_text(table.caption), ""])


def latex(table: Table) -> str:
    def text(cell: str) -> str:
        return _one_line(cell).translate(str.maketrans(_LATEX))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        "% Needs the booktabs and graphicx packages.",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{"
        + ("l" * table.text_columns).ljust(len(table.header), "r")
        + "}",
        r"\toprule",
        line(list(map(text, table.header))),
        r"\midrule",
        *map(line, table.marked(text, r"\textbf{{{}}}")),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{text(table.caption)}}}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""])
