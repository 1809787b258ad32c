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
    model: str | None = None  # one of those that the grid names

    @cached_property
    def written(self) -> dict[str, dict[str, Any]]:
        """The study file's values under each profile."""
        return read_profiles(find_study(self.study))

    @property
    def folder(self) -> Path:
        name = str(with_overrides(self.written["cpu"], self.changes)["name"])
        return self.out or Path("runs", name, *[folder_name(self.model)] if self.model else [])

    @property
    def members(self) -> dict[str, "Request"]:
        """A request for each model, if the grid names any and this is not for one of them."""
        cpu, gpu = (models_in(with_overrides(values, self.changes)) for values in self.written.values())
        require(
            cpu == gpu, "Both profiles' grids must name the same models. Under models, each profile can say its own."
        )
        return {name: replace(self, model=name, out=self.folder / folder_name(name)) for name in cpu if not self.model}

    @property
    def changes(self) -> dict[str, Any]:
        keys = ("search.trials", "confirm.seeds", "resources.workers", "confirm.keep_weights")
        flags = dict(zip(keys, (self.trials, self.seeds, self.workers, self.keep_weights), strict=True))
        return {**self.overrides, **{key: value for key, value in flags.items() if value is not None}}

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
        return record.manifest.source_hash if record and self.outdates(record) else digest(self.written[profile])

    def outdates(self, record: "Record") -> bool:
        """Whether this names the shipped study that the record came from, and that may have changed since."""
        manifest = record.manifest
        shipped = manifest.source == self.study and not os.path.isfile(self.study)
        return shipped and manifest.source_hash != digest(self.written[manifest.profile])

    def spec(self, profile: str, record: "Record | None") -> StudySpec:
        values = self.written[profile]
        if record and self.outdates(record):
            values = plain(record.spec) | {"resources": values["resources"]}
            values |= {"models": {self.model: {}}} if self.model else {}
        spec = build_spec(for_model(values, self.changes, self.model))
        data = spec.data
        whole = [name for name in map(data.whole, data.tests) if self.whole_tests and name not in data.tests]
        return replace(spec, data=replace(data, also=(*data.also, *dict.fromkeys(whole))))

    def leaves_cards_open(self, profile: str) -> bool:
        return leaves_cards_open(for_model(self.written[profile], self.changes, self.model))

    def command(self, profile: str, spec: StudySpec, record: "Record | None") -> str:
        """What reproduces the study in an empty folder, with whatever earlier commands added to it."""
        runs = record.where() if record else []
        trials = max(spec.search.trials, sum(run.origin in (Origin.DEFAULT, Origin.SAMPLED) for run in runs))
        seeds = max(len(spec.fresh_seeds), len({run.seed for run in runs if run.stage == Stage.CONFIRM}))
        words = ["python", "-m", "raydebias.study", self.study, "--profile", profile]
        words += ["--model", self.model] if self.model else []
        words += ["--trials", str(trials), "--seeds", str(seeds)]
        words += ["--workers", str(spec.resources.workers)] if spec.resources.workers != 1 else []
        values = plain(spec)
        del values["search"]["trials"], values["confirm"]["seeds"], values["resources"]["workers"]
        if self.leaves_cards_open(profile):  # another machine decides for itself
            del values["resources"]["gpus"]
        written = for_model(self.written[profile], {}, self.model)
        with contextlib.suppress(RaydebiasError):  # a file may be whole only with its overrides
            written = plain(validate(StudySpec, written))
        for key, value in _assignments(written, values):
            text = yaml.safe_dump([value], default_flow_style=True, width=10**6, sort_keys=False).strip()[1:-1]
            words += ["--set", f"{key}={text}"]
        return shlex.join(words)


def _assignments(written: dict[str, Any], wanted: dict[str, Any]) -> list[tuple[str, Any]]:
    """The overrides that turn one spec's values into the other's."""
    found = []
    for part, value in wanted.items():
        if isinstance(value, dict) and isinstance(before := written.get(part), dict):
            found += [(f"{part}.{k}", _patch(before.get(k), v)) for k, v in value.items() if v != before.get(k)]
        elif value != written.get(part):
            found.append((part, value))
    return found


def _patch(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _patch(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}
