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
from playwright.sync_api import expect, sync_playwright
from support import QUICK, alive, as_json, family, free_port, kill, mlflow_runs, serial, wait_for

from raydebias.analysis.findings import find
from raydebias.analysis.frontier import Point
from raydebias.record.folder import Record
from raydebias.report import formatting
from raydebias.report.charts.trade_off import paper_chart
from raydebias.report.row_choice import every_point

HOSTILE = "=<img src=x onerror=alert(1)></script>$a_b$ & 50% \\input{x}|"
MARKS = ".view .chart .trace.scatter .point"  # the labelled ones come last, since they are drawn on top


@pytest.fixture
def page():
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
    (folder / "names.json").write_text(json.dumps({"baseline": f"{HOSTILE} shown", "method poe": HOSTILE}))
    found = as_json("report", folder)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert found["answer"].replace("`", "").startswith(" ".join(page.locator(".answer p").all_inner_texts()))
    assert page.locator(".view:visible .legendtext", has_text="=<img").count() >= 1
    assert page.locator("td", has_text=HOSTILE).count() > 4 and page.locator("img").count() == 0
    assert page.locator("h3", has_text="Effect of").count() == 0  # its trials differ in several settings
    page.get_by_role("navigation").get_by_text("Tuning effort").click()
    expect(page.locator(".ytitle", has_text="expected best generated/challenge_dev")).to_have_count(1)
    page.select_option("#view", "generated/challenge_test")
    page.locator(".view:visible .ytitle", has_text="generated/challenge_test").wait_for()
    assert page.faults == [] and requests == [(folder / "report.html").as_uri()]
    page.goto("about:blank")
    page.go_back()
    page.locator("#table .view:visible th", has_text=page.locator("#view").input_value()).wait_for()

    assert not any(cell.startswith("=") for row in csv.reader((folder / "trials.csv").open()) for cell in row)
    assert r"\textbackslash{}input\{x\}\textbar{}" in (folder / "table.tex").read_text()
    assert r"=\<img src=x onerror=alert(1)\>" in (folder / "table.md").read_text()
    assert (folder / "frontier.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("interval", [(0.66, 0.94), (-2, 3.6)])
def test_the_figure_shows_whole_intervals_as_far_as_a_score_can_go(interval):
    findings = findings_from({"baseline": (0.8, 0.5), "poe": (0.79, 0.8)}, pairs=30)
    points = [Point("baseline", 3, 0.8, 0.5, True), Point("poe", 3, 0.79, 0.8, True, y_interval=interval)]
    low, high = paper_chart(findings, replace(findings.main, points=points)).panels[0].y.limits
    assert -10 < low < max(0, 100 * interval[0]) and min(100, 100 * interval[1]) < high < 110


def charts_of(page):
    return [json.loads(chart.get_attribute("data-figure")) for chart in page.locator(".chart").all()]


def test_a_reader_compares_hovers_and_takes_things_away(study, page):
    findings = find(Record.open(study))
    page.goto((study / "report.html").as_uri())
    assert page.locator(".view .chart").first.bounding_box()["y"] < 500
    expect(page.locator(".first code", has_text="raydebias export")).to_be_in_viewport()
    pick, reference = map(findings.results.label, (findings.results.pick, findings.results.reference))
    assert not page.locator(".modebar-btn[data-title*=loud], .modebar-btn[data-title*=hare]").count()

    expect(page.locator(".view .chart").first).to_be_in_viewport(ratio=1)
    page.get_by_role("navigation").get_by_text("Compare any two").click()
    for side, name in (("#a", f"{pick} (pick)"), ("#b", f"{reference} (reference)")):
        page.select_option(side, name)
    page.locator("#comparison .note", has_text=f"A is {pick}, and B is {reference}.").wait_for()
    gain = findings.main.point(findings.results.pick).difference
    assert formatting.points(-gain) in page.locator("#comparison tr", has_text="generated/challenge").inner_text()
    for place, button, name in (("#table", "LaTeX", "table.tex"), ("#frontier", "frontier.pdf", "frontier.pdf")):
        with page.expect_download() as download:
            page.locator(place).get_by_role("button", name=button).click()
        assert download.value.path().read_bytes() == (study / name).read_bytes()
        assert download.value.suggested_filename == name

    page.locator(".view .chart").scroll_into_view_if_needed()
    marks = paper_chart(findings, findings.main).panels[0].marks
    place = [mark.name for mark in sorted(marks, key=lambda mark: bool(mark.label)) if not mark.is_on_request].index(
        pick
    )
    box = page.locator(MARKS).nth(place).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    tip = " ".join(page.locator(".hovertext tspan.line").all_text_contents())
    assert pick in tip and "generated/challenge: " in tip and "generated/test: " in tip

    colours = {}
    for trace in (trace for chart in charts_of(page) for trace in chart["data"]):
        if (method := trace.get("name", " ").split(" ")[0]) in ("product", "focal", "mixed-capacity"):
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
    assert page.locator(".view .chart").evaluate("chart => chart.layout.dragmode") is False
    with page.expect_download() as download:
        page.locator(".view .modebar-btn").dispatch_event("click")
    assert "rgb(28, 33, 40)" in (saved := download.value.path().read_text()) and "rgb(230, 237, 243)" not in saved
    page.get_by_role("navigation").get_by_text("Breakdowns").press("Enter")
    assert page.url.endswith("#breakdowns") and page.faults == []


def test_the_frontier_is_filtered_and_keeps_the_pick_and_the_reference(study, page):
    results = (findings := find(Record.open(study))).results
    page.goto((study / "report.html").as_uri())

    page.get_by_role("navigation").get_by_text("Every configuration").click()

    def assert_shown(wanted):
        names = [
            results.marked(point.name)
            for point in every_point(results, findings.main)
            if results.role(point.name) or wanted(point)
        ]
        expect(page.locator("#configurations tbody tr:visible td:first-child")).to_have_text(names)
        expect(page.locator(MARKS)).to_have_count(len(names))
        assert len(names) < len(findings.main.points)

    page.select_option("#method", "focal loss")
    assert_shown(lambda point: point.name.startswith("dfl"))
    page.select_option("#method", "")
    if results.controls:
        page.check("#controls")
    page.fill("#floor", "85")
    assert_shown(lambda point: point.x >= 0.85)


def test_a_zoom_outlasts_a_change_of_filter(study, page):
    page.goto((study / "report.html").as_uri())
    chart = page.locator(".view .chart")
    whole_range = chart.evaluate("chart => chart.layout.xaxis.range")
    box = chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=4)
    page.mouse.up()
    zoomed_range = chart.evaluate("chart => chart.layout.xaxis.range")
    page.select_option("#method", "focal loss")
    expect(chart.locator(".legendtext", has_text="mixed-capacity")).to_have_count(0)
    assert chart.evaluate("chart => chart.layout.xaxis.range") == zoomed_range != whole_range


