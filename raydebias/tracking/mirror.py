"""Keeps MLflow in step with a study's record. It only ever catches up, so an outage or a kill loses nothing."""

import contextlib
import itertools
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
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
from raydebias.tracking.experiment import add_missing_tags, create_experiment, find_experiment, is_active
from raydebias.tracking.names import mlflow_name
from raydebias.tracking.store import (
    ACTIVE_AND_DELETED,
    import_mlflow,
    is_usable,
    named_uri,
    prepare_database,
    tracking_uri,
)

SUMMARY = "summary"  # the name and id of the run that holds the report
_NAME_TAG = "mlflow.runName"
# These two hold what was last written, which shows whether the user has changed it since. MLflow's UI hides them.
_WRITTEN_NAME_TAG = "mlflow.raydebias.name"
_WRITTEN_DESCRIPTION_TAG = "mlflow.raydebias.answer"
_REPLACED_SUFFIX = " (replaced)"
_DELETED = "DELETED"
_MLFLOW_STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}

Curve = list[dict[str, float]]


def _losses(point: dict[str, float]) -> dict[str, float]:
    """A curve's point as it is logged. `loss` is the main model's alone, so that all methods' curves compare."""
    losses = {name: value for name, value in point.items() if name not in ("step", "main_loss")}
    return losses | {"loss": point.get("main_loss", point["loss"])}


def _run_name(run: Run, config_name: str) -> str:
    """The seed comes first, since MLflow cuts the end off a long name."""
    prefixes = {Stage.SEARCH: "search", Stage.CONFIRM: f"seed {run.seed}", Stage.ABLATE: f"ablation {run.seed}"}
    return f"{prefixes[run.stage]}: {config_name}"


