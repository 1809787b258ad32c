"""The report and MLflow's UI, in a real browser."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet
import pytest
from support import QUICK, SMALL, alive, as_json, family, free_port, kill, serial, wait_for

from raydebias.analysis.findings import find
from raydebias.analysis.frontier import Point
from raydebias.record.folder import Record
from raydebias.report import figures, tables

HOSTILE = "=<img src=x onerror=alert(1)></script>$a_b$ & 50% \\input{x}|"


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        page.set_default_timeout(90_000)
        page.faults = []
        page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda fault: page.faults.append(fault))
        yield page
        browser.close()


def test_the_report_draws_offline_and_keeps_users_text_as_text(study, tmp_path, page):
    folder = shutil.copytree(study, tmp_path / "study")
    serial(folder, *QUICK, "--set", "data.also=[generated/challenge_test]")
    for path in folder.glob("trials/*/result.json"):
        run = json.loads(path.read_text())
        path.write_text(json.dumps(run | {"config": run["config"].replace("poe", HOSTILE)}))
    sets = pyarrow.parquet.read_table(folder / "sets.parquet")
    pyarrow.parquet.write_table(sets.set_column(1, "premise", [[HOSTILE] * len(sets)]), folder / "sets.parquet")
    found = as_json("report", folder)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert page.locator(".answer").inner_text() == found["answer"]
    assert page.locator(".view:visible .legendtext", has_text="<img src=x").count() >= 1
    assert page.locator("td", has_text=HOSTILE).count() > 4 and page.locator("img").count() == 0
    assert (
        page.locator("h3", has_text="Effect of gamma").count()
        == page.locator("h3", has_text="importances").count()
        == 1
    )
    assert page.locator(".y2title", has_text="expected best generated/challenge_dev").count() == 1
    page.select_option("#view", "generated/challenge_test")
    assert "generated/challenge_test" in page.locator(".view:visible .ytitle").text_content()
    assert page.faults == [] and requests == [(folder / "report.html").as_uri()]

    assert not any(cell.startswith("=") for row in csv.reader((folder / "trials.csv").open()) for cell in row)
    assert r"\$a\_b\$ \& 50\% \textbackslash{}input\{x\}\textbar{}" in (folder / "table.tex").read_text()
    assert r"=\<img src=x onerror=alert(1)\>" in (folder / "table.md").read_text()
    assert (folder / "frontier.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles_whatever_the_names(study, tmp_path):
    findings = find(Record.open(study))
    table = tables.main_table(findings, findings.main)
    hostile = replace(table, rows=[[f"[{HOSTILE}#~^", *row[1:]] for row in table.rows], caption=HOSTILE)
    (tmp_path / "hostile.tex").write_text(tables.latex(hostile))
    shutil.copy(study / "table.tex", tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\input{hostile}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True, input=""
    )
    assert done.returncode == 0 and "Output written on paper.pdf" in done.stdout, done.stdout


def test_tables_tell_a_frozen_bias_model_from_one_trained_alongside(tmp_path):
    grid = "grid=[{method: [poe, reweight], bias_model: hypothesis}]"
    serial(tmp_path / "study", *SMALL, "--trials", 0, "--seeds", 1, "--set", grid)
    table = (tmp_path / "study/table.md").read_text()
    assert "| poe hypothesis:384 |" in table and "| reweight hypothesis:384 frozen |" in table
    for name in ("reweight hypothesis:384", "reweight hypothesis:384 frozen"):
        exported = as_json("export", tmp_path / "study", "--out", tmp_path / name, "--config", name)
        assert exported["config"] == "reweight hypothesis:384"


@pytest.mark.parametrize(("interval", "shown_whole"), [((0.66, 0.94), True), ((-2, 3.6), False)])
def test_the_figure_cuts_only_an_interval_that_would_squeeze_the_points(study, interval, shown_whole):
    findings = find(Record.open(study))
    points = [Point("baseline", 3, 0.8, 0.5, True), Point("poe", 3, 0.79, 0.8, True, y_interval=interval)]
    low, high = figures.scene_of(findings, replace(findings.main, points=points)).y_limits
    assert (low < interval[0] and interval[1] < high) == shown_whole
    assert low < 0.5 and 0.8 < high < 1


@pytest.mark.slow
def test_the_printed_link_shows_the_runs_and_two_can_be_compared(study, page):
    words = [sys.executable, "-m", "raydebias", "ui", study, "--port", str(free_port())]
    server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    try:
        page.goto(server.stdout.readline().strip())
        rows = page.locator(".ag-row", has_text="seed 3")
        for i in (0, 1):
            rows.nth(i).locator("input[type=checkbox]").first.check(force=True)
        page.get_by_role("button", name="Compare").click()
        page.get_by_text("Comparing 2 Runs").wait_for()
        page.get_by_text("generated/challenge/accuracy").first.wait_for(state="attached")
        everything = family(server)
        server.terminate()
        assert wait_for(lambda: not alive(everything), seconds=30)
    finally:
        kill(family(server))


def test_a_difference_that_rounds_to_nothing_has_no_minus_sign():
    assert [tables.points(value) for value in (-0.0001, -0.012, 0.3)] == ["+0.0", "−1.2", "+30.0"]
