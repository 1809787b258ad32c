"""Finds or creates the one MLflow experiment that belongs to a study's folder."""

import json
import os
from typing import Any

from raydebias.io.files import digest
from raydebias.record.folder import Record
from raydebias.tracking import view
from raydebias.tracking.store import ACTIVE_AND_DELETED, STUDY_TAG, named_uri

# A copied folder has its source's id. On a store that they share, this tag keeps their runs apart.
_FOLDER_TAG = "raydebias.folder"


def is_active(experiment: Any) -> bool:
    return experiment.lifecycle_stage == "active"


def _folder_key(record: Record) -> str:
    return digest(str(record.folder.resolve()))


def _experiments_with_id(client: Any, record: Record) -> list[Any]:
    has_id = f"tags.`{STUDY_TAG}` = {json.dumps(record.manifest.id)}"
    return client.search_experiments(ACTIVE_AND_DELETED, filter_string=has_id)


def find_experiment(client: Any, record: Record) -> Any | None:
    """The folder's experiment, which may have been deleted. One that names no folder goes to the first that asks."""
    experiments = _experiments_with_id(client, record)
    if named_uri():
        folder_key = _folder_key(record)
        of_folder = [experiment for experiment in experiments if experiment.tags.get(_FOLDER_TAG) == folder_key]
        experiments = of_folder or [experiment for experiment in experiments if _FOLDER_TAG not in experiment.tags]
    return max(experiments, key=is_active, default=None)


def create_experiment(client: Any, record: Record, artifact_location: str | None) -> Any:
    # The user may have to give a name, since Databricks wants a path.
    name = f"{os.environ.get('MLFLOW_EXPERIMENT_NAME') or record.spec.name} {record.manifest.id}"
    if _experiments_with_id(client, record):
        name += f" copy {_folder_key(record)[:8]}"
    tags = {STUDY_TAG: record.manifest.id, **_folder_tags(record)}
    return client.get_experiment(client.create_experiment(name, artifact_location, tags))


def _folder_tags(record: Record) -> dict[str, str]:
    """A database inside the folder is copied and moved with it, so it needs none."""
    return {_FOLDER_TAG: _folder_key(record)} if named_uri() else {}


def add_missing_tags(client: Any, record: Record, experiment: Any) -> None:
    """Leaves the tags that are there, since the user may have changed them."""
    for key, value in (_folder_tags(record) | view.experiment_tags(record)).items():
        if key not in experiment.tags:
            client.set_experiment_tag(experiment.experiment_id, key, value)