def test_in_a_frame_that_cannot_download_the_text_is_offered_and_links_scroll(study, page):
    page.set_content('<iframe sandbox="allow-scripts" width="1200" height="700"></iframe>')
    html = (study / "report.html").read_text()
    page.eval_on_selector("iframe", "(frame, html) => { frame.srcdoc = html; }", html)
    frame = page.frame_locator("iframe")
    frame.get_by_role("navigation").get_by_text("Provenance").click()
    expect(frame.locator("#provenance")).to_be_in_viewport()
    frame.locator("#table").get_by_role("button", name="LaTeX").click()
    assert frame.locator("#copy textarea").input_value() == (study / "table.tex").read_text()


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
        for go_on in (page.reload, page.locator(".ag-row a", has_text="summary").click, None):
            expect(page.locator(".ag-row[row-index='0'] a", has_text="summary")).to_be_visible(timeout=60_000)
            top = page.locator(".ag-row[row-index='1'] [col-id*='Out of domain test']")
            assert float(top.inner_text()) == pytest.approx(best, abs=1e-3)
            if go_on:
                go_on()
            if "/runs/" in page.url:
                page.go_back()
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
    assert [formatting.points(value) for value in (-0.0001, -0.012, 0.3)] == ["+0.0", "−1.2", "+30.0"]


def test_an_interval_that_just_covers_zero_is_seen_to_cover_it():
    assert formatting.span(-0.0002, 0.05) == "−0.0 to +5.0"
    assert formatting.span(0.0002, 0.05) == "+0.0 to +5.0"
    assert formatting.span(-0.05, -0.0002) == "−5.0 to −0.0"
