"""raydebias replaces or deletes only what it wrote, and one command at a time writes to a study."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import ROOT, SMALL, command, refusal, serial

from raydebias.errors import RaydebiasError
from raydebias.io.ownership import new_folder
from raydebias.record.lock import writing_to

RECORDED = json.loads((ROOT / "tests/fixtures/format-2/study.json").read_text())["command"].split()[4:]
MINE = b"my own work"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "study")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (("figure", "study", "--out", "paper"), "paper.pdf"),
        (("figure", "study", "--out", "paper"), "paper.txt"),
        (("table", "study", "--out", "main.tex"), "main.tex"),
        (("table", "study", "--format", "csv", "--out", "study/study.json"), None),
        (("audit", "generated/validation", "--out", "."), "artifacts.txt"),
    ],
)
def test_a_file_that_is_no_output_of_ours_is_not_replaced(folder, tmp_path, words, name):
    if name:
        (tmp_path / name).write_bytes(MINE)
    before = files_in(tmp_path)
    assert "exists already" in refusal(*words)
    assert files_in(tmp_path) == before


def test_our_own_table_is_replaced_until_somebody_edits_it(folder, tmp_path):
    assert command("table", folder, "--out", "results.tex").code == 0
    assert command("table", folder, "--out", "results.tex", "--row", "baseline").code == 0
    assert "poe" not in (text := (tmp_path / "results.tex").read_text())
    (tmp_path / "results.tex").write_text(text + "% checked")
    assert "changed since" in refusal("table", folder, "--out", "results.tex")


def test_a_report_deletes_no_figure_of_the_users_and_keeps_an_edited_table(folder):
    assert command("figure", folder, "--out", folder / "transfer").code == 0
    figure = {path: path.read_bytes() for path in folder.glob("transfer.*")}
    assert command("report", folder).code == 0
    assert len(figure) == 4 and figure.items() <= files_in(folder).items() and not list(folder.glob("*.kept-*"))
    table = (folder / "table.tex").read_bytes()
    (folder / "table.tex").write_bytes(MINE)
    assert command("report", folder).code == 0
    assert [(folder / name).read_bytes() for name in ("table.tex", "table.kept-1.tex")] == [table, MINE]


def test_hidden_files_in_a_studys_folder_stay(tmp_path):
    names = (".lock", ".scratch/a", ".notes.0123abcd.partial", ".mlflow-abcd1234/a", ".storage-check", ".git/HEAD")
    for path in (paths := [tmp_path / "study" / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(MINE)
    serial(tmp_path / "study", *SMALL, "--trials", 0, "--seeds", 0)
    assert {path.read_bytes() for path in paths} == {MINE}


@pytest.mark.parametrize(
    "words",
    [
        ("prune", "study"),
        ("name", "study", "baseline", "Plain"),
        ("study", "demo", "--out", "study", "--serial", *RECORDED),
    ],
)
def test_no_command_changes_a_study_whose_lock_is_held(folder, monkeypatch, words):
    monkeypatch.setattr("raydebias.record.lock._WAIT_SECONDS", 0)
    with writing_to(folder):
        before = files_in(folder)
        assert "is running in" in refusal(*words)
        assert files_in(folder) == before


KILLED = """
import os, pathlib, signal, sys
from raydebias.io.ownership import new_folder
with new_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "config.json").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("existed", [False, True])
def test_a_killed_export_is_finished_by_the_same_command(folder, tmp_path, existed):
    out = tmp_path / "model"
    if existed:
        out.mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED, out]).returncode == -signal.SIGKILL
    assert command("export", folder, "--out", out).code == 0
    whole = files_in(out)
    assert not [name for name in (*os.listdir(out), *os.listdir(tmp_path)) if name.startswith(".")]
    (out / "config.json").unlink()  # as a kill between two of the last renames leaves it
    assert command("export", folder, "--out", out).code == 0 and files_in(out) == whole
    (out / "README.md").write_bytes(MINE)
    assert "exists already" in refusal("export", folder, "--out", out) and (out / "README.md").read_bytes() == MINE


def test_two_commands_cannot_fill_one_folder(tmp_path):
    with new_folder(tmp_path / "model") as first:
        (first / "a").write_bytes(MINE)
        with pytest.raises(RaydebiasError, match="Another command is writing"), new_folder(tmp_path / "model"):
            pass
    assert files_in(tmp_path) == {tmp_path / "model/a": MINE}
