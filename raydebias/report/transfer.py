"""The picture of configurations against sets, for the page and for print, and what it says in words."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.transfer import Transfer
from raydebias.analysis.verdict import BETTER, WORSE, Difference
from raydebias.report.notes import origin, set_notes
from raydebias.report.page_charts import Chart, chart_of, escaped
from raydebias.report.print_charts import drawing, files_of, wrapped
from raydebias.report.tables import NOTHING, percent, points, sentences

_FULL_COLOUR = 10  # points; a targeted set's gain would otherwise wash out the rest
_MOST_ROWS = 24
_KEY = (
    "Points gained over the reference, whose own score is under each set's name. * is clear of the noise of seeds and "
    "test rows, with Holm's correction down that column. Only the untouched sets, which the study neither used nor "
    "imitated, are evidence that a gain carries over. The mean and the worst are of those."
)


@dataclass(frozen=True)
class _Block:
    title: str
    columns: list[str]
    cells: list[list[Difference | None]]

    def values(self) -> list[list[float]]:
        return [[100 * cell.difference if cell else 0 for cell in row] for row in self.cells]

    def texts(self) -> list[list[str]]:
        return [[_marked(cell) if cell else NOTHING for cell in row] for row in self.cells]


def _marked(cell: Difference) -> str:
    return points(cell.difference) + ("*" if cell.verdict in (BETTER, WORSE) else "")


def _grid(findings: Findings, found: Transfer) -> tuple[list[str], list[_Block]]:
    configs = sorted(found.configs, key=lambda name: name != findings.results.pick)[:_MOST_ROWS]
    rows = [found.configs[name] for name in configs]

    def of_sets(title: str, names: list[str]) -> _Block:
        columns = [f"{findings.results.names.other(name)}\n{percent(found.baseline[name])}" for name in names]
        return _Block(title, columns, [[row.sets[name] for name in names] for row in rows])

    whole: dict[str, list[Difference | None]] = {
        "mean": [row.mean for row in rows],
        "mean, from\nits control": [row.mean_from_control for row in rows],
        "worst": [row.sets[row.worst] for row in rows],
    }
    whole = {name: cells for name, cells in whole.items() if any(cells)}
    together = _Block("Together", list(whole), list(map(list, zip(*whole.values(), strict=True))))
    blocks = [of_sets("Targeted", found.targeted), of_sets("Untouched", found.untouched), together]
    return [wrapped(findings.results.marked(name)) for name in configs], [block for block in blocks if block.columns]


def _key(found: Transfer) -> str:
    others = defaultdict(list)
    for name, metric in found.metrics.items():
        if metric != "accuracy":
            others[metric].append(name)
    return _KEY + "".join(f" By {metric}: {', '.join(names)}." for metric, names in others.items())


def caption(findings: Findings, found: Transfer) -> str:
    return sentences(_key(found), set_notes(findings.results, found.metrics))


def _outcome(means: list[Difference], gains_on_target: bool) -> str:
    """`means` are against the reference, and any control. No clear gain is no proof of none."""
    if all(mean.verdict == BETTER for mean in means):
        return "a clear gain"
    outcome = "a clear loss" if means[0].verdict == WORSE else "no clear gain"
    if any(mean.high is not None and mean.high < LEAST_DIFFERENCE for mean in means):
        return f"{outcome}, so its gain stays on its target" if gains_on_target else outcome
    if all(mean.verdict == BETTER or (mean.more_seeds and mean.difference > 0) for mean in means):
        return "too few seeds to tell whether that is a gain"
    return f"{outcome}, so its gain is not shown to carry over" if gains_on_target else outcome


def in_words(findings: Findings, found: Transfer) -> list[str]:
    """Of the search's pick."""
    if not (own := found.configs.get(str(findings.results.pick))) or not own.mean.verdict:
        return []
    names = findings.results.names
    count, pick = len(found.untouched), findings.main.point(findings.results.pick)
    where = f"the mean of {count} untouched sets" if count > 1 else f"the untouched set {names.other(own.worst)}"
    change, means = points(own.mean.difference), [own.mean]
    if own.mean_from_control:
        change += f" ({points(own.mean_from_control.difference)} against the control)"
        means.append(own.mean_from_control)
    said = [f"On {where} the pick gives {change}: {_outcome(means, bool(pick and pick.verdict == BETTER))}."]
    if worse := [
        f"{names.other(name)} ({points(gap.difference)})" for name, gap in own.sets.items() if gap.verdict == WORSE
    ]:
        said.append(f"It is clearly worse on {', '.join(worse)}.")
    return said


def chart(findings: Findings, found: Transfer) -> Chart:
    configs, blocks = _grid(findings, found)

    def text(lines: str) -> str:
        return escaped(lines).replace("\n", "<br>")

    trace = {
        "type": "heatmap",
        "x": [[b.title for b in blocks for _ in b.columns], [text(name) for b in blocks for name in b.columns]],
        "y": list(range(len(configs))),
        "z": np.hstack([block.values() for block in blocks]).round(2).tolist(),
        "text": np.hstack([block.texts() for block in blocks]).tolist(),
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": [[0, "#ef8a62"], [0.5, "#f7f7f7"], [1, "#67a9cf"]],
        "zmin": -_FULL_COLOUR,
        "zmax": _FULL_COLOUR,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    names = {"tickvals": trace["y"], "ticktext": [text(name) for name in configs], "zeroline": False}
    axes = {"xaxis": {"automargin": True}, "yaxis": {"automargin": True, "autorange": "reversed", **names}}
    return chart_of([trace], 240 + 48 * len(configs), **axes)


def transfer_files(findings: Findings, found: Transfer, stem: Path) -> dict[Path, bytes]:
    configs, blocks = _grid(findings, found)
    widths = [len(block.columns) for block in blocks]
    with drawing((2.2 + 0.62 * sum(widths), 1.9 + 0.32 * len(configs))) as figure:
        panels = figure.subplots(1, len(blocks), sharey=True, width_ratios=widths)
        for axes, block in zip(panels, blocks, strict=True):
            # Twice the range keeps the colours pale enough for black text.
            shown = np.clip(block.values(), -_FULL_COLOUR, _FULL_COLOUR)
            axes.imshow(shown, cmap="RdBu", vmin=-2 * _FULL_COLOUR, vmax=2 * _FULL_COLOUR, aspect="auto")
            for (row, column), text in np.ndenumerate(block.texts()):
                axes.text(column, row, text, ha="center", va="center", weight="bold" if "*" in text else "normal")
            axes.set_xticks(range(len(block.columns)), block.columns, rotation=35, ha="right", fontsize=7)
            axes.set_title(block.title, fontsize=9)
        panels[0].set_yticks(range(len(configs)), configs)
    return files_of(figure, stem, f"{origin(findings.results)} {caption(findings, found)}")
