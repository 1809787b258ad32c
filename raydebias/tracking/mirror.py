"""Keeps MLflow in step with the record. It only ever catches up, so an outage or a kill loses nothing."""

import contextlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import RunningNames
from raydebias.data.augment import kinds_in
from raydebias.errors import RaydebiasError, cause_of
from raydebias.io.storage import redact
from raydebias.record.folder import Record
from raydebias.record.paths import Paths
from raydebias.record.upgrade import former_mlflow_name
from raydebias.record.values import Run, Stage
from raydebias.tracking import view
from raydebias.tracking.names import mlflow_name
from raydebias.tracking.store import STUDY_TAG, import_mlflow, is_usable, named_uri, prepare_database, tracking_uri

SUMMARY = "summary"
_NOTE, _ANSWER, _REPLACED = "mlflow.note.content", "mlflow.raydebias.answer", " (replaced)"
_NAME, _OUR_NAME = "mlflow.runName", "mlflow.raydebias.name"
_STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}


def _losses(point: dict[str, float]) -> dict[str, float]:
    """`loss` is the main model's alone, so that methods with and without a bias model compare."""
    losses = {name: value for name, value in point.items() if name not in ("step", "main_loss")}
    return losses | {"loss": point.get("main_loss", point["loss"])}


def _run_name(run: Run, short_name: str) -> str:
    """The seed comes first, since MLflow's column cuts a long name."""
    first = {Stage.SEARCH: "search", Stage.CONFIRM: f"seed {run.seed}", Stage.ABLATE: f"ablation {run.seed}"}
    return f"{first[run.stage]}: {short_name}"


@dataclass
class _Logged:
    """What MLflow holds of a run."""

    mlflow_id: str
    status: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    step: float | None = None  # the last of its curve, once known
    run: Run | None = None  # as it was when last sent


