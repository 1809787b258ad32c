"""`raydebias ui` lets in only the holder of its link, and serves a study in whatever state it finds it."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from support import family, free_port, kill, listening, mlflow_runs, refusal

from raydebias.record.folder import Record
from raydebias.record.lock import if_idle

EXPERIMENTS = "/api/2.0/mlflow/experiments/search?max_results=5"
WEBSOCKET = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}


@contextlib.contextmanager
def serving(folder, before=(), port=None):
    words = [*before, sys.executable, "-m", "raydebias", "ui", folder, "--port", str(port or free_port())]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            parts = urlsplit(link)
            yield SimpleNamespace(process=process, link=link, port=parts.port, root=parts.path.rstrip("/"))
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            kill(family(process))


def ask(ui, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", ui.port, timeout=60)) as connection:
        headers = {"Content-Type": "application/json", **(headers or {})}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        return SimpleNamespace(status=answer.status, headers=answer.headers, text=answer.read().decode("latin-1"))


def served_runs(ui):
    """The runs of the link's experiment, by the study's own ids."""
    experiment = urlsplit(ui.link).fragment.split("/")[2]
    found = json.loads(ask(ui, f"{ui.root}/ajax-api/2.0/mlflow/runs/search", {"experiment_ids": [experiment]}).text)
    return {tag["value"]: run for run in found["runs"] for tag in run["data"]["tags"] if tag["key"] == "run_id"}


def report_path(ui):
    return f"/get-artifact?path=report.html&run_uuid={served_runs(ui)['summary']['info']['run_id']}"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def moved(study, tmp_path_factory):
    """A moved study whose experiment was deleted, and whose summary is out of date."""
    folder = shutil.copytree(study, tmp_path_factory.mktemp("ui") / "study")
    client, runs = mlflow_runs(folder)
    (summary,) = (run.info for run in runs if run.data.tags["stage"] == "summary")
    client.set_tag(summary.run_id, "mlflow.note.content", "Old words.")
    client.delete_experiment(summary.experiment_id)
    return folder


@pytest.fixture(scope="module")
def ui(moved):
    with serving(moved) as served:
        yield served


def test_a_deleted_experiment_is_served_with_a_current_summary(ui, moved):
    runs = served_runs(ui)
    assert runs.keys() == {"summary", *Record.open(moved).runs}
    tags = {tag["key"]: tag["value"] for tag in runs["summary"]["data"]["tags"]}
    assert tags["mlflow.note.content"] == json.loads((moved / "frontier.json").read_text())["answer"]
    assert tags["earlier description 1"] == "Old words."
    assert ask(ui, ui.root + report_path(ui)).text == (moved / "report.html").read_bytes().decode("latin-1")


def test_every_request_needs_the_secret(ui):
    ajax = EXPERIMENTS.replace("/api", "/ajax-api")
    requests = dict.fromkeys(["/", "/health", "/static-files/manifest.json", EXPERIMENTS, ajax, report_path(ui)])
    requests["/graphql"] = {"query": "{__typename}"}
    for path, body in requests.items():
        allowed = ask(ui, ui.root + path, body)
        assert allowed.status == 200 and "Set-Cookie" not in allowed.headers, path
        assert allowed.headers["Referrer-Policy"] == "same-origin"
        for wrong in ("", ui.root[:-1], ui.root + "0", "/" + "0" * 32, "/%C3%A9"):
            refused = ask(ui, wrong + path, body)
            assert refused.status == 403 and ui.root[1:] not in refused.text + str(refused.headers), wrong + path
    assert ask(ui, "/", headers=WEBSOCKET).status == 403


@pytest.mark.parametrize(
    "path",
    [
        "/ajax-api/3.0/mlflow/assistant/config",
        "/ajax-api/3.0/mlflow/assistant/message",
        "/ajax-api/3.0/mlflow/%61ssistant/config",
        "/ajax-api/3.0/jobs/",
        "/ajax-api/3.0/mlflow/scorer/invoke",
        "/ajax-api/2.0/mlflow/runs/create-promptlab-run",
        "/api/2.0/mlflow/webhooks",
        "/gateway/mlflow/v1/chat/completions",
    ],
)
def test_nothing_that_runs_commands_or_jobs_is_served_even_with_the_secret(ui, path):
    assert [ask(ui, ui.root + path, body).status for body in (None, {"a": 1})] == [403, 403]


def test_one_process_has_one_port_and_keeps_the_secret_to_itself(ui, moved):
    (process,) = family(ui.process)  # so no server can outlive the command, however that ends
    ports = [tuple(socket.laddr) for socket in process.net_connections("all") if socket.status == psutil.CONN_LISTEN]
    assert ports == [("127.0.0.1", ui.port)]
    secret = ui.root[1:]
    assert len(secret) >= 32 and secret not in str([process.cmdline(), process.environ()])
    assert not any(secret.encode() in content for content in contents(moved).values())


def test_a_port_that_ssh_forwards_is_served(ui):
    forwarded = {"Host": "localhost:6001", "Origin": "http://localhost:6001"}
    assert ask(ui, f"{ui.root}/graphql", {"query": "{__typename}"}, forwarded).status == 200


def test_a_taken_port_is_refused(ui, moved):
    assert "Choose another with --port" in refusal("ui", moved, "--port", ui.port)


def test_a_second_ui_has_its_own_secret_and_leaves_a_locked_study_alone(ui, study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study")
    before = contents(folder)
    with if_idle(folder), serving(folder) as second:
        assert served_runs(second).keys() == served_runs(ui).keys()
        assert ask(second, ui.root + EXPERIMENTS).status == ask(ui, second.root + EXPERIMENTS).status == 403
    assert contents(folder) == before and not listening(second.port)


@pytest.mark.parametrize("has_database", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_read_only_study_is_served(study, tmp_path, has_database):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    folder, scratch = shutil.copytree(study, tmp_path / "study"), tmp_path / "scratch"
    scratch.mkdir()
    if not has_database:
        (folder / "mlflow.db").unlink()
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    with serving(folder, [*private, "sh", "-c", script, folder, "env", f"TMPDIR={scratch}"]) as ui:
        assert served_runs(ui).keys() == {"summary", *Record.open(folder).runs}
        assert ask(ui, ui.root + report_path(ui)).text == (folder / "report.html").read_bytes().decode("latin-1")
    assert not list(scratch.rglob("mlflow.db"))


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as driver:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=chromium, args=[only_loopback])
        context = browser.new_context(viewport={"width": 1280, "height": 800})
        context.set_default_timeout(30_000)
        yield context.new_page()


@pytest.mark.slow
def test_the_link_opens_the_table_and_the_report_in_a_browser(ui, moved, tmp_path, page):
    record = Record.open(moved)
    best = max(run.score(record.spec.data.test_objectives[1]) for run in record.where(stage="confirm"))
    summary, refused = served_runs(ui)["summary"]["info"], set()
    page.on("response", lambda answer: answer.status == 403 and refused.add(urlsplit(answer.url).path))
    page.goto(ui.link)
    top = page.locator(".ag-row[row-index='1'] [col-id*='Out of domain test']")
    assert float(top.inner_text()) == pytest.approx(best, abs=1e-3)
    page.screenshot(path=tmp_path / "table.png")
    shown = page.locator("body").inner_text()
    assert "Assistant" not in shown and "does not serve" not in shown
    run = f"{ui.link.partition('#')[0]}#/experiments/{summary['experiment_id']}/runs/{summary['run_id']}"
    page.goto(run)
    page.get_by_text("earlier description 1").first.wait_for()
    page.screenshot(path=tmp_path / "run.png")
    page.goto(f"{run}/artifacts/report.html")
    page.frame_locator("iframe").locator("h1").wait_for()
    page.screenshot(path=tmp_path / "report.png")
    assert page.context.cookies() == []
    assert {path for path in refused if not re.search("/(assistant|users)", path)} == set()


@pytest.mark.slow
def test_a_users_chart_outlives_the_server_and_a_blend_leads_to_its_curves(tmp_path, page):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "second-stages-669dbb3", tmp_path / "study")
    port = free_port()
    with serving(folder, port=port) as ui:
        page.goto(ui.link)
        blend = page.locator(".ag-row a", has_text="confidence regularisation, 50% blend")
        assert not blend.locator("span").evaluate("name => name.scrollWidth > name.clientWidth")
        page.screenshot(path=tmp_path / "table.png")

        blend.click()
        with page.context.expect_page() as opened:
            page.get_by_text("Open the training curves").click()
        curves = opened.value
        curves.get_by_placeholder("Search metric charts").fill("train/loss")
        curves.locator(".js-plotly-plot").first.wait_for()
        curves.screenshot(path=tmp_path / "curves.png")
        curves.screenshot(path=tmp_path / "curves.png")
        assert served_runs(ui)["13d5537fa134"]["info"]["run_id"] in curves.url
        curves.close()
        page.get_by_role("link", name="Model registry").wait_for()  # the view for LLM traces has no such link

        page.goto(f"{ui.link}&compareRunsMode=CHART")
        page.get_by_role("button", name="Add chart").first.click()
        page.get_by_role("menuitem", name="Scatter").click()
        page.get_by_role("dialog").get_by_role("button", name="Add chart").click()
        page.get_by_text(" vs. ").first.wait_for()
        page.screenshot(path=tmp_path / "chart.png")

    with serving(folder, port=port) as ui:
        page.goto(f"{ui.link}&compareRunsMode=CHART")
        page.get_by_text(" vs. ").first.wait_for()
        page.get_by_role("button", name="Group by").click()
        page.get_by_role("menuitemcheckbox", name="name", exact=True).click()
        page.keyboard.press("Escape")
        group = page.locator(".ag-row [title^='confidence regularisation, 50% blend']")
        group.wait_for()
        page.screenshot(path=tmp_path / "groups.png")
        assert group.evaluate("name => name.scrollHeight <= name.clientHeight && name.scrollWidth <= name.clientWidth")
