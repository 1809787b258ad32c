"""What a command asks for, and the spec that this gives for a new or an existing folder."""

import contextlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from raydebias.errors import RaydebiasError, require, unknown
from raydebias.io.files import digest
from raydebias.record.paths import Paths
from raydebias.record.values import Origin, Stage
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import (
    PROFILES,
    build_spec,
    find_study,
    for_model,
    leaves_cards_open,
    plain,
    read_profiles,
    with_overrides,
)
from raydebias.spec.per_model import folder_name, models_in
from raydebias.spec.validation import validate

if TYPE_CHECKING:
    from raydebias.record.folder import Record

_MOST_HOURS = 10**5


@dataclass(frozen=True, kw_only=True)
class Request:
    study: str
    out: Path | None = None
    data_dir: Path | None = None
    profile: str | None = None
    trials: int | None = None
    seeds: int | None = None
    workers: int | None = None
    keep_weights: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    address: str | None = None
    storage: str | None = field(default=None, repr=False)
    retry_failed: bool = False
    serial: bool = False
    whole_tests: bool = False
    hours: float | None = None
    model: str | None = None  # Where the grid names several models, a request may be for one of them.

    @cached_property
    def written(self) -> dict[str, dict[str, Any]]:
        """The study file's values under each profile."""
        return read_profiles(find_study(self.study))

    @property
    def changes(self) -> dict[str, Any]:
        """The overrides of the study file, from --set and from the flags that stand for a field."""
        flags = {
            "search.trials": self.trials,
            "confirm.seeds": self.seeds,
            "resources.workers": self.workers,
            "confirm.keep_weights": self.keep_weights,
        }
        return {**self.overrides, **{key: value for key, value in flags.items() if value is not None}}

    @property
    def folder(self) -> Path:
        study_name = str(with_overrides(self.written["cpu"], self.changes)["name"])
        usual_folder = Path("runs", study_name, folder_name(self.model) if self.model else "")
        return self.out or usual_folder

    @property
    def members(self) -> dict[str, "Request"]:
        """A request for each model that the grid names, unless this request is already for one of them."""
        cpu_models, gpu_models = (models_in(with_overrides(values, self.changes)) for values in self.written.values())
        require(
            cpu_models == gpu_models,
            "Both profiles' grids must name the same models. Under models, each profile can say its own.",
        )
        if self.model:
            return {}
        return {name: replace(self, model=name, out=self.folder / folder_name(name)) for name in cpu_models}

    def check(self) -> None:
        """Refuses what is wrong with the command alone, before anything heavy has been imported."""
        if self.profile not in (None, *PROFILES):
            raise unknown("profile", str(self.profile), PROFILES)
        require(not (self.serial and self.address), "--serial runs in this process, so it takes no --address.")
        require(
            self.hours is None or 0 < self.hours < _MOST_HOURS, f"--hours must be above 0 and under {_MOST_HOURS:,}."
        )
        if not Paths(self.folder).manifest.exists():
            for profile in PROFILES:
                self.spec(profile, None)

    def source_hash(self, profile: str, record: "Record | None") -> str | None:
        """A hash of the study file's values that the folder's spec comes from."""
        return record.manifest.source_hash if record and self.outdates(record) else digest(self.written[profile])

    def outdates(self, record: "Record") -> bool:
        """Whether this names the shipped study that the record came from, and that study has changed since."""
        manifest = record.manifest
        is_same_shipped_study = manifest.source == self.study and not os.path.isfile(self.study)
        return is_same_shipped_study and manifest.source_hash != digest(self.written[manifest.profile])

    def spec(self, profile: str, record: "Record | None") -> StudySpec:
        """The checked spec. A record of a shipped study that has since changed stands in for the study file."""
        values = self.written[profile]
        if record and self.outdates(record):
            values = plain(record.spec) | {"resources": values["resources"]}
            if self.model:
                values["models"] = {self.model: {}}
        spec = build_spec(for_model(values, self.changes, self.model))
        data = spec.data
        unsampled = [name for name in map(data.whole, data.tests) if self.whole_tests and name not in data.tests]
        return replace(spec, data=replace(data, also=(*data.also, *dict.fromkeys(unsampled))))

    def leaves_cards_open(self, profile: str) -> bool:
        """Whether the machine decides how much of a card a worker takes."""
        return leaves_cards_open(for_model(self.written[profile], self.changes, self.model))

    def command(self, profile: str, spec: StudySpec, record: "Record | None") -> str:
        """The command that reproduces the study in an empty folder, with whatever earlier commands added to it."""
        runs = record.where() if record else []
        trials = max(spec.search.trials, sum(run.origin in (Origin.DEFAULT, Origin.SAMPLED) for run in runs))
        seeds = max(len(spec.fresh_seeds), len({run.seed for run in runs if run.stage == Stage.CONFIRM}))
        words = ["python", "-m", "raydebias.study", self.study, "--profile", profile]
        if self.model:
            words += ["--model", self.model]
        words += ["--trials", str(trials), "--seeds", str(seeds)]
        if spec.resources.workers != 1:
            words += ["--workers", str(spec.resources.workers)]
        for key, value in self._departures_from_file(profile, spec):
            words += ["--set", f"{key}={_as_yaml_line(value)}"]
        return shlex.join(words)

    def _departures_from_file(self, profile: str, spec: StudySpec) -> list[tuple[str, Any]]:
        """The overrides that turn the study file into `spec`, apart from the fields that have a flag of their own."""
        wanted = plain(spec)
        del wanted["search"]["trials"], wanted["confirm"]["seeds"], wanted["resources"]["workers"]
        if self.leaves_cards_open(profile):  # Another machine decides this for itself.
            del wanted["resources"]["gpus"]
        written = for_model(self.written[profile], {}, self.model)
        with contextlib.suppress(RaydebiasError):  # A file may be a whole study only with its overrides.
            written = plain(validate(StudySpec, written))

        overrides = []
        for section, wanted_values in wanted.items():
            written_values = written.get(section)
            if wanted_values == written_values:
                continue
            if not (isinstance(wanted_values, dict) and isinstance(written_values, dict)):
                overrides.append((section, wanted_values))
                continue
            for key, value in wanted_values.items():
                if value != written_values.get(key):
                    overrides.append((f"{section}.{key}", _difference(written_values.get(key), value)))
        return overrides


def _difference(old: Any, new: Any) -> Any:
    """The value that gives `new` when it is merged into `old`. A key that `new` lacks gets None, which drops it."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _difference(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def _as_yaml_line(value: Any) -> str:
    in_a_list = yaml.safe_dump([value], default_flow_style=True, width=10**6, sort_keys=False)
    return in_a_list.strip().removeprefix("[").removesuffix("]")
