"""A study file that asks for too much is refused quickly, and a dry run agrees with the study."""

import json
import re
import resource
import subprocess

import pytest
from support import STUDY, as_json, command, refusal

from raydebias.data.named_sets.generated import generate
from raydebias.io.files import to_json_lines


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize(
    "changes",
    [
        {"search": {"stage_rows": 10**10}},
        {"search": {key: [name] * 2000 for key, name in [("bias_models", "bow"), ("augment", "all")]}},
        {"search": {"interpolate": [0.5] * 5000}},
        {"data": {"also": [f"generated/test_sample{rows}" for rows in range(10, 3000)]}},
        {"grid": [{"method": "dfl", "bias_model": "bow", "gamma": [1] * 2000, "bias_capacity": [1] * 2000}]},
    ],
)
def test_a_small_study_file_cannot_exhaust_memory(tmp_path, changes):
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    done = subprocess.run([*STUDY, "demo", "--dry-run", *words], cwd=tmp_path, capture_output=True, preexec_fn=capped)
    assert done.returncode == 2 and re.search(rb"the limit is|must be from", done.stderr), done.stderr


def test_further_rows_are_limited_by_the_size_of_the_set(tmp_path):
    words = ("study", "demo", "--set", "search.stage_rows=9000000", "--out", tmp_path / "study")
    assert "The limit is 560,000" in refusal(*words, "--dry-run")


def test_a_study_that_init_wrote_from_one_file_has_an_estimate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("raydebias.execution.worker_checks._TIMED_SECONDS", 0)
    (tmp_path / "rows.jsonl").write_text(to_json_lines(generate("train").records()[:1000]))
    assert command("init", "--train", "rows.jsonl").code == 0
    words = ("study", "study.yaml", "--dry-run", "--serial", "--set", "model.name=scratch")
    assert as_json(*words)["hours_basis"].startswith("from a timed trial")
    (tmp_path / "rows.jsonl").unlink()
    assert "since the data was not read" in as_json(*words)["notes"][0]


def test_too_few_rows_to_augment_are_refused_with_a_number_that_suffices(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("raydebias.execution.worker_checks._TIMED_SECONDS", 0)
    data = {"train": "snli/train_sample3000", "in_domain": {"select": "snli/validation_sample100"}}
    words = ("study", "demo", "--serial", "--data-dir", data_dir, "--out", tmp_path / "study")
    words += ("--set", f"data={json.dumps(data)}", "--set", "grid=[{augment: all, augment_pairs: 40}]")
    said = refusal(*words, "--set", "data.train_rows=20", "--dry-run")
    assert said.splitlines()[-1] == refusal(*words, "--set", "data.train_rows=20").splitlines()[-1]
    enough = re.search(r"and ([\d,]+) suffice", said)[1].replace(",", "")
    assert as_json(*words, "--set", f"data.train_rows={enough}", "--dry-run")["train_rows"] == int(enough)