@dataclass
class _LoggedRun:
    """What MLflow holds of a run."""

    mlflow_id: str
    status: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    last_step: float | None = None  # of its curve, or None until that has been looked up
    last_sent: Run | None = None

    @property
    def is_deleted(self) -> bool:
        return self.status == _DELETED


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
        self._logged: dict[str, _LoggedRun] = {}  # by the study's own run ids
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
            status = info.status if info.lifecycle_stage == "active" else _DELETED
            self._logged[run_id] = _LoggedRun(info.run_id, status, data.params, data.metrics, data.tags)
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

        params = self._params(run)
        scores = self._scores(run)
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
                for name, value in _losses(point).items()
            ]
        new_params = [Param(name, value) for name, value in params.items() if name not in logged.params]
        if new_params or scores.keys() - logged.metrics.keys():
            self.client.log_inputs(logged.mlflow_id, self._datasets(run))
        if new_params or metrics:
            self.client.log_batch(logged.mlflow_id, metrics, new_params)
        if logged.status != status:
            self._send_status(logged, run, status, now_ms)
        logged.params = params
        logged.metrics = scores
        logged.last_sent = run

    def _params(self, run: Run) -> dict[str, str]:
        spec = self.record.spec
        training = vars(spec.train) | run.recipe | {"precision": self.manifest.precision}
        values = {f"model.{name}": value for name, value in vars(spec.model).items()}
        values |= {f"train.{name}": value for name, value in training.items()}
        values |= {"lr": run.recipe["lr"], **run.setting.values(), "seed": run.seed}
        used = {mlflow_name(name): str(value) for name, value in values.items() if value is not None}
        return self._placeholders | used

    def _scores(self, run: Run) -> dict[str, float]:
        if not run.finished:
            return {}
        scores = run.metrics | view.axis_scores(self.record, run) | {"seconds": run.seconds}
        return {mlflow_name(name): value for name, value in scores.items()}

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
        return {key: value for key, value in tags.items() if key not in (_NAME_TAG, "cause", "on_frontier")}

    def _create(self, run: Run, inherited_tags: dict[str, str]) -> _LoggedRun:
        config_name = self.names.of(run)
        tags = {
            "stage": run.stage,
            "config": run.config,
            "name": config_name,
            "generated_data": str(self.manifest.generated).lower(),
            "on_frontier": "false",
        }
        return self._create_named(run.run_id, _run_name(run, config_name), run.started, inherited_tags | tags)

    def _create_named(self, run_id: str, name: str, started: float, tags: dict[str, str]) -> _LoggedRun:
        tags = tags | {_WRITTEN_NAME_TAG: name}
        mlflow_run = self.client.create_run(self.experiment, int(started * 1000), {"run_id": run_id, **tags}, name)
        self._logged[run_id] = _LoggedRun(mlflow_run.info.run_id, "RUNNING", tags=tags | {_NAME_TAG: name}, last_step=0)
        return self._logged[run_id]

    def _take_new_points(self, logged: _LoggedRun, curve: Curve) -> Curve:
        """The points that MLflow lacks, which count as sent from now on."""
        if logged.last_step is None:
            history = self.client.get_metric_history(logged.mlflow_id, "train/loss")
            logged.last_step = max((metric.step for metric in history), default=0)
        points = [point for point in curve if point["step"] > logged.last_step]
        logged.last_step = max((point["step"] for point in points), default=logged.last_step)
        return points

    def _send_status(self, logged: _LoggedRun, run: Run, status: str, now_ms: int) -> None:
        if run.cause:
            self.client.set_tag(logged.mlflow_id, "cause", run.cause)
        if status == "RUNNING":
            self.client.update_run(logged.mlflow_id, status)
        else:
            self.client.set_terminated(logged.mlflow_id, status, int(1000 * run.finished) if run.finished else now_ms)
        logged.status = status

    def _datasets(self, run: Run) -> list[Any]:
        """The sets that the run trained on or was scored on, as MLflow's inputs."""
        from mlflow.entities import Dataset, DatasetInput, InputTag

        data = self.record.spec.data
        training_sets = [data.train, *kinds_in(run.setting.added, "mix")]
        roles = dict.fromkeys(training_sets, "training") | dict.fromkeys(data.selection, "selection")
        inputs = []
        for name, split in self.manifest.splits.items():
            if name in roles or run.has_score(name):
                source = json.dumps({"source": split.source})
                dataset = Dataset(name, split.hash, "raydebias", source, profile=json.dumps({"num_rows": split.rows}))
                inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", roles.get(name, "test"))]))
        return inputs

    def _link_blends(self, runs: list[Run]) -> None:
        """A blend trains nothing and so has no curves. Its description links to the run that trained its weights."""
        shown = [run for run in runs if not self._logged[run.run_id].is_deleted]
        with_curves = defaultdict(list)
        for run in shown:
            if run.curve:
                with_curves[run.setting].append(run)
        for blend in shown:
            if blend.setting.interpolate < 1:
                description = self._blend_description(blend, with_curves[blend.setting.uninterpolated])
                logged = self._logged[blend.run_id]
                if logged.tags.get(_WRITTEN_DESCRIPTION_TAG) != description:
                    self._describe(logged, description)

    def _blend_description(self, blend: Run, trained_runs: list[Run]) -> str:
        """`trained_runs` have the blend's setting, but for the blending."""
        definition = (
            f"This run is a blend: its weights lie {100 * blend.setting.interpolate:g}% of the way from the starting "
            "model's to a trained model's, so it has no training curves of its own."
        )
        if not trained_runs:
            return f"{definition} The trained model is not a run here."
        trained = next((run for run in trained_runs if run.seed == blend.seed), trained_runs[0])
        address = f"#/experiments/{self.experiment}/runs/{self._logged[trained.run_id].mlflow_id}/model-metrics"
        link = f"[Open the training curves]({address}?{view.WORKFLOW})"
        if trained.seed == blend.seed:
            return f"{definition} {link} of that model."
        return f"{definition} {link} of the same training with seed {trained.seed}; seed {blend.seed}'s are not kept."

    def summarise(self, findings: Findings, answer: str, files: list[Path]) -> None:
        """Tags the runs on the frontier, gives all the report's names, and attaches the report to the summary run."""
        self.catch_up({})
        with self._connected():
            configs = [findings.results.configs[point.name] for point in findings.main.points if point.on_frontier]
            frontier_ids = {row.run_id for config in configs for row in config.rows}
            for run in self.record.where():
                logged = self._logged[run.run_id]
                if not logged.is_deleted:
                    self._set_tag(logged, "on_frontier", str(run.run_id in frontier_ids).lower())
                    self._rename(logged, run, findings.results.names.configs.get(run.config, run.config))
            self._send_summary(answer, files)

    def _send_summary(self, answer: str, files: list[Path]) -> None:
        summary = self._logged.get(SUMMARY)
        if summary is None or summary.is_deleted:
            summary = self._create_named(SUMMARY, SUMMARY, time.time(), {"stage": SUMMARY})
        self._describe(summary, answer)
        attached_folder = Paths(self.home).artifacts / summary.mlflow_id / "artifacts"
        for outdated in set(self.record.paths.report) - set(files):
            (attached_folder / outdated.name).unlink(missing_ok=True)
        for path in files:
            self.client.log_artifact(summary.mlflow_id, str(path))
        self.client.set_terminated(summary.mlflow_id)

    def _set_tag(self, logged: _LoggedRun, key: str, value: str) -> None:
        if logged.tags.get(key) != value:
            self.client.set_tag(logged.mlflow_id, key, value)
            logged.tags[key] = value

    def _rename(self, logged: _LoggedRun, run: Run, config_name: str) -> None:
        """Gives the run its name in the report, unless the user has renamed it in MLflow."""
        self._set_tag(logged, "name", config_name)
        names_in_older_databases = (f"{run.config} seed {run.seed}", f"search trial: {run.config}")
        if logged.tags.get(_NAME_TAG) in (logged.tags.get(_WRITTEN_NAME_TAG), *names_in_older_databases):
            for key in (_NAME_TAG, _WRITTEN_NAME_TAG):
                self._set_tag(logged, key, _run_name(run, config_name))

    def _describe(self, logged: _LoggedRun, text: str) -> None:
        """Replaces the text that was last written, and keeps the user's words around it.

        A description that no longer holds that text moves to a tag.
        """
        tags = self.client.get_run(logged.mlflow_id).data.tags
        description = tags.get(view.DESCRIPTION_TAG, "")
        last_text = tags.get(_WRITTEN_DESCRIPTION_TAG, text)
        if last_text in description:
            description = description.replace(last_text, text, 1)
        else:
            if description:
                keys = (f"earlier description {number}" for number in itertools.count(1))
                self.client.set_tag(logged.mlflow_id, next(key for key in keys if key not in tags), description)
            description = text
        self.client.set_tag(logged.mlflow_id, view.DESCRIPTION_TAG, description)
        self._set_tag(logged, _WRITTEN_DESCRIPTION_TAG, text)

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
