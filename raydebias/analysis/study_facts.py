"""What a table of results knows about the study that trained its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from raydebias.analysis.tuning import Effort, Tuning
from raydebias.record.values import Manifest, Run, Stage, Status
from raydebias.spec.fields import StudySpec


@dataclass(frozen=True)
class StudyFacts:
    """A study's set-up and history, as plain values that were read from its folder once.

    They say where the rows came from. The scores that are reported are in the table's rows.
    """

    manifest: Manifest
    runs: tuple[Run, ...]  # of every stage and status, in the order of starting
    set_names: tuple[str, ...]  # every scored set, with the selection sets
    finished_search_runs: int
    efforts: Mapping[str, Effort]  # by method
    tunings: Mapping[str, Tuning]  # by method
    reasons: Mapping[str, list[str]]  # why each configuration is confirmed
    favoured_methods: list[str]  # the grid gives these more tries than the other methods had
    imitated_hans: str | None  # the first reported set that is HANS, if the added pairs resemble it

    @property
    def spec(self) -> StudySpec:
        return self.manifest.spec

    @property
    def complete_runs(self) -> list[Run]:
        return [run for run in self.runs if run.status == Status.COMPLETE]

    @property
    def failed_runs(self) -> list[Run]:
        return [run for run in self.runs if run.status == Status.FAILED]

    @property
    def confirmed_runs(self) -> list[Run]:
        """The complete runs on fresh seeds."""
        return [run for run in self.complete_runs if run.stage == Stage.CONFIRM]

    @property
    def complete_search_runs(self) -> list[Run]:
        return [run for run in self.complete_runs if run.stage == Stage.SEARCH]
