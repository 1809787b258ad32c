"""One short name for each configuration, wherever it is shown."""

import json
import re
import shutil
from types import SimpleNamespace

import matplotlib.backends.backend_agg
import pytest
from arrays import findings_from
from support import command, mlflow_runs

from raydebias.analysis.findings import find
from raydebias.analysis.naming import Aliases, Names, resolve, short_names
from raydebias.analysis.selection import Candidate, SearchOutcome, with_extra_tries
from raydebias.analysis.set_names import usual_names
from raydebias.record.folder import Record
from raydebias.report.charts.draw_for_print import print_figure
from raydebias.report.charts.trade_off import paper_chart
from raydebias.study.export import choose
from raydebias.train.setting import Setting

DFL = {"method": "dfl", "bias_model": "bow", "bias_capacity": 3}


def runs_of(*listed):
    settings = [(Setting.of(values), origin) for values, origin in listed]
    return [
        SimpleNamespace(
            config=own.name,
            setting=own,
            origin=origin,
            number=i,
            arm=own.arm,
            is_trial=origin != "grid",
            stage="search",
        )
        for i, (own, origin) in enumerate(settings)
    ]


def test_names_are_words_and_say_only_what_tells_two_apart():
    stage = {"augment": "all", "augment_pairs": 2850, "from_baseline": True, "further_rows": 1750}
    runs = runs_of(
        ({}, "baseline"), ({"lr": 0.002}, "sampled"), ({"lr": 0.003}, "sampled"), (stage, "default"),
        (DFL | stage | {"interpolate": 0.5}, "interpolated"), (DFL | {"gamma": 1}, "grid"), (DFL, "grid"),
        ({"further_rows": 9}, "confirm"),
    )  # fmt: skip
    assert list(short_names(runs, "baseline lr=0.002", {}, False).values()) == [
        "untuned baseline", "baseline", "baseline, trial 2", "counterexamples",
        "focal loss + counterexamples, 50% blend, trial 4", "focal loss, gamma 1", "focal loss, gamma 2", "control",
    ]  # fmt: skip
    assert short_names(runs, None, {"method dfl": "Ours"}, True)[runs[-2].config] == "Ours, gamma 2"


def test_a_confirmed_trial_has_its_number_only_where_another_row_is_of_its_kind():
    runs = runs_of(({}, "baseline"), (DFL, "default"), (DFL | {"gamma": 1}, "sampled"), (DFL | {"gamma": 3}, "sampled"))

    def names_after_confirming(*numbers):
        confirmations = [SimpleNamespace(**vars(runs[number]) | {"stage": "confirm"}) for number in numbers]
        return list(short_names([*runs, *confirmations], None, {}, False).values())

    assert names_after_confirming(0, 2) == ["baseline", "focal loss, trial 1", "focal loss", "focal loss, trial 3"]
    assert names_after_confirming(0, 2, 3) == ["baseline", "focal loss", "focal loss, trial 2", "focal loss, trial 3"]


def test_a_grid_that_gives_one_method_more_tries_cannot_be_the_pick():
    trials = [({"method": method, "bias_model": "bow"}, "default") for method in ("poe", "dfl")]
    grid = [(DFL | {"gamma": gamma}, "grid") for gamma in range(3)]
    for listed, favoured in ((trials + grid, ["dfl"]), (trials + grid[:1], []), (grid, [])):
        assert with_extra_tries(SimpleNamespace(searched=lambda listed=listed: runs_of(*listed))) == favoured
    fair = [Candidate("baseline", "baseline", 0.9, 0.1), Candidate("poe", "poe", 0.9, 0.5)]
    assert SearchOutcome([*fair, Candidate("mine", "mine", 0.9, 0.9, True, has_extra_tries=True)], 1).pick == "poe"


