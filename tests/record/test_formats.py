"""Folders that earlier releases wrote. The fixtures are never regenerated."""

import json
import os
import shutil
import stat
from unittest import mock

import pytest
from support import ROOT, as_json, assert_records_agree, command, refusal, serial

import raydebias
from raydebias.record.folder import Record
from raydebias.record.values import FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("whole_sets")
FORMATS = [path.name for path in sorted((ROOT / "tests/fixtures").glob("format-*"))]


def copy_of(name, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "old")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", FORMATS)
def test_a_folder_opens_whole_and_extends(tmp_path, name):
    folder = copy_of(name, tmp_path)
    then = json.loads((folder / "frontier.json").read_text())
    study = raydebias.load_study(folder)
    assert len(study.trials) == 6 and study.frontier.name.tolist() == [each["name"] for each in then["configs"]]
    for now, before in zip(as_json("report", folder)["configs"], then["configs"], strict=True):
        assert [now[key] for key in ("n", "x", "y", "verdict")] == [before[key] for key in ("n", "x", "y", "verdict")]
    assert json.loads((folder / "frontier.json").read_text())["recommended"] is None  # two seeds settle nothing
    exported = as_json("export", folder, "--out", tmp_path / "model")
    scores = as_json("evaluate", tmp_path / "model", "generated/test")["sets"]["generated/test"]
    assert scores["accuracy"] == pytest.approx(exported["metrics"]["generated/test/accuracy"], abs=1e-3)
    words, old = json.loads((folder / "study.json").read_text())["command"].split()[4:], Record.open(folder)
    serial(folder, *words, "--seeds", 3, "--set", "data.also=[generated/test_test]", tracked=True)
    record = assert_records_agree(folder)
    assert set(study.trials.run_id) < set(record.runs) and len(record.runs) == 8
    assert all(run.metrics.items() <= record.runs[run.run_id].metrics.items() for run in old.where())
    assert all(run.has_score("generated/test_test") for run in record.where(stage="confirm"))


def test_format_1_resumes_with_its_stored_spec_after_an_interrupted_migration(tmp_path):
    folder = copy_of("format-1", tmp_path)
    (folder / "trials/9d5ea98b1cbf/result.json").unlink()
    before, old = contents(folder), Record.open(folder)
    with mock.patch("os.fsync", side_effect=KeyboardInterrupt):
        assert command("study", "demo", "--out", folder, "--serial").code == 130
    assert before.items() <= contents(folder).items()
    record = serial(folder)  # the shipped demo is another model, and searches the rate
    assert record.spec == old.spec and not record.spec.search.ranges and record.spec.model.width == 16
    assert list(record.runs) == list(old.runs) and len(record.where(status="complete")) == 6
    assert json.loads((folder / "study.json").read_text())["format_version"] == FORMAT_VERSION
    assert not list(folder.rglob("*partial"))


def test_a_read_only_folder_is_read_without_a_migration(tmp_path, monkeypatch):
    folder = copy_of("format-1", tmp_path)
    before = contents(folder)
    folder.chmod(stat.S_IRUSR | stat.S_IXUSR)
    if os.access(folder, os.W_OK):  # as it is for root
        monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)
    assert len(as_json("report", folder)["configs"]) == 2 and len(raydebias.load_study(folder).trials) == 6
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert as_json("export", folder, "--out", ".")["seed"] == 1 and "model.safetensors" in os.listdir()
    assert as_json("study", "demo", "--out", folder, "--dry-run")["missing"]["search_runs"] == 0
    assert contents(folder) == before
    folder.chmod(stat.S_IRWXU)


def test_opening_a_folder_imports_no_module_that_it_names(tmp_path, monkeypatch):
    folder = copy_of("format-1", tmp_path)
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    for path in (folder / "study.json", *folder.glob("trials/*/*.json")):
        path.write_text(path.read_text().replace('"poe"', '"named:LOSS"'))
    assert "named:LOSS" in set(raydebias.load_study(folder).trials.method) and not (tmp_path / "ran").exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "study.json").write_text('{"format_version": 99}')
    assert "Upgrade raydebias" in refusal("report", tmp_path)
