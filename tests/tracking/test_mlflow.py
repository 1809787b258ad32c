"""MLflow keeps every score under a name of its own, and loses nothing of a user's."""

import contextlib
import itertools
import json
import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from support import QUICK, assert_records_agree, command, mlflow_runs, serial

from raydebias.io.files import sqlite_uri
from raydebias.record.folder import Record
from raydebias.record.upgrade import former_mlflow_name
from raydebias.spec.file import read_study
from raydebias.tracking import view
from raydebias.tracking.mirror import Tracker
from raydebias.tracking.names import mlflow_name

ODD = {"band/<30": 0.1, "band/>30": 0.2, "band/_30": 0.3, "band/:lt:30": 0.4, "band/..": 0.5, "band/": 0.6}
ODD |= {"long/" + "x" * 300 + "a": 0.7, "long/" + "x" * 300 + "b": 0.8}


@pytest.fixture
def folder(study, tmp_path):
    """Reports are sent as they are, since drawing one takes seconds."""
    copy = shutil.copytree(study, tmp_path / "study")
    with mock.patch("raydebias.study.publish.write_report", return_value=[copy / "report.html"]):
        yield copy


def report(folder):
    done = command("report", folder)
    assert done.code == 0 and "Warning" not in done.err, done.err
    client, runs = mlflow_runs(folder)
    return client, {run.data.tags["run_id"]: run for run in runs}


def test_no_two_names_meet_and_mlflow_takes_them_all():
    from mlflow.utils.validation import path_not_unique, validate_param_and_metric_name

    pieces = ["a", "_", "/", ".", ":", "<", ">", "lt", "empty", "dot", " ", "\n", "é", "≥", "😀"]
    names = {"".join(parts) for length in range(5) for parts in itertools.product(pieces, repeat=length)}
    spelled = set(map(mlflow_name, names))
    assert len(spelled) == len(names)
    assert [name for name in spelled if path_not_unique(name) or not validate_param_and_metric_name(name)] == []
    for ordinary in ("hans/test/heuristic/lexical_overlap/non-entailed", "train.lr", "own/rows/âge 3.5"):
        assert mlflow_name(ordinary) == ordinary


def test_a_database_with_merged_names_catches_up_and_keeps_a_users_note(folder):
    record = Record.open(folder)
    run, scores = record.where()[0], {f"generated/validation/{name}": value for name, value in ODD.items()}
    result = json.loads((path := record.paths.of_run(run.run_id, "result.json")).read_text())
    path.write_text(json.dumps(result | {"metrics": result["metrics"] | scores}))
    client, before = mlflow_runs(folder)
    (old,) = (theirs.info for theirs in before if theirs.data.tags["run_id"] == run.run_id)
    for name, value in scores.items():
        client.log_metric(old.run_id, former_mlflow_name(name), value)
    client.set_tag(old.run_id, "mlflow.note.content", "Mine.")
    logged = (after := report(folder)[1])[run.run_id].data
    added = {name: value for name, value in logged.metrics.items() if "/band/" in name or "/long/" in name}
    assert sorted(added.values()) == sorted(ODD.values())
    assert [added[f"generated/validation/band/{band}"] for band in (":lt:30", ":gt:30", "_30")] == [0.1, 0.2, 0.3]
    assert logged.tags["mlflow.note.content"] == "Mine."
    assert len({theirs.info.run_id for theirs in before} - {theirs.info.run_id for theirs in after.values()}) == 1

    # A resumed study brings a deleted experiment back, without the run that was replaced.
    client.delete_experiment(old.experiment_id)
    assert "MLflow" not in serial(folder, *QUICK, tracked=True).folder.with_suffix(".log").read_text().replace(
        "MLflow: ", ""
    )
    assert_records_agree(folder)


def test_each_damaged_database_is_kept(folder):
    (folder / "mlflow.db.damaged").write_text("first")
    (folder / "mlflow.db").write_text("second" * 1000)
    assert report(folder)[1].keys() == {"summary", *Record.open(folder).runs}
    assert [path.read_text()[:6] for path in sorted(folder.glob("mlflow.db.damaged*"))] == ["first", "second"]