def test_the_page_the_terminal_the_figure_and_mlflow_agree_and_either_name_is_an_argument(study):
    results = find(Record.open(study)).results
    short, printed = results.label(results.pick), study.with_suffix(".log").read_text()
    assert "=" not in short and results.config(short) == results.config(results.pick) == results.pick
    assert results.label(results.reference) == "baseline"
    assert all(f"{short} (pick)" in (study / name).read_text() for name in ("report.html", "table.md"))
    assert short in " ".join(re.findall(">([^<]+)</text>", (study / "frontier.svg").read_text()))
    assert f"seed 1: {short}" in [run.info.run_name for run in mlflow_runs(study)[1]]
    ending = printed[printed.index("\nconfiguration") :].splitlines()
    under = next(number for number, line in enumerate(ending) if line.startswith("Per cent"))
    assert max(map(len, ending[:under])) <= 100 and sum(1 + len(line) // 100 for line in ending[under:-3]) + 3 <= 15
    assert f"Use “{short}”" in printed and f"Export: raydebias export {study} --out model" in printed


def test_a_named_set_has_its_usual_name_unless_another_has_that():
    sets = ["snli/test_sample3000", "hans/test", "hans/evaluation", "snli/hard", "own/snli"]
    assert usual_names(sets) == {"snli/test_sample3000": "SNLI", "hans/test": "HANS", "snli/hard": "SNLI-hard"}
    assert usual_names(["mnli/validation_matched_test_hard"]) == {"mnli/validation_matched_test_hard": "MNLI-hard"}


def test_a_method_can_be_renamed(study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study")
    assert command("name", folder, "dfl", "DFL").code == 0
    shown = json.loads((folder / "frontier.json").read_text())["short_names"]
    assert {name.startswith("DFL") for stored, name in shown.items() if stored.startswith("dfl")} == {True}
    assert "focal loss" not in (folder / "checklist.txt").read_text()


def test_the_legend_has_ten_unlike_entries_at_most_and_a_narrow_figure_holds_it():
    about = {f"trial {number}": {"arm": f"a_method_with_a_long_name_{number // 2}"} for number in range(30)}
    findings = findings_from(dict.fromkeys(about, (0.9, 0.5)), about=about, pairs=30)
    plot = paper_chart(findings, findings.main)
    assert len({(series.colour, series.shape) for series in plot.panels[0].series}) == len(plot.panels[0].series) == 10
    assert sum(len(series.marks) for series in plot.panels[0].series) == 30
    matplotlib.backends.backend_agg.FigureCanvasAgg(figure := print_figure(plot, "one")).draw()
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)


def test_the_references_label_stays_inside_the_axes_from_a_corner():
    findings = findings_from({"baseline": (0.95, 0.02), "poe": (0.6, 0.9)}, pairs=100)
    for width in ("one", "two"):
        figure = print_figure(paper_chart(findings, findings.main), width)
        matplotlib.backends.backend_agg.FigureCanvasAgg(figure).draw()
        (axes,) = figure.axes
        (box,) = (text.get_window_extent() for text in axes.texts if text.get_text() == "reference")
        assert axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1)


@pytest.mark.parametrize(
    ("asked", "keys"),
    [
        ("baseline", ["baseline lr=1"]),
        ("untuned", ["baseline"]),
        ("pick", ["dfl gamma=2"]),
        ("dfl gamma=1", ["dfl gamma=1"]),
        ("Ours", ["dfl gamma=1"]),
        ("dfl gamma=1 frozen", ["dfl gamma=1"]),
        ("dfl", ["dfl gamma=1", "dfl gamma=2"]),
        ("focal loss", ["dfl gamma=1", "dfl gamma=2"]),
        ("rival (imported)", ["rival"]),
        ("poe", []),
    ],
)
def test_every_kind_of_name_resolves(asked, keys):
    configs = {name: Aliases(name, name, "baseline", {"method": "none"}) for name in ("baseline", "baseline lr=1")}
    configs |= {name: Aliases(name, name, "dfl", {"method": "dfl"}) for name in ("dfl gamma=1", "dfl gamma=2")}
    configs["rival"] = Aliases("rival", "rival (imported)", None, {})
    roles = {"reference": "baseline lr=1", "tuned_baseline": "baseline lr=1", "pick": "dfl gamma=2"}
    assert resolve(asked, configs, Names({"dfl gamma=1": "Ours"}), **roles) == keys


def test_export_takes_the_roles_that_the_report_uses(study):
    record = Record.open(study)
    reference = find(record).results.reference
    assert [choose(record, role, None).config for role in ("baseline", "untuned")] == [reference, "baseline"]