class Tracker:
    def __init__(self, record: Record, home: Path | None = None) -> None:
        """`home` holds the database in place of a study's folder that must not be written."""
        self.record, self.manifest, self.home = record, record.manifest, home or record.folder
        self.client: Any = None
        self.experiment = ""
        self._logged: dict[str, _Logged] = {}
        self._unused: dict[str, str] = {}
        self.names = RunningNames(record)

    def _experiments(self, client: Any) -> list[Any]:
        """The study's, deleted or not."""
        return client.search_experiments(3, filter_string=f"tags.`{STUDY_TAG}` = {json.dumps(self.manifest.id)}")

    def find_experiment(self) -> bool:
        """Whether MLflow shows the study already. This writes nothing."""
        if named_uri() or is_usable(Paths(self.home).mlflow):
            found = self._experiments(import_mlflow().MlflowClient(tracking_uri(self.home)))
            self.experiment = next((one.experiment_id for one in found if one.lifecycle_stage == "active"), "")
        return bool(self.experiment)

    def connect(self) -> None:
        mlflow, artifacts, study = import_mlflow(), prepare_database(Paths(self.home)), self.manifest.id
        client = mlflow.MlflowClient(tracking_uri(self.home))
        found = sorted(self._experiments(client), key=lambda experiment: experiment.lifecycle_stage != "active")
        if restored := bool(found) and found[0].lifecycle_stage != "active":
            client.restore_experiment(found[0].experiment_id)  # it keeps its name, so no other could take its place
        # A name may have to be a path, as on Databricks. Each study still gets an experiment of its own.
        name = f"{os.environ.get('MLFLOW_EXPERIMENT_NAME') or self.record.spec.name} {study}"
        mark = {STUDY_TAG: study}
        self.experiment = found[0].experiment_id if found else client.create_experiment(name, artifacts, mark)
        for key, value in view.experiment_tags(self.record).items():
            if not found or key not in found[0].tags:  # the user may have changed it
                client.set_experiment_tag(self.experiment, key, value)
        self._logged, page = {}, None
        while page is None or page.token:
            page = client.search_runs([self.experiment], run_view_type=3, page_token=page and page.token)  # deleted too
            for run in page:
                if restored and run.data.tags.get("run_id", "").endswith(_REPLACED):
                    client.delete_run(run.info.run_id)  # restoring an experiment brings back all its runs
                status = run.info.status if run.info.lifecycle_stage == "active" else "DELETED"
                logged = _Logged(run.info.run_id, status, run.data.params, run.data.metrics, run.data.tags)
                self._logged[run.data.tags.get("run_id", "")] = logged
        self.client = client

    @contextlib.contextmanager
    def _connected(self) -> Any:
        """After a failure, what MLflow holds is looked up again: a call may have worked and lost its answer."""
        try:
            if self.client is None:
                self.connect()
            yield
        except BaseException:
            self.client = None
            raise

    def catch_up(self, progress: Mapping[str, Mapping[str, Any]]) -> None:
        """`progress` holds the runs in flight. Any other unfinished run is shown as killed."""
        with self._connected():
            self._unused = {mlflow_name(key): mark for key, mark in view.unused(self.record.where()).items()}
            for run in self.record.where():
                wanted = _STATUS.get(run.status) or ("RUNNING" if run.run_id in progress else "KILLED")
                logged = self._logged.get(run.run_id, _Logged("", ""))
                stale = logged.run is not run or logged.status != wanted or self._unused.keys() - logged.params.keys()
                if logged.status != "DELETED" and (stale or not run.finished):
                    self._update(run, wanted, run.curve or progress.get(run.run_id, {}).get("curve", []))

    def _created(self, run_id: str, name: str, started: float, tags: dict[str, str]) -> _Logged:
        if run_id not in self._logged:
            tags = tags | {_OUR_NAME: name}
            made = self.client.create_run(self.experiment, int(started * 1000), {"run_id": run_id, **tags}, name)
            self._logged[run_id] = _Logged(made.info.run_id, "RUNNING", tags=tags | {_NAME: name}, step=0)
        return self._logged[run_id]

    def _params(self, run: Run) -> dict[str, str]:
        spec = self.record.spec
        parts = {
            "model": vars(spec.model),
            "train": vars(spec.train) | run.recipe | {"precision": self.manifest.precision},
        }
        values = {f"{part}.{key}": value for part, fields in parts.items() for key, value in fields.items()}
        values |= {"lr": run.recipe["lr"], **run.setting.values(), "seed": run.seed}
        return self._unused | {mlflow_name(key): str(value) for key, value in values.items() if value is not None}

    def _retire_if_wrong(self, run: Run, params: dict[str, str], scores: dict[str, float]) -> dict[str, str]:
        """MLflow can neither change a parameter nor drop a metric, so such a run is replaced.

        Returns the tags that its successor inherits, which hold a user's notes.
        """
        if not (logged := self._logged.get(run.run_id)):
            return {}
        sets = tuple(f"{spell(name)}/" for name in self.manifest.splits for spell in (mlflow_name, former_mlflow_name))
        stale = [name for name in logged.metrics if name.startswith(sets) and name not in scores]
        if not stale and all(params.get(key, value) == value for key, value in logged.params.items()):
            return {}
        tags = self.client.get_run(logged.mlflow_id).data.tags
        self.client.set_tag(logged.mlflow_id, "run_id", run.run_id + _REPLACED)
        self.client.delete_run(self._logged.pop(run.run_id).mlflow_id)
        return {key: value for key, value in tags.items() if key not in (_NAME, "cause", "on_frontier")}

    def _update(self, run: Run, status: str, curve: list[dict[str, float]]) -> None:
        from mlflow.entities import Metric, Param

        params, now = self._params(run), int(time.time() * 1000)
        own = run.metrics | view.own_scores(self.record, run) | {"seconds": run.seconds}
        scores = {mlflow_name(name): value for name, value in own.items() if run.finished}
        inherited = self._retire_if_wrong(run, params, scores)
        tags = {"stage": run.stage, "config": run.config, "generated_data": str(self.manifest.generated).lower()}
        tags["on_frontier"] = "false"
        if not (logged := self._logged.get(run.run_id)):
            logged = self._created(run.run_id, _run_name(run, self.names.of(run)), run.started, inherited | tags)
        theirs = logged.mlflow_id
        metrics = [Metric(name, value, now, 0) for name, value in scores.items() if logged.metrics.get(name) != value]
        if logged.status != status or not run.finished:
            if logged.step is None:
                logged.step = max((m.step for m in self.client.get_metric_history(theirs, "train/loss")), default=0)
            points = [point for point in curve if point["step"] > logged.step]
            metrics += [
                Metric(mlflow_name(f"train/{loss}"), value, now, int(point["step"]))
                for point in points
                for loss, value in _losses(point).items()
            ]
            logged.step = max([logged.step, *(point["step"] for point in points)])
        added = [Param(key, value) for key, value in params.items() if key not in logged.params]
        if added or scores.keys() - logged.metrics.keys():
            self.client.log_inputs(theirs, self._datasets(run))
        if added or metrics:
            self.client.log_batch(theirs, metrics, added)
        if logged.status != status and run.cause:
            self.client.set_tag(theirs, "cause", run.cause)
        if logged.status != status == "RUNNING":
            self.client.update_run(theirs, status)
        elif logged.status != status:
            self.client.set_terminated(theirs, status, int(1000 * run.finished) if run.finished else now)
        logged.status, logged.params, logged.metrics, logged.run = status, params, scores, run

    def _datasets(self, run: Run) -> list[Any]:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        data = self.record.spec.data
        trained = [data.train, *kinds_in(run.setting.added, "mix")]
        roles = dict.fromkeys(trained, "training") | dict.fromkeys(data.selection, "selection")
        return [
            DatasetInput(
                Dataset(name, about.hash, "raydebias", json.dumps({"source": about.source}),
                        profile=json.dumps({"num_rows": about.rows})),
                [InputTag("mlflow.data.context", roles.get(name, "test"))],
            )
            for name, about in self.manifest.splits.items()
            if name in roles or run.has_score(name)
        ]  # fmt: skip

    def summarise(self, findings: Findings, answer: str, files: list[Path]) -> None:
        """Tags the runs on the frontier, and attaches the report to one summary run."""
        self.catch_up({})
        with self._connected():
            configs = [findings.results.configs[point.name] for point in findings.main.points if point.on_frontier]
            on = {row.run_id for config in configs for row in config.rows}
            for run in self.record.where():
                if (logged := self._logged[run.run_id]).status != "DELETED":
                    self._set_tag(logged, "on_frontier", str(run.run_id in on).lower())
                    self._rename(logged, run, findings.results.names.configs)
            if SUMMARY in self._logged and self._logged[SUMMARY].status == "DELETED":
                del self._logged[SUMMARY]
            summary = self._created(SUMMARY, SUMMARY, time.time(), {"stage": SUMMARY}).mlflow_id
            self._describe(summary, answer)
            attached = Paths(self.home).artifacts / summary / "artifacts"
            for outdated in set(self.record.paths.report) - set(files):
                (attached / outdated.name).unlink(missing_ok=True)
            for path in files:
                self.client.log_artifact(summary, str(path))
            self.client.set_terminated(summary)

    def _set_tag(self, logged: _Logged, key: str, value: str) -> None:
        if logged.tags.get(key) != value:
            self.client.set_tag(logged.mlflow_id, key, value)
            logged.tags[key] = value

    def _rename(self, logged: _Logged, run: Run, names: Mapping[str, str]) -> None:
        """To the report's name, unless the user has renamed it in MLflow."""
        before_short_names = f"{run.config} seed {run.seed}", f"search trial: {run.config}"
        if logged.tags.get(_NAME) in (logged.tags.get(_OUR_NAME), *before_short_names):
            for key in (_NAME, _OUR_NAME):
                self._set_tag(logged, key, _run_name(run, names.get(run.config, run.config)))

    def opening_view(self) -> dict[str, Any]:
        """With the summary pinned above the runs."""
        summary = self._logged.get(SUMMARY)
        return view.opening_view(self.record) | {"runsPinned": [summary.mlflow_id] if summary else []}

    def _describe(self, summary: str, answer: str) -> None:
        """What a user wrote around the last answer stays. A description without it moves to a tag."""
        tags = self.client.get_run(summary).data.tags
        note, last = tags.get(_NOTE, ""), tags.get(_ANSWER, answer)
        if note and last not in note:
            names = (f"earlier description {number}" for number in itertools.count(1))
            self.client.set_tag(summary, next(name for name in names if name not in tags), note)
        self.client.set_tag(summary, _NOTE, note.replace(last, answer, 1) if last in note else answer)
        self.client.set_tag(summary, _ANSWER, answer)

    def log_model(self, run: Run, folder: Path) -> str:
        """Logs an exported folder under the run that trained it, and returns the model's URI."""
        pins = [f"{name}=={str(self.manifest.versions[name]).partition('+')[0]}" for name in ("torch", "transformers")]
        try:
            self.catch_up({})
            logged = self.client.create_logged_model(self.experiment, "model", self._logged[run.run_id].mlflow_id)
            with tempfile.TemporaryDirectory() as scratch:
                flavour = import_mlflow().transformers
                flavour.save_model(str(folder), scratch, task="text-classification", pip_requirements=pins)
                self.client.log_model_artifacts(logged.model_id, scratch)
            self.client.finalize_logged_model(logged.model_id, "READY")
        except Exception as error:  # MLflow passes on the errors of its many stores
            raise RaydebiasError(
                f"{folder} is written, but MLflow did not take it: {redact(cause_of(error))}"
            ) from None
        return logged.model_uri
