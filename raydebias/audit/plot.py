"""The audit's plot: each word's share of a label, against the number of rows that have the word."""

from pathlib import Path

import numpy as np

from raydebias.data.artifacts import ALPHA, WordTest
from raydebias.report.charts.draw_for_print import drawing, save

_NAMED_WORDS = 5
_LONGEST_NAME = 24
_MOST_PANELS = 6


def save_plot(test: WordTest, stem: Path) -> None:
    labels = test.labels[:_MOST_PANELS]
    with drawing((3.6 * len(labels), 3.6)) as figure:
        for label, axes in enumerate(figure.subplots(1, len(labels), sharey=True)):
            colours = np.where(test.z[:, label] > test.threshold, "#d55e00", "#b9bec5")
            axes.scatter(test.n, test.p[:, label], s=4, c=colours, linewidths=0, rasterized=True)
            counts = np.geomspace(1, test.n.max(initial=2), 200)
            axes.plot(
                counts, test.rejection_curve(label, counts), color="black", lw=1, label=f"α = {ALPHA}, Bonferroni"
            )
            # The strongest words lie close together, so their names stand in a column with lines to them.
            named = sorted(test.ranked(label)[:_NAMED_WORDS], key=lambda word: -test.p[word, label])
            for line, word in enumerate(named):
                axes.annotate(
                    test.words[word][:_LONGEST_NAME],
                    (test.n[word], test.p[word, label]),
                    (0.03, 0.9 - 0.08 * line),
                    textcoords="axes fraction",
                    fontsize=8,
                    arrowprops={"arrowstyle": "-", "lw": 0.4, "color": "#777777", "relpos": (1, 0.5)},
                    bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
                )
            axes.set(xscale="log", ylim=(0, 1.05), title=labels[label], xlabel="rows that contain the word (n)")
            axes.xaxis.set_major_formatter("{x:,.0f}")  # the default is written as mathematics, which is switched off
            axes.minorticks_off()
        figure.axes[0].set_ylabel("share with the label (p)")
        figure.axes[0].legend(loc="lower right", frameon=False)
    save(figure, stem, "Each word's share of a label, against its count. Words above the curve give the label away.")
