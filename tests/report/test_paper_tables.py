"""Tables as a paper and a spreadsheet get them."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from arrays import findings_from
from support import as_json, command

from raydebias.analysis.findings import find
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.record.folder import Record
from raydebias.report.tables.appendix import appendix
from raydebias.report.tables.cells import ReportTable, amount, change, change_interval, score
from raydebias.report.tables.formats import spreadsheet
from raydebias.report.tables.latex import latex
from raydebias.report.tables.standings import main_table

ODD = "[=α Ω é ő 漢 😀 <b>$a_b$ & 50% \\input{x}|#~^ " + "W" * 40


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_fit_a_two_column_paper_without_shrinking(study, tmp_path):
    findings = find(Record.open(study))
    names = [f"mixed-capacity ensemble + added rows, top 2 layers, trial {number}" for number in range(24)]
    subcases = ReportTable(["subcase", *names], [["ln_subject/object_swap", *["+123.4"] * 24]] * 30, "Long. " * 100)
    odd = ReportTable(["name", ODD], [[ODD, "81.3 ± 0.0"]] * 70, ODD, bold=frozenset({(0, 0), (0, 1)}))
    body = "\\clearpage\n".join(map(latex, (main_table(findings, findings.main), appendix(findings), subcases, odd)))
    start = r"\documentclass[twocolumn,11pt]{article}\usepackage{booktabs}\textwidth=455pt\textheight=690pt"
    (tmp_path / "paper.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and not re.findall(r"Overfull \\hbox.*|Float too large.*", log), log[-3000:]
    assert "resizebox" not in body and set(re.findall(r"fontsize\{(\d+)\}", body)) == {"9"}
    assert body.count("+123.4") == 24 * 30 and r"$\alpha$" in body


def test_the_main_table_leads_with_the_pick_and_is_one_float_however_many_configurations():
    about = {f"mixed-capacity ensemble, trial {n}": {"arm": f"method{n // 2}"} for n in range(40)}
    search = SearchOutcome([Candidate(name, own["arm"], 0.9, 0.5) for name, own in about.items()], 1)
    search.candidates[:0] = [Candidate("baseline", "baseline", 0.9, 0.1), Candidate("best", "poe", 0.9, 0.9)]
    scores = {"baseline": (0.9, 0.2)} | dict.fromkeys([*about, "best"], (0.8, [0.5, 0.6, 0.7]))
    findings = findings_from(scores, about=about, search=search, pairs=90)
    table = main_table(findings, findings.main)
    assert [row[0] for row in table.rows[:2]] == ["baseline (reference)", "best (pick)"] and len(table.rows) == 14
    assert latex(table).count(r"\begin{table*}") == latex(table).count(r"\begin{tabular}") == 1


def test_the_main_table_stays_in_one_piece_with_long_names_and_its_longest_verdict():
    pick = "mixed-capacity ensemble + counterexamples, 50% blend, trial 108"
    findings = findings_from({"baseline": (0.891, [0.04, 0.05, 0.06]), pick: (0.729, [0.29, 0.3, 0.31])}, pick)
    table = main_table(findings, findings.main)
    assert table.rows[1][-1] == "better, not clearly above guessing" and latex(table).count(r"\begin{tabular}") == 1


def test_a_saved_spreadsheet_holds_numbers():
    rows = [
        ["=1", score(0.813, 0.005), change(0.967), change_interval(-0.012, 0.03), "better", amount(1200)],
        ["-2", score(0.5), change(None), change_interval(None, None), "–", amount(7)],
    ]
    assert ReportTable([], rows).rows[0] == ["=1", "81.3 ± 0.5", "+96.7", "−1.2 to +3.0", "better", "1,200"]
    assert list(
        csv.reader(io.StringIO(spreadsheet(ReportTable(["name", "x", "diff", "interval", "verdict", "n"], rows))))
    ) == [
        ["name", "x", "x sd", "diff", "interval from", "interval to", "verdict", "n"],
        ["'=1", "81.3", "0.5", "96.7", "-1.2", "3.0", "better", "1200"],
        ["-2", "50.0", "", "", "", "", "", "7"],
    ]


def test_the_appendix_has_each_methods_own_ranges_and_choice(study):
    rows = {row[0]: row for row in as_json("table", study, "--appendix")["rows"]}
    gammas = [run.setting.parameters["gamma"] for run in Record.open(study).where(stage="search", arm="dfl")]
    assert f"gamma: {min(gammas):g} to {max(gammas):g}" in rows["focal loss"][1] and rows["focal loss"][3] == "3"
    assert any(f"gamma: {gamma:g};" in rows["focal loss"][2] for gamma in gammas)
    assert "gamma" not in "".join(rows["product of experts"]) and "lr: 0.0015 to 0.006 (log)" in rows["baseline"][1]


def test_one_configuration_against_every_rival_has_the_verdicts_of_compare(study):
    found = as_json("compare", study, "pick")
    assert len(found["rivals"]) == len(Record.open(study).by_config("confirm")) - 1
    for rival, gaps in list(found["rivals"].items())[:2]:
        alone = as_json("compare", study, "untuned" if rival == "baseline" else rival, "pick")["sets"][
            "generated/challenge"
        ]
        assert gaps["y"].items() <= alone.items()
    assert r"\begin{table*}" in command("table", study, "--rivals", "pick", "--format", "latex").out
