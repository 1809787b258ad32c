"""The section on how much tuning each method had, and what more would be likely to buy."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.report.charts.description import Axis, Chart, Mark, Plot, Series
from raydebias.report.charts.trade_off import method_colours
from raydebias.report.row_choice import drawn_views
from raydebias.report.sections.blocks import Block, Heading, Section
from raydebias.report.tables.appendix import appendix
from raydebias.report.tables.cells import Cell, ReportTable, amount, score

_KEY = (
    "The expected best selection score, in per cent, of that many trials drawn from a method's complete ones "
    "(Dodge et al. 2019). A curve that still rises could change the order with more trials. With few trials it "
    "underestimates the best, and it ignores that TPE, the search's sampler, learns from earlier ones."
)


def _effort_table(findings: Findings) -> ReportTable:
    objectives = [objective.name for objective in findings.study.spec.data.objectives]
    complete_trials = [len(effort.expected_best[objectives[0]]) for effort in findings.efforts.values()]
    fewest_trials = min((count for count in complete_trials if count), default=1)
    header = ["method", "trials", "failed", "stopped early", "grid runs"]
    for objective in objectives:
        header += [f"{objective}, expected best of {fewest_trials}", f"{objective}, expected best of all"]
    rows = []
    for arm, effort in findings.efforts.items():
        row: list[Cell] = [findings.results.names.method(arm)]
        row += map(amount, (effort.trials, effort.failed, effort.stopped, effort.grid))
        for curve in effort.expected_best.values():
            row += [score(curve[place] if curve else None) for place in (fewest_trials - 1, -1)]
        rows.append(row)
    return ReportTable(header, rows, _KEY)


def _expected_best_plot(findings: Findings, objective: str, most_trials: int) -> Plot:
    series = []
    for arm, colour in method_colours(findings.results).items():
        curve = findings.efforts[arm].expected_best[objective] if arm in findings.efforts else []
        name = findings.results.names.method(arm)
        if curve:
            marks = [Mark(trials, 100 * best, name=name) for trials, best in enumerate(curve, start=1)]
            series.append(Series(marks, name, colour, is_joined=True))
    trials_axis = Axis("trials", step=1 + most_trials // 10)
    return Plot(trials_axis, Axis(f"expected best {objective.removeprefix('the ')} (%)"), series)


def sections(findings: Findings) -> Iterator[Section]:
    study = findings.results.study
    if not (study and drawn_views(findings)):
        return
    blocks: list[Block] = [_effort_table(findings)]
    most_trials = max(effort.trials for effort in findings.efforts.values())
    if most_trials > 1:
        plots = [_expected_best_plot(findings, axis.name, most_trials) for axis in study.spec.data.objectives]
        blocks.append(Chart(plots, page_height=420))
    yield Section("effort", "Tuning effort", [*blocks, Heading("Ranges and chosen values"), appendix(findings)])
