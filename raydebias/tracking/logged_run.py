"""What MLflow holds of one run, and how its name and description are rewritten without losing the user's words."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from raydebias.record.values import Run
from raydebias.tracking.view import DESCRIPTION_TAG

NAME_TAG = "mlflow.runName"
# These two hold what was last written, which shows whether the user has changed it since. MLflow's UI hides them.
WRITTEN_NAME_TAG = "mlflow.raydebias.name"
WRITTEN_DESCRIPTION_TAG = "mlflow.raydebias.answer"
DELETED = "DELETED"


@dataclass
class LoggedRun:
    mlflow_id: str
    status: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    last_step: float | None = None  # of its curve, or None until that has been looked up
    last_sent: Run | None = None

    @property
    def is_deleted(self) -> bool:
        return self.status == DELETED

    def set_tag(self, client: Any, key: str, value: str) -> None:
        if self.tags.get(key) != value:
            client.set_tag(self.mlflow_id, key, value)
            self.tags[key] = value

    def rename(self, client: Any, name: str, former_names: Iterable[str]) -> None:
        """Gives the run this name, unless the user has renamed it. `former_names` are not the user's either."""
        if self.tags.get(NAME_TAG) in (self.tags.get(WRITTEN_NAME_TAG), *former_names):
            self.set_tag(client, NAME_TAG, name)
            self.set_tag(client, WRITTEN_NAME_TAG, name)

    def describe(self, client: Any, text: str) -> None:
        """Replaces the text that was last written, and keeps the user's words around it.

        A description that no longer holds that text moves to a tag.
        """
        tags = client.get_run(self.mlflow_id).data.tags
        description = tags.get(DESCRIPTION_TAG, "")
        last_text = tags.get(WRITTEN_DESCRIPTION_TAG, text)
        if last_text in description:
            description = description.replace(last_text, text, 1)
        else:
            if description:
                keys = (f"earlier description {number}" for number in itertools.count(1))
                free_key = next(key for key in keys if key not in tags)
                client.set_tag(self.mlflow_id, free_key, description)
            description = text
        client.set_tag(self.mlflow_id, DESCRIPTION_TAG, description)
        self.set_tag(client, WRITTEN_DESCRIPTION_TAG, text)