def test_a_users_words_and_experiments_stay_and_an_outdated_figure_goes(folder, tmp_path):
    client, runs = mlflow_runs(folder)
    (summary,) = (run for run in runs if run.data.tags["stage"] == "summary")
    note = summary.data.tags["mlflow.note.content"] + " For section 4."
    client.set_tag(summary.info.run_id, "mlflow.note.content", note)
    own = client.create_run(client.create_experiment("mine", (tmp_path / "mine").as_uri())).info
    client, after = report(folder)
    assert after["summary"].data.tags["mlflow.note.content"] == note
    assert client.get_run(own.run_id).info.artifact_uri == own.artifact_uri
    assert [file.path for file in client.list_artifacts(summary.info.run_id)] == ["report.html"]


def test_a_database_of_another_mlflow_is_rebuilt_with_its_notes(study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study")
    with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        database.execute("INSERT INTO tags (key, value, run_uuid) SELECT 'mine', 'a note', run_uuid FROM runs")
        database.execute("ALTER TABLE runs ADD COLUMN of_a_later_release TEXT")
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    done = command("report", folder)
    assert done.code == 0 and "Warning" not in done.err, done.err
    assert_records_agree(folder)
    assert {run.data.tags.get("mine") for run in mlflow_runs(folder)[1]} == {"a note"}
    assert (folder / "mlflow.db.other-version").exists()


@pytest.fixture
def with_blends(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "second-stages-669dbb3", tmp_path / "blends")


def tracked(record):
    """The tracker, and its experiment's runs by the study's own ids."""
    tracker = Tracker(record)
    tracker.catch_up({})
    return tracker, {run.data.tags["run_id"]: run for run in tracker.client.search_runs([tracker.experiment])}


def test_a_blend_links_to_the_run_with_its_curves_and_keeps_a_users_note(with_blends):
    blend, trained = "21ce31a34409", "846cb709264f"
    record = Record.open(with_blends)
    trained_run = record.runs.pop(trained)
    tracker, runs = tracked(record)
    description = runs[blend].data.tags[view.DESCRIPTION_TAG]
    assert "50%" in description and "](#" not in description
    tracker.client.set_tag(runs[blend].info.run_id, view.DESCRIPTION_TAG, f"{description} Mine.")

    record.runs[trained] = trained_run
    _, runs = tracked(record)
    description = runs[blend].data.tags[view.DESCRIPTION_TAG]
    assert f"/runs/{runs[trained].info.run_id}/model-metrics" in description and description.endswith(" Mine.")
    assert "train/loss" in runs[trained].data.metrics and "train/loss" not in runs[blend].data.metrics
    assert view.DESCRIPTION_TAG not in runs[trained].data.tags


@pytest.mark.parametrize(
    ("name", "axes"),
    [("hans_repair", ["SNLI select", "HANS select"]), ("demo", ["In domain select", "Out of domain select"])],
)
def test_the_charts_axes_have_their_sets_usual_names(name, axes):
    record = SimpleNamespace(spec=read_study(name)["cpu"])
    (chart,) = view.opening_view(record)["compareRunCharts"]
    assert chart["selectedMetrics"] == axes
    in_domain, out_of_domain = record.spec.data.objectives
    run = SimpleNamespace(
        has_score=record.spec.data.selection.__contains__, score={in_domain: 0.9, out_of_domain: 0.6}.get
    )
    by_role = {"select_in_domain": 0.9, "select_out_of_domain": 0.6}
    assert view.axis_scores(record, run) == {axes[0]: 0.9, axes[1]: 0.6} | by_role


def test_a_copied_folder_has_its_own_experiment_on_a_named_store(with_blends, tmp_path, monkeypatch):
    older, _ = tracked(Record.open(with_blends))  # its experiment names no folder
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(with_blends / "mlflow.db"))
    source, source_runs = tracked(Record.open(with_blends))
    assert source.experiment == older.experiment

    grown = Record.open(shutil.copytree(with_blends, tmp_path / "copy"))
    assert not Tracker(grown).find_experiment()
    grown.runs["added"] = replace(grown.where(stage="confirm")[0], run_id="added", seed=2)
    copy, copy_runs = tracked(grown)
    assert copy.experiment != source.experiment and copy_runs.keys() == {*source_runs, "added"}
    assert tracked(grown)[0].experiment == copy.experiment
    assert tracked(Record.open(with_blends))[1].keys() == source_runs.keys()
