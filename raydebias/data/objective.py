"""What one axis of the frontier measures: a set's score, or the mean of several sets'."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from raydebias.data.groups import WORST_GROUP

F1 = "f1"  # the mean over labels
METRICS = ("accuracy", "balanced_accuracy", F1, "auc", WORST_GROUP)
OWN_METRIC = "own"  # stands for each set's declared metric


@dataclass(frozen=True)
class Objective:
    sets: tuple[str, ...]
    metrics: tuple[str, ...] = ("accuracy",)  # one for each set
    role: str = ""  # such as "in-domain test", which names a mean
    shown: str | None = field(default=None, compare=False)  # its display name

    @property
    def only_set(self) -> str | None:
        return self.sets[0] if len(self.sets) == 1 else None

    @property
    def is_plain(self) -> bool:
        """Whether this is simply the accuracy on one set."""
        return self.metrics == ("accuracy",)

    @property
    def parts(self) -> list["Objective"]:
        """An objective for each set in the mean."""
        return [Objective((name,), (metric,)) for name, metric in zip(self.sets, self.metrics, strict=True)]

    @property
    def name(self) -> str:
        if self.shown:
            return self.shown
        if not self.only_set:
            return f"the {self.role} mean"
        return self.only_set if self.is_plain else f"{self.only_set} ({self.metrics[0]})"

    @property
    def key(self) -> str:
        """The name of this objective among a run's metrics."""
        return f"{self.only_set}/{self.metrics[0]}" if self.only_set else f"mean/{self.role.replace(' ', '_')}"

    @property
    def axis_title(self) -> str:
        return f"Accuracy on {self.name} (%)" if self.is_plain else f"Score on {self.name}, in %"

    def shown_as(self, names: Mapping[str, str]) -> "Objective":
        shown = names.get(self.only_set or self.name)
        if shown and self.only_set and not self.is_plain:  # one set can be on both axes
            shown += f" ({self.metrics[0].replace('_', ' ')})"
        return replace(self, shown=shown)

    def of(self, metrics: Mapping[str, float]) -> float:
        """The value of this objective, from a run's metrics."""
        return statistics.fmean(metrics[part.key] for part in self.parts)

    def definition(self) -> str | None:
        """A sentence that lists the sets in a mean. A single set needs none."""
        listed = ", ".join(part.name for part in self.parts)
        return None if self.only_set else f"{self.name[0].upper()}{self.name[1:]} is of {listed}."
