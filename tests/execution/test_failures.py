"""What a trial's error means: another attempt, a failed run or a stopped study."""

import json

import faulty_methods
import numpy as np
import pytest
from support import SMALL, assert_records_agree, command, serial

from raydebias.record.folder import Record


def grid(*names, **more):
    return "--set", f"grid=[{json.dumps({'method': [f'faulty_methods:{name}' for name in names], **more})}]"


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """Sets how many more times `passing` raises."""
    monkeypatch.setenv("FAULTS", str(tmp_path / "faults"))
    return lambda count: faulty_methods.faults_file().write_text("x" * count)


def test_a_passing_error_is_retried_and_a_repeated_one_waits_for_retry_failed(tmp_path, faults):
    words = (*SMALL, "--trials", 0, "--seeds", 0, *grid("passing"), "--set", "train.batch_size=8")
    words += ("--set", "resources.checkpoint_seconds=1.0e-6")

    def assert_resumed(record):
        baseline, run = record.where()
        assert run.status == "complete" and run.resumed_at[0] > 0
        assert np.array_equal(*(record.logits(each, "generated/validation") for each in (baseline, run)))

    faults(1)
    assert_resumed(serial(tmp_path / "once", *words))
    faults(3)
    failed = serial(tmp_path / "thrice", *words).where()[1]
    assert (
        failed.status == "failed" and "CUDA error" in failed.cause and faulty_methods.faults_file().read_text() == "x"
    )
    assert serial(tmp_path / "thrice", *words).where()[1] == failed
    serial(tmp_path / "thrice", *words, "--retry-failed")
    assert_resumed(assert_records_agree(tmp_path / "thrice", tracked=False))


def test_failed_trials_are_recorded_and_the_study_goes_on(tmp_path):
    words = (*SMALL, "--trials", 1, "--seeds", 1, *grid("nan", "greedy"), "--storage", (tmp_path / "a b").as_uri())
    record = assert_records_agree(serial(tmp_path / "study", *words, tracked=True).folder)
    causes = {run.config.partition(":")[2]: run.cause for run in record.where(status="failed")}
    assert "NaN" in causes["nan"] and "Out of memory" in causes["greedy"]
    found = json.loads((record.folder / "frontier.json").read_text())
    assert found["missing"] == ["2 of 6 runs failed, and count in no mean."]
    assert [(each["n"], each["y_interval"], each["verdict"]) for each in found["configs"]] == [(1, None, None)] * 2
    assert "Out of memory" in (record.folder / "report.html").read_text()
    assert (tmp_path / "a b" / record.manifest.id).is_dir()


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("words", "cause", "complete"),
    [(("--set", "train.lr=1e30"), "NaN", 0), (grid("greedy", epochs=[*range(1, 11)]), "Out of memory", 1)],
)
def test_a_run_of_failures_stops_the_study(tmp_path, words, cause, complete):
    done = command("study", "demo", "--out", tmp_path / "study", "--serial", *SMALL, *words)
    assert done.code == 2 and "The last 3 runs all failed" in done.err and cause in done.err
    assert [run.status for run in Record.open(tmp_path / "study").where()] == ["complete"] * complete + ["failed"] * 3
