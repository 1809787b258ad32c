"""Keeps MLflow in step with a study's record. It only ever catches up, so an outage or a kill loses nothing."""

import contextlib
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import RunningNames
from raydebias.errors import RaydebiasError, cause_of
from raydebias.io.storage import redact
from raydebias.record.folder import Record
from raydebias.record.paths import Paths
from raydebias.record.upgrade import former_mlflow_name, former_run_names
from raydebias.record.values import Run
from raydebias.tracking import run_contents, view
from raydebias.tracking.experiment import add_missing_tags, create_experiment, find_experiment, is_active
from raydebias.tracking.logged_run import DELETED, NAME_TAG, WRITTEN_DESCRIPTION_TAG, WRITTEN_NAME_TAG, LoggedRun
from raydebias.tracking.names import mlflow_name
from raydebias.tracking.store import (
    ACTIVE_AND_DELETED,
    import_mlflow,
    is_usable,
    named_uri,
    prepare_database,
    tracking_uri,
)
from raydebias.train.setting import Setting

SUMMARY = "summary"  # the name and id of the run that holds the report
_REPLACED_SUFFIX = " (replaced)"
_MLFLOW_STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}

Curve = list[dict[str, float]]


class Tracker:
    """Sends one study's runs, report and exported models to MLflow."""

    def __init__(self, record: Record, home: Path | None = None) -> None:
        """`home` holds the database in place of a study's folder that must not be written."""
        self.record = record
        self.manifest = record.manifest
        self.home = home or record.folder
        self.names = RunningNames(record)
        self.client: Any = None
        self.experiment = ""  # its id
        self._logged: dict[str, LoggedRun] = {}  # by the study's own run ids
        self._placeholders: dict[str, str] = {}

    def find_experiment(self) -> bool:
        """Whether MLflow shows the study already. This writes nothing."""
        if named_uri() or is_usable(Paths(self.home).mlflow):
            experiment = find_experiment(import_mlflow().MlflowClient(tracking_uri(self.home)), self.record)
            self.experiment = experiment.experiment_id if experiment and is_active(experiment) else ""
        return bool(self.experiment)

    def _connect(self) -> None:
        mlflow = import_mlflow()
        artifact_location = prepare_database(Paths(self.home))
        client = mlflow.MlflowClient(tracking_uri(self.home))
        experiment = find_experiment(client, self.record) or create_experiment(client, self.record, artifact_location)
        was_deleted = not is_active(experiment)
        if was_deleted:
            client.restore_experiment(experiment.experiment_id)  # it still has the name, so a new one cannot be made
        add_missing_tags(client, self.record, experiment)
        self.experiment = experiment.experiment_id
        self._logged = {}
        for mlflow_run in self._mlflow_runs(client):
            info, data = mlflow_run.info, mlflow_run.data
            run_id = data.tags.get("run_id", "")
            if was_deleted and run_id.endswith(_REPLACED_SUFFIX):
                client.delete_run(info.run_id)  # restoring an experiment brings back all its runs
            status = info.status if info.lifecycle_stage == "active" else DELETED
            self._logged[run_id] = LoggedRun(info.run_id, status, data.params, data.metrics, data.tags)
        self.client = client

    def _mlflow_runs(self, client: Any) -> Iterator[Any]:
        token = None
        while True:
            page = client.search_runs([self.experiment], run_view_type=ACTIVE_AND_DELETED, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        """After a failure, what MLflow holds is looked up again, since a call may have worked and lost its answer."""
        try:
            if self.client is None:
                self._connect()
            yield
        except BaseException:
            self.client = None
            raise

    def catch_up(self, progress: Mapping[str, Mapping[str, Any]]) -> None:
        """Sends what MLflow lacks. `progress` has the runs in flight; any other unfinished run is shown as killed."""
        with self._connected():
            runs = self.record.where()
            self._placeholders = {mlflow_name(name): value for name, value in view.placeholders(runs).items()}
            for run in runs:
                status = _MLFLOW_STATUS.get(run.status) or ("RUNNING" if run.run_id in progress else "KILLED")
                if self._needs_sending(run, status):
                    self._send(run, status, run.curve or progress.get(run.run_id, {}).get("curve", []))
            self._link_blends(runs)

    def _needs_sending(self, run: Run, status: str) -> bool:
        logged = self._logged.get(run.run_id)
        if logged is None:
            return True
        if logged.is_deleted:
            return False
        has_every_parameter = self._placeholders.keys() <= logged.params.keys()
        return not (run.finished and logged.last_sent is run and logged.status == status and has_every_parameter)

    def _send(self, run: Run, status: str, curve: Curve) -> None:
        from mlflow.entities import Metric, Param

        params = self._placeholders | run_contents.params(self.record, run)
        scores = run_contents.scores(self.record, run)
        now_ms = int(time.time() * 1000)
        inherited_tags = self._retire_if_outdated(run, params, scores)
        logged = self._logged.get(run.run_id) or self._create(run, inherited_tags)

        metrics = [
            Metric(name, value, now_ms, 0) for name, value in scores.items() if logged.metrics.get(name) != value
        ]
        if logged.status != status or not run.finished:
            metrics += [
                Metric(mlflow_name(f"train/{name}"), value, now_ms, int(point["step"]))
                for point in self._take_new_points(logged, curve)
                for name, value in run_contents.losses(point).items()
            ]
        new_params = [Param(name, value) for name, value in params.items() if name not in logged.params]
        if new_params or scores.keys() - logged.metrics.keys():
            self.client.log_inputs(logged.mlflow_id, run_contents.datasets(self.record, run))
        if new_params or metrics:
            self.client.log_batch(logged.mlflow_id, metrics, new_params)
        if logged.status != status:
            self._send_status(logged, run, status, now_ms)
        logged.params = params
        logged.metrics = scores
        logged.last_sent = run

    def _retire_if_outdated(self, run: Run, params: dict[str, str], scores: dict[str, float]) -> dict[str, str]:
        """Deletes a logged run whose parameter has changed or whose metric has gone, since MLflow can do neither.

        Returns the tags that its successor inherits, which hold the user's notes.
        """
        logged = self._logged.get(run.run_id)
        if logged is None:
            return {}
        spellings = (mlflow_name, former_mlflow_name)
        set_prefixes = tuple(f"{spell(name)}/" for name in self.manifest.splits for spell in spellings)
        lost_metric = any(name.startswith(set_prefixes) and name not in scores for name in logged.metrics)
        changed_param = any(params.get(name, value) != value for name, value in logged.params.items())
        if not (lost_metric or changed_param):
            return {}
        tags = self.client.get_run(logged.mlflow_id).data.tags
        self.client.set_tag(logged.mlflow_id, "run_id", run.run_id + _REPLACED_SUFFIX)
        self.client.delete_run(logged.mlflow_id)
        del self._logged[run.run_id]
        return {key: value for key, value in tags.items() if key not in (NAME_TAG, "cause", "on_frontier")}

    def _create(self, run: Run, inherited_tags: dict[str, str]) -> LoggedRun:
        config_name = self.names.of(run)
        tags = {
            "stage": run.stage,
            "config": run.config,
            "name": config_name,
            "generated_data": str(self.manifest.generated).lower(),
            "on_frontier": "false",
        }
        return self._create_named(run.run_id, run_contents.name(run, config_name), run.started, inherited_tags | tags)

    def _create_named(self, run_id: str, name: str, started: float, tags: dict[str, str]) -> LoggedRun:
        tags = tags | {WRITTEN_NAME_TAG: name}
        mlflow_run = self.client.create_run(self.experiment, int(started * 1000), {"run_id": run_id, **tags}, name)
        self._logged[run_id] = LoggedRun(mlflow_run.info.run_id, "RUNNING", tags=tags | {NAME_TAG: name}, last_step=0)
        return self._logged[run_id]

    def _take_new_points(self, logged: LoggedRun, curve: Curve) -> Curve:
        """The points that MLflow lacks, which count as sent from now on."""
        if logged.last_step is None:
            history = self.client.get_metric_history(logged.mlflow_id, "train/loss")
            logged.last_step = max((metric.step for metric in history), default=0)
        points = [point for point in curve if point["step"] > logged.last_step]
        logged.last_step = max((point["step"] for point in points), default=logged.last_step)
        return points

    def _send_status(self, logged: LoggedRun, run: Run, status: str, now_ms: int) -> None:
        if run.cause:
            self.client.set_tag(logged.mlflow_id, "cause", run.cause)
        if status == "RUNNING":
            self.client.update_run(logged.mlflow_id, status)
        else:
            self.client.set_terminated(logged.mlflow_id, status, int(1000 * run.finished) if run.finished else now_ms)
        logged.status = status

    def _link_blends(self, runs: list[Run]) -> None:
        """A blend trains nothing and so has no curves. Its description links to the run that trained its weights."""
        shown = [run for run in runs if not self._logged[run.run_id].is_deleted]
        curve_pages: dict[Setting, dict[int, str]] = defaultdict(dict)
        for run in shown:
            if run.curve:
                page = f"#/experiments/{self.experiment}/runs/{self._logged[run.run_id].mlflow_id}/model-metrics"
                curve_pages[run.setting].setdefault(run.seed, f"{page}?{view.WORKFLOW}")
        for blend in shown:
            if blend.setting.interpolate < 1:
                description = run_contents.blend_description(blend, curve_pages[blend.setting.uninterpolated])
                logged = self._logged[blend.run_id]
                if logged.tags.get(WRITTEN_DESCRIPTION_TAG) != description:
                    logged.describe(self.client, description)

    def summarise(self, findings: Findings, answer: str, files: list[Path]) -> None:
        """Tags the runs on the frontier, gives all the report's names, and attaches the report to the summary run."""
        self.catch_up({})
        with self._connected():
            configs = [findings.results.configs[point.name] for point in findings.main.points if point.on_frontier]
            frontier_ids = {row.run_id for config in configs for row in config.rows}
            for run in self.record.where():
                logged = self._logged[run.run_id]
                if not logged.is_deleted:
                    config_name = findings.results.names.configs.get(run.config, run.config)
                    logged.set_tag(self.client, "on_frontier", str(run.run_id in frontier_ids).lower())
                    logged.set_tag(self.client, "name", config_name)
                    logged.rename(self.client, run_contents.name(run, config_name), former_run_names(run))
            self._send_summary(answer, files)

    def _send_summary(self, answer: str, files: list[Path]) -> None:
        summary = self._logged.get(SUMMARY)
        if summary is None or summary.is_deleted:
            summary = self._create_named(SUMMARY, SUMMARY, time.time(), {"stage": SUMMARY})
        summary.describe(self.client, answer)
        attached_folder = Paths(self.home).artifacts / summary.mlflow_id / "artifacts"
        for outdated in set(self.record.paths.report) - set(files):
            (attached_folder / outdated.name).unlink(missing_ok=True)
        for path in files:
            self.client.log_artifact(summary.mlflow_id, str(path))
        self.client.set_terminated(summary.mlflow_id)

    def opening_view(self) -> dict[str, Any]:
        """The study's opening view, with the summary pinned above the other runs."""
        summary = self._logged.get(SUMMARY)
        return view.opening_view(self.record) | {"runsPinned": [summary.mlflow_id] if summary else []}

    def log_model(self, run: Run, folder: Path) -> str:
        """Logs an exported folder under the run that trained it, and returns the model's URI."""
        versions = {name: str(self.manifest.versions[name]).partition("+")[0] for name in ("torch", "transformers")}
        pins = [f"{name}=={version}" for name, version in versions.items()]
        try:
            self.catch_up({})
            model = self.client.create_logged_model(self.experiment, "model", self._logged[run.run_id].mlflow_id)
            with tempfile.TemporaryDirectory() as scratch:
                flavour = import_mlflow().transformers
                flavour.save_model(str(folder), scratch, task="text-classification", pip_requirements=pins)
                self.client.log_model_artifacts(model.model_id, scratch)
            self.client.finalize_logged_model(model.model_id, "READY")
        except Exception as error:  # MLflow passes on the errors of its many stores
            cause = redact(cause_of(error))
            raise RaydebiasError(f"{folder} is written, but MLflow did not take it: {cause}") from None
        return model.model_uri
