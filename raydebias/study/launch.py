"""From a command to a checked plan. Nothing heavy is imported until the study file has been read."""

import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from rich.console import Console

from raydebias.errors import RaydebiasError, require, unknown
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import PROFILES, read_study
from raydebias.storage import StorageError
from raydebias.study.cluster import Cluster

if TYPE_CHECKING:
    from raydebias.analysis.record import Run

_FULL_BYTES = 2**20
_SAFE = "Finished runs are safe, and the same command resumes."


@dataclass(frozen=True)
class Request:
    study: str
    out: Path | None = None
    data_dir: Path | None = None
    profile: str | None = None
    trials: int | None = None
    seeds: int | None = None
    workers: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    address: str | None = None
    storage: str | None = field(default=None, repr=False)
    retry_failed: bool = False
    dry_run: bool = False

    def all_overrides(self) -> dict[str, Any]:
        flags = {"search.trials": self.trials, "confirm.seeds": self.seeds, "resources.workers": self.workers}
        return {**self.overrides, **{key: value for key, value in flags.items() if value is not None}}

    def command(self, profile: str, spec: StudySpec, runs: list["Run"]) -> str:
        """What reproduces the study elsewhere, with the `runs` that earlier commands may have added to it."""
        trials = max(spec.search.trials, sum(run.origin in ("default", "sampled") for run in runs))
        seeds = max(spec.confirm.seeds or 0, len({run.seed for run in runs if run.stage == "confirm"}))
        words = ["python", "-m", "raydebias.study", self.study, "--profile", profile]
        words += ["--trials", str(trials)] * bool(trials) + ["--seeds", str(seeds)]
        words += ["--workers", str(spec.resources.workers)] * (spec.resources.workers != 1)
        for key, value in self.overrides.items():
            written = yaml.safe_dump([value], default_flow_style=True, width=10**6).strip()[1:-1]
            words += ["--set", f"{key}={written}"]
        return shlex.join(words)


def terminal() -> Console:
    """For progress. Names from users' files are printed as they are."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def launch(request: Request, console: Console) -> dict[str, Any]:
    """Runs or resumes a study, unless `dry_run` is set, and returns its plan."""
    if request.profile not in (None, *PROFILES):
        raise unknown("profile", str(request.profile), PROFILES)
    specs = read_study(request.study, request.all_overrides())
    folder = request.out or Path("runs", specs["cpu"].name)

    from raydebias.analysis.record import Record
    from raydebias.data.task import load_task
    from raydebias.study import provenance
    from raydebias.study.lock import if_idle

    earlier = Record.open(folder) if (folder / "study.json").exists() else None
    if earlier is None and folder.exists():
        require(folder.is_dir(), f"--out {folder} is a file.")
        others = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
        require(not others, f"{folder} holds other files and no study. Choose an empty or new --out.")
    cluster = Cluster(request.address, console.print)
    with cluster.session():
        profile = request.profile or (earlier.study["profile"] if earlier else cluster.default_profile())
        spec = specs[profile]
        if earlier:
            was = earlier.study["profile"]
            require(
                profile == was, f"{folder} holds a study with the {was} profile. Choose another --out for {profile}."
            )
            provenance.require_same_spec(folder, earlier.spec, spec)
        spec = replace(spec, resources=cluster.fit(spec.resources))
        plan = _plan(spec, profile, folder, cluster)
        if request.dry_run:
            return plan

        console.print(plan_in_words(plan))
        task = load_task(spec.data, request.data_dir)
        for warning in task.warnings:
            console.print(f"Warning: {warning}")
        with if_idle(folder) as idle:
            require(idle, f"Another study is running in {folder}. Wait for it, or choose another --out.")
            from raydebias.study.driver import Driver

            try:
                Driver(spec, task, request, cluster, console).run(folder, profile)
            except Exception as error:
                # Each library has its own error for a full disk, and few name the cause.
                if shutil.disk_usage(folder).free < _FULL_BYTES:
                    raise RaydebiasError(f"The disk is full, under {folder}. {_SAFE}") from error
                if isinstance(error, StorageError):
                    raise RaydebiasError(f"{error} {_SAFE}") from error
                raise
    return plan


def _plan(spec: StudySpec, profile: str, folder: Path, cluster: Cluster) -> dict[str, Any]:
    first = [*spec.grid_settings, *spec.search.defaults()[: spec.search.trials]]
    return {
        "name": spec.name,
        "profile": profile,
        "out": str(folder),
        "model": spec.model.name,
        "train": spec.data.train,
        "train_rows": spec.data.train_rows,
        "selection_sets": list(spec.data.selection),
        "test_sets": list(spec.data.tests),
        "search_runs": spec.search_runs,
        "first_configs": ["baseline", *dict.fromkeys(setting.name for setting in first)],
        "seeds": spec.confirm.seeds,
        "workers": spec.resources.workers,
        "trials_at_once": cluster.slots(spec.resources),
    }


def plan_in_words(plan: dict[str, Any]) -> str:
    rows = f"up to {plan['train_rows']:,} pairs" if plan["train_rows"] else "all"
    confirm = f"{plan['seeds']} fresh seeds each, on {', '.join(plan['test_sets'])}" if plan["seeds"] else "skipped"
    return (
        f"Study {plan['name']}, profile {plan['profile']}, in {plan['out']}\n"
        f"  Model:   {plan['model']}, on {rows} of {plan['train']}\n"
        f"  Search:  {plan['search_runs']} runs, scored on {' and '.join(plan['selection_sets'])}\n"
        f"  Confirm: {confirm}\n"
        f"  Compute: {plan['trials_at_once']} trial(s) at once, {plan['workers']} worker(s) each"
    )
