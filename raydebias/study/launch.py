"""From a command to a checked plan. Nothing heavy is imported until the study file has been read."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from raydebias.errors import RaydebiasError, require, unknown
from raydebias.execution.cluster import Cluster
from raydebias.execution.machine import Machine
from raydebias.record.paths import Paths
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import PROFILES, with_overrides
from raydebias.spec.space import Space
from raydebias.storage import StorageError
from raydebias.study.request import Request

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings
    from raydebias.plan.outline import Outline
    from raydebias.record.folder import Record

_FULL_BYTES = 2**20
_SAFE = "Finished runs are safe, and the same command resumes."


def terminal() -> Console:
    """For progress. Names from users' files are printed as they are."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def launch(request: Request, console: Console) -> tuple["Outline", "Findings | None"]:
    """Runs, resumes or extends a study. A dry run has no findings."""
    if request.profile not in (None, *PROFILES):
        raise unknown("profile", str(request.profile), PROFILES)
    require(not (request.serial and request.address), "--serial runs in this process, so it takes no --address.")
    folder = request.out or Path("runs", str(with_overrides(request.written["cpu"], request.changes)["name"]))
    if not Paths(folder).manifest.exists():  # a mistake shows before anything heavy is imported
        for profile in PROFILES:
            request.spec(profile, None)

    from raydebias.data.task import load_task
    from raydebias.plan.outline import outline
    from raydebias.record.lock import if_idle

    earlier = _earlier_study(folder)
    machine = Machine() if request.serial else Cluster(request.address, console.print)
    with machine.session():
        profile = request.profile or (earlier.manifest.profile if earlier else machine.default_profile())
        spec = _spec_for(request, profile, earlier, console)
        spec = replace(spec, resources=machine.fit(spec.resources))
        from raydebias.models.size import weights_bytes

        slots, size = machine.slots(spec.resources), weights_bytes(spec.model) if spec.fresh_seeds else None
        plan = outline(spec, profile, folder, earlier, slots, size, request.retry_failed)
        if request.dry_run:
            return plan, None
        console.print("\n".join(plan.in_words()))
        had = earlier.manifest.further.rows if earlier and earlier.manifest.further else 0
        task = load_task(spec.data, request.data_dir, lambda rows: max(had, Space(spec).most_further_rows(rows)))
        with if_idle(folder) as idle:
            require(idle, f"Another study is running in {folder}. Wait for it, or choose another --out.")
            from raydebias.study.conductor import Conductor
            from raydebias.study.opening import open_study

            try:
                opened = open_study(request, folder, profile, spec, task, machine, _earlier_study(folder))
                for warning in opened.ledger.record.manifest.warnings:
                    console.print(f"Warning: {warning}")
                return plan, Conductor(opened, machine, console).run(request.retry_failed)
            except Exception as error:
                # Each library has its own error for a full disk, and few name the cause.
                if shutil.disk_usage(folder).free < _FULL_BYTES:
                    raise RaydebiasError(f"The disk is full, under {folder}. {_SAFE}") from error
                if isinstance(error, StorageError):
                    raise RaydebiasError(f"{error} {_SAFE}") from error
                raise


def _earlier_study(folder: Path) -> "Record | None":
    """A folder with no runs takes any study."""
    from raydebias.record.folder import Record

    if Paths(folder).manifest.exists():
        record = Record.open(folder, mending=True)
        return record if record.runs else None
    if folder.exists():
        require(folder.is_dir(), f"--out {folder} is a file.")
        others = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
        require(not others, f"{folder} holds other files and no study. Choose an empty or new --out.")
    return None


def _spec_for(request: Request, profile: str, earlier: "Record | None", console: Console) -> StudySpec:
    from raydebias.plan.growth import grown_spec

    was = earlier.manifest.profile if earlier else profile
    require(profile == was, f"That folder holds a study with the {was} profile. Choose another --out for {profile}.")
    spec = request.spec(profile, earlier)
    name = spec.model.name
    require(
        spec.model.vectors or re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or Path(name, "config.json").is_file(),
        f"model.name {name!r} is not a hub id, and there is no such folder with a config.json. "
        "In a study file, a path starts from that file's folder.",
    )
    if not earlier:
        return spec
    if request.outdates(earlier):
        console.print(f"Using the spec stored in {earlier.folder}, since the shipped {request.study} may have changed.")
    if (grown := grown_spec(earlier, spec)) != spec:
        console.print("A study only grows: what has results stays in it, and an added method gets its share of trials.")
    return grown
