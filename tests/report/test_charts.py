"""One description of a chart, drawn for the page and for print."""

import itertools
import re

import numpy as np
import pytest
from arrays import findings_from
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from raydebias.data.objective import Objective
from raydebias.report.charts.draw_for_page import plotly_figure
from raydebias.report.charts.draw_for_print import print_figure
from raydebias.report.charts.gain_grid import transfer_chart
from raydebias.report.charts.trade_off import frontier_chart
from raydebias.report.page import page


def crowded_findings():
    """Returns a frontier whose pick has other marks close by on every side."""
    neighbours = itertools.product((0.83, 0.84, 0.85, 0.86, 0.87), (0.66, 0.7, 0.74))
    scores = {"baseline": (0.9, 0.6), "poe": (0.85, 0.7), "far": (0.7, 0.95)}
    scores |= {f"trial {number}": place for number, place in enumerate(neighbours)}
    return findings_from(scores, "poe", about={name: {"arm": "poe"} for name in scores}, pairs=300)


@pytest.mark.parametrize("width", ["one", "two"])
def test_no_label_covers_a_mark_or_another_label(width):
    findings = crowded_findings()
    chart = frontier_chart(findings, findings.main)
    figure = print_figure(chart, width)
    FigureCanvasAgg(figure).draw()
    (axes,) = figure.axes
    reference, pick = (Text.get_window_extent(label) for label in axes.texts)  # without their pointers
    marks = axes.transData.transform([(mark.x, mark.y) for mark in chart.panels[0].marks])
    mark_radius = 2.5 * figure.dpi / 72
    assert not reference.overlaps(pick)
    assert [box.padded(mark_radius).count_contains(marks) for box in (reference, pick)] == [0, 0]


def test_the_page_and_print_show_the_same_gains():
    scores = {"baseline": (0.9, 0.5, 0.5), "dfl": (0.9, 0.5, 0.4), "poe": (0.9, 0.8, 0.5)}
    findings = findings_from(scores, "poe", untouched=(Objective(("own/2",)),))
    chart = transfer_chart(findings, findings.transfer)
    (trace,) = plotly_figure(chart.panels[0], chart.page_height)["data"]
    (axes,) = print_figure(chart).axes
    expected = [["+0.0"] * 3, ["−10.0*"] * 3]  # the set, the mean and the worst, for the pick and then for dfl
    assert trace["text"] == expected and trace["z"] == [[0] * 3, [-10] * 3]
    assert [text.get_text() for text in axes.texts] == [*np.ravel(expected), "Untouched", "Together"]


def test_the_page_shows_a_command_as_code_and_a_names_backticks_as_they_are():
    findings = findings_from({"baseline": (0.9, 0.4), "`<b>`": (0.6, 0.9)}, "`<b>`", pairs=300)
    first_lines = re.search('<div class="answer">(.*?)</div>', page(findings, {}, {}))[1]
    assert "name it to <code>raydebias export</code> with" in first_lines and "“`&lt;b&gt;`” gains" in first_lines
