"""The docs' commands and examples, as written, from the checkout and from an installed package."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, wait_for

from raydebias.data import augment
from raydebias.data.labels import NLI_LABELS
from raydebias.data.pairs import Pairs
from raydebias.record.folder import Record

EXAMPLES = ("make_replies.py", "make_reviews.py", "make_comments.py")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def shell(script, folder, venv=sys.prefix):
    env = {**os.environ, "PATH": f"{Path(venv, 'bin')}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.Popen(["bash", "-ec", script], cwd=folder, env=env)


def follow_the_tutorial(folder, venv):
    for name in EXAMPLES:
        shutil.copy(ROOT / "docs/examples" / name, folder)
    (folder / "last_step.py").write_text(*blocks("tutorial.md", "python"))
    assert shell("".join(blocks("tutorial.md", "bash")) + "python last_step.py", folder, venv).wait() == 0
    found = json.loads((folder / "runs/replies/frontier.json").read_text())
    assert found["confirmed"] and not found["missing"] and found["recommended"]
    scores = {config["name"]: config["y"] for config in found["configs"]}
    assert scores[found["baseline"]] < 0.2 and scores[found["recommended"]] > 0.9
    predictions = list(csv.DictReader((folder / "predictions.csv").open()))
    assert len(predictions) == 600 and {row["prediction"] for row in predictions} == {"yes", "no"}
    found = json.loads((folder / "runs/comments/frontier.json").read_text())
    pick = next(each for each in found["configs"] if each["name"] == found["search_pick"])
    assert found["y"].endswith("/worst_group") and pick["difference"] > 0.3 and pick["verdict"] == "better"
    found = json.loads((folder / "runs/reviews/frontier.json").read_text())
    scores = {config["name"]: config["y"] for config in found["configs"]}
    assert scores[found["baseline"]] < 0.6 and scores[found["recommended"]] > 0.75
    assert (folder / "moderator/model.safetensors").exists()


@pytest.mark.slow
def test_a_users_loss_reaches_workers_that_cannot_import_it(tmp_path):
    (tmp_path / "mine.py").write_text("\n".join(blocks("extending.md", "python")))
    process = shell(*blocks("extending.md", "bash"), tmp_path)
    wait_for(lambda: list(tmp_path.glob("runs/mine/trials/*/run.json")) or process.poll() is not None)
    (tmp_path / "mine.py").unlink()
    assert process.wait() == 0
    _, default, _, drawn = Record.open(tmp_path / "runs/mine").where(status="complete")
    assert default.config == "mine:DISCOUNT weight=0.1 mine:FIRST_WORD:0" and drawn.setting.values()["weight"] != 0.1
    assert default.metrics["bias/accuracy"] > 0.85 and default.accuracy("generated/challenge_dev") > 0.5


@pytest.mark.slow
def test_from_a_loss_and_a_rivals_files_to_a_compiled_paper(tmp_path):
    (tmp_path / "mine.py").write_text(blocks("extending.md", "python")[0])
    (tmp_path / "paper.tex").write_text(*blocks("report.md", "latex"))
    shutil.copy(ROOT / "docs/examples/make_rival.py", tmp_path)
    script = "".join(blocks("report.md", "bash")) + "pdflatex -halt-on-error paper < /dev/null"
    assert shell(script, tmp_path).wait() == 0 and (tmp_path / "paper.pdf").exists()
    assert all("Discount (ours)" in (tmp_path / name).read_text() for name in ("results.tex", "frontier.svg"))
    assert "Rival (imported) & 3" in (tmp_path / "results.tex").read_text()


def test_the_example_transformation(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "documented.py").write_text("\n".join(blocks("extending.md", "python")))
    train = Pairs("two", ["a", "c"], ["b", "d"], ["contradiction", "entailment"])
    made = augment.generate(train, NLI_LABELS, [augment.Augmentation.of("documented:SYMMETRY", 5)])
    assert made.records() == [{"premise": "b", "hypothesis": "a", "label": "contradiction"}]


def test_the_package_is_found_from_beside_a_clone_of_its_name(tmp_path):
    (tmp_path / "raydebias").mkdir()
    found = subprocess.check_output([sys.executable, "-c", "import raydebias; print(raydebias.__file__)"], cwd=tmp_path)
    assert found.decode().strip().endswith("__init__.py")


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert (target := page.parent / name if name else page).exists(), (page, name)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings], (page, anchor)


@pytest.mark.slow
def test_installed_from_a_wheel_from_git_and_under_uv_run(data_dir, tmp_path):
    venv, uv = tmp_path / "venv", Path(sys.prefix, "bin/uv")
    sweep = "python -m raydebias.study hans_tiny --trials 1 --seeds 0 --set data.train_rows=500"
    install = f"{uv} pip install -q --python {venv} --compile-bytecode -c {ROOT}/constraints.txt"
    script = f"""
        git clone -q {ROOT} clone; {sys.executable} -m build --outdir dist clone > /dev/null; rm -rf clone
        {sys.executable} -m venv {venv}; {venv}/bin/pip install -q -c {ROOT}/constraints.txt torch; hash -r
        {install} git+file://{ROOT}
        {uv} run --no-project --python {venv} {sweep} --out from-git
        {install} --reinstall-package raydebias dist/*.whl
        {sweep} --out from-wheel
    """
    assert shell(script, tmp_path, venv).wait() == 0
    assert [len(Record.open(tmp_path / name).where(status="complete")) for name in ("from-git", "from-wheel")] == [2, 2]
    follow_the_tutorial(tmp_path, venv)
