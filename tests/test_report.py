"""The report and MLflow's UI, in a real browser."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet
import pytest
from arrays import findings_from
from support import QUICK, alive, as_json, family, free_port, kill, mlflow_runs, serial, wait_for

from raydebias.analysis.findings import find
from raydebias.analysis.frontier import Point
from raydebias.record.folder import Record
from raydebias.report import charts, tables
from raydebias.report.main_table import main_table
from raydebias.report.plot import plot_of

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
    (folder / "names.json").write_text(json.dumps({"baseline": f"{HOSTILE} shown"}))
    found = as_json("report", folder)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert page.locator(".answer").inner_text() == found["answer"]
    assert page.locator(".view:visible .legendtext", has_text="=<img").count() >= 1
    assert page.locator("td", has_text=HOSTILE).count() > 4 and page.locator("img").count() == 0
    assert [page.locator("h3", has_text=text).count() for text in ("Effect of gamma", "Optuna's")] == [1, 1]
    assert page.locator(".y2title", has_text="expected best generated/challenge_dev").count() == 1
    page.select_option("#view", "generated/challenge_test")
    page.locator(".view:visible .ytitle", has_text="generated/challenge_test").wait_for()
    assert page.faults == [] and requests == [(folder / "report.html").as_uri()]
    page.goto("about:blank")
    page.go_back()
    page.locator(".view:visible h3", has_text=page.locator("#view").input_value()).wait_for()

    assert not any(cell.startswith("=") for row in csv.reader((folder / "trials.csv").open()) for cell in row)
    assert r"\$a\_b\$ \& 50\% \textbackslash{}input\{x\}\textbar{}" in (folder / "table.tex").read_text()
    assert r"=\<img src=x onerror=alert(1)\>" in (folder / "table.md").read_text()
    assert (folder / "frontier.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles_whatever_the_names(study, tmp_path):
    findings = find(Record.open(study))
    table = main_table(findings, findings.main)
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


@pytest.mark.parametrize("interval", [(0.66, 0.94), (-2, 3.6)])
def test_the_figure_shows_whole_intervals_as_far_as_a_score_can_go(interval):
    findings = findings_from({"baseline": (0.8, 0.5), "poe": (0.79, 0.8)}, pairs=30)
    points = [Point("baseline", 3, 0.8, 0.5, True), Point("poe", 3, 0.79, 0.8, True, y_interval=interval)]
    _, (low, high) = plot_of(findings, replace(findings.main, points=points)).limits
    assert -0.1 < low < max(0, interval[0]) and min(1, interval[1]) < high < 1.1


def charts_of(page):
    return [json.loads(chart.get_attribute("data-figure")) for chart in page.locator(".chart").all()]


def test_a_reader_compares_hovers_and_takes_things_away(study, page):
    findings = find(Record.open(study))
    page.goto((study / "report.html").as_uri())
    assert page.locator(".view .chart").first.bounding_box()["y"] < 400
    assert not page.locator(".modebar-btn[data-title*=loud], .modebar-btn[data-title*=hare]").count()

    for side, name in (("#a", findings.results.pick), ("#b", findings.results.reference)):
        page.select_option(side, name)
    page.locator(
        "#comparison .note", has_text=f"A is {findings.results.pick}, and B is {findings.results.reference}."
    ).wait_for()
    gain = findings.main.point(findings.results.pick).difference
    assert tables.points(-gain) in page.locator("#comparison tr", has_text="generated/challenge").inner_text()
    for place, button, name in ((".view", "LaTeX", "table.tex"), (".view", "frontier.pdf", "frontier.pdf")):
        with page.expect_download() as download:
            page.locator(place).get_by_role("button", name=button).click()
        assert download.value.path().read_bytes() == (study / name).read_bytes()

    page.locator(".view .chart").scroll_into_view_if_needed()
    place = [point.name for point in findings.main.points].index(findings.results.pick)
    box = page.locator(".view .chart .point").nth(place).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    tip = page.locator(".hovertext").text_content()
    assert findings.results.pick in tip and "generated/challenge: " in tip and "generated/test: " in tip

    colours = {}
    for trace in (trace for chart in charts_of(page) for trace in chart["data"]):
        if (method := trace.get("name", " ").split(" ")[0]) in ("poe", "dfl", "mce"):
            colours.setdefault(method, set()).add((trace.get("marker") or trace["line"])["color"])
    assert len(colours) == 3 == len(set.union(*colours.values()))
    assert page.locator("td.better").count() and page.faults == []


def test_the_page_on_a_phone_in_the_dark(study, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto((study / "report.html").as_uri())
    assert page.locator(".view .chart .nsewdrag").bounding_box()["width"] > 250
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 17, 23)"
    page.get_by_role("navigation").get_by_text("Breakdowns").press("Enter")
    assert page.url.endswith("#breakdowns") and page.faults == []


def test_importances_that_mean_nothing_are_left_out_with_the_reason(study):
    record = Record.open(study)
    for run in record.where(stage="search"):
        run.metrics["generated/challenge_dev/accuracy"] = 0.33
        run.recipe["lr"] = 0.1
        run.setting.recipe.pop("lr", None)
    shown = dict(charts.ablations(find(record))[1])
    (bars,), why = shown["Optuna's importances"]["data"], shown["Left out of the importances"]
    assert bars["name"] == "generated/validation" and "lr" not in bars["x"]
    assert "lr was tried at one value" in why and "differ on generated/challenge_dev by no more" in why


@pytest.mark.slow
def test_the_printed_link_shows_the_scores_and_draws_every_run(study, tmp_path, page):
    folder = shutil.copytree(study, tmp_path / "study")
    (folder / "mlflow.db").unlink()
    words = [sys.executable, "-m", "raydebias", "ui", folder, "--port", str(free_port())]
    server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    try:
        page.set_viewport_size({"width": 1900, "height": 1100})
        page.goto(link := server.stdout.readline().strip())
        best = max(run.accuracy("generated/challenge") for run in Record.open(folder).where(stage="confirm"))
        top = page.locator(".ag-row[row-index='0'] [col-id*=test_out_of_domain]")
        assert float(top.inner_text()) == pytest.approx(best, abs=1e-3)
        page.screenshot(path=tmp_path / "table.png")
        page.goto("about:blank")
        page.goto(f"{link}&compareRunsMode=CHART")
        page.locator(".parcoords .dimension", has_text="bias_capacity").wait_for()
        page.screenshot(path=tmp_path / "chart.png")
        everything = family(server)
        server.terminate()
        assert wait_for(lambda: not alive(everything), seconds=30)
    finally:
        kill(family(server))
    runs = {run.data.tags["run_id"]: run for run in mlflow_runs(folder)[1]}
    assert runs.pop("summary") and all("on_frontier" in run.data.tags for run in runs.values())


def test_a_difference_that_rounds_to_nothing_has_no_minus_sign():
    assert [tables.points(value) for value in (-0.0001, -0.012, 0.3)] == ["+0.0", "−1.2", "+30.0"]
