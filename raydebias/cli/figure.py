"""The `figure` command, which draws a figure for a paper."""

from pathlib import Path
from typing import Annotated

from typer import Option

from raydebias.cli.shared.options import Folder
from raydebias.cli.shared.output import say


def figure(
    folder: Folder,
    out: Annotated[Path, Option(help="The files' name, without .pdf, .svg, .png or the caption's .txt.")],
    width: Annotated[str, Option(help="In columns: one or two.")] = "two",
    on: Annotated[str | None, Option(help="The set for the vertical axis. Default: the study's own.")] = None,
    effect: Annotated[
        str | None, Option(help="Draw a setting's effect instead: gamma, dfl.gamma, or gamma,bias_capacity.")
    ] = None,
) -> None:
    """Draw the frontier, or what a setting does, for a paper, with its caption beside it."""
    from raydebias.report.charts.draw_for_print import save
    from raydebias.report.charts.requested_figure import figure_and_caption

    chart, caption = figure_and_caption(folder, width, on, effect)
    files = save(chart, out, caption)
    say(f"Wrote {', '.join(map(str, files))}.")
