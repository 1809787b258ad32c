"""From a command to a checked plan. Nothing heavy is imported until the study file has been read."""

import contextlib
import math
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from raydebias.errors import RaydebiasError, require, unknown
from raydebias.execution.cluster import Cluster
from raydebias.execution.machine import Machine
from raydebias.ownership import others_in
from raydebias.record.paths import Paths
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import PROFILES
from raydebias.spec.space import Space
from raydebias.storage import StorageError, Store
from raydebias.study.budget import Budget
from raydebias.study.request import Request

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings
    from raydebias.plan.estimate import Estimate
    from raydebias.plan.outline import Outline
    from raydebias.record.backup import Backup
    from raydebias.record.folder import Record
    from raydebias.study.doctor import Check

_FULL_BYTES, _MOST_HOURS = 2**20, 10**5
_SAFE = "Finished runs are safe, and the same command resumes."


def terminal() -> Console:
    """For progress. Names from users' files are printed as they are."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass(frozen=True)
class _Setup:
    earlier: "Record | None"
    machine: Machine
    profile: str
    spec: StudySpec


def _check(request: Request) -> None:
    if request.profile not in (None, *PROFILES):
        raise unknown("profile", str(request.profile), PROFILES)
    require(not (request.serial and request.address), "--serial runs in this process, so it takes no --address.")
    require(
        request.hours is None or 0 < request.hours < _MOST_HOURS, f"--hours must be above 0 and under {_MOST_HOURS:,}."
    )
    if not Paths(request.folder).manifest.exists():  # a mistake shows before anything heavy is imported
        for profile in PROFILES:
            request.spec(profile, None)


@contextlib.contextmanager
def _set_up(request: Request, console: Console) -> Iterator[_Setup]:
    earlier = _earlier_study(request.folder)
    machine = Machine() if request.serial else Cluster(request.address, console.print)
    with machine.session():
        profile = request.profile or (earlier.manifest.profile if earlier else machine.default_profile())
        yield _Setup(earlier, machine, profile, _spec_for(request, profile, earlier, console))


def _outline(request: Request, setup: _Setup, spec: StudySpec) -> "Outline":
    from raydebias.models.size import model_size
    from raydebias.plan.outline import outline

    model, slots = (
        model_size(spec.model, Space(spec).most_trained_layers()) if spec.fresh_seeds else None,
        setup.machine.slots(spec.resources),
    )
    size = model.trained_bytes if model else None
    return outline(spec, setup.profile, request.folder, setup.earlier, slots, size, request.retry_failed)


def dry_run(request: Request, console: Console, price: float | None) -> tuple["Outline", "Estimate", list[str]]:
    """Writes nothing. It also gives notes on what was assumed."""
    _check(request)
    require(price is None or 0 <= price < math.inf, f"--price must be 0 or more, not {price}.")
    with _set_up(request, console) as setup:
        spec, machine, notes = setup.spec, setup.machine, []
        if spec.resources.gpus and not any(kind.gpus for kind in machine.possible()):
            notes.append(f"There is no GPU here, so the plan is for {spec.resources.workers or 1}.")
        else:
            spec = replace(spec, resources=machine.fit(spec.resources))
        if _copy_to_resume(request, console):
            notes.append("The storage has a copy of this study, so the command would go on from there.")
        from raydebias.study.pricing import price_study

        plan = _outline(request, setup, spec)
        storage = Store.at(request.storage or str(request.folder)).folder
        estimate, assumed = price_study(spec, plan, setup.earlier, machine, request.data_dir, price, storage)
        return plan, estimate, notes + assumed


def diagnose(request: Request, console: Console) -> Iterator["Check"]:
    _check(request)
    with _set_up(request, console) as setup:
        from raydebias.study.doctor import Doctor

        spec, earlier = setup.spec, setup.earlier
        spec = replace(spec, model=earlier.manifest.resumed(spec.model)) if earlier else spec
        yield from Doctor(request, setup.profile, spec, earlier, setup.machine).checks()


def launch(request: Request, console: Console) -> "Findings":
    """Runs, resumes or extends a study."""
    budget, folder = Budget(request.hours), request.folder
    _check(request)

    from raydebias.record.lock import if_idle
    from raydebias.study.gathering import gather_data

    if copy := _copy_to_resume(request, console):
        console.print(f"Going on from the copy in {copy.store}. To start afresh, choose another --out.")
        copy.fetch(folder)
    with budget.enforced(), _set_up(request, console) as setup:
        earlier, machine, profile = setup.earlier, setup.machine, setup.profile
        spec = replace(setup.spec, resources=machine.fit(setup.spec.resources))
        console.print("\n".join(_outline(request, setup, spec).in_words()))
        data = gather_data(spec, request.data_dir, earlier)
        with if_idle(folder) as idle:
            require(idle, f"Another study is running in {folder}. Wait for it, or choose another --out.")
            now = _earlier_study(folder)
            unchanged = (now and now.manifest) == (earlier and earlier.manifest)
            require(unchanged, f"Another command has just changed the study in {folder}. Run this one again.")
            from raydebias.study.conductor import Conductor
            from raydebias.study.doctor import Doctor
            from raydebias.study.opening import open_study

            try:
                opened = open_study(request, folder, profile, spec, data, machine, now)
                for warning in opened.ledger.record.manifest.warnings:
                    console.print(f"Warning: {warning}")
                Doctor(request, profile, spec, earlier, machine).warn(console)
                if backup := opened.ledger.backup:
                    console.print(f"  Copy:    {backup.store}")
                return Conductor(opened, machine, console, budget).run(request.retry_failed)
            except Exception as error:
                # Each library has its own error for a full disk, and few name the cause.
                if shutil.disk_usage(folder).free < _FULL_BYTES:
                    raise RaydebiasError(f"The disk is full, under {folder}. {_SAFE}") from error
                if isinstance(error, StorageError):
                    raise RaydebiasError(f"{error} {_SAFE}") from error
                raise


def launch_each_model(request: Request, console: Console) -> "Findings":
    """One after another, with the hours shared among those that are left."""
    own, began = request.members, time.monotonic()
    for member in own.values():
        _check(member)

    from raydebias.analysis.findings import findings_of
    from raydebias.record import members
    from raydebias.record.lock import writing_to
    from raydebias.report.build import write_report

    members.add(request.folder, list(own))
    for done, member in enumerate(own.values()):
        hours = request.hours and (request.hours - (time.monotonic() - began) / 3600) / (len(own) - done)
        launch(replace(member, hours=hours), console)
    with writing_to(request.folder):
        write_report(found := findings_of(request.folder))
    return found


def _copy_to_resume(request: Request, console: Console) -> "Backup | None":
    """The storage's copy of a folder that is gone, if this command could have resumed that folder."""
    from raydebias.record.backup import Backup
    from raydebias.record.folder import Record

    folder = request.folder
    if not request.storage or others_in(folder):
        return None
    if not (copy := Backup.last_made_of(folder, Store.at(request.storage))):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        copy.fetch(Path(scratch), only=Paths(folder).manifest)
        try:
            stored = Record.open(Path(scratch))
            _spec_for(request, request.profile or stored.manifest.profile, stored, Console(quiet=True))
        except RaydebiasError:
            console.print(f"A different study once ran in {folder}. Its copy stays in {copy.store}.")
            return None
    return copy


def _earlier_study(folder: Path) -> "Record | None":
    """A folder with no runs takes any study."""
    from raydebias.record.folder import Record

    if Paths(folder).manifest.exists():
        record = Record.open(folder, mending=True)
        return record if record.runs else None
    require(not others_in(folder), f"{folder} holds other files and no study. Choose an empty or new --out.")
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
        again = shlex.join(["python", "-m", "raydebias.study", request.study, "--out", str(earlier.folder)])
        console.print(
            f"An earlier version of {request.study} wrote {earlier.folder}, so it goes on from the spec that it "
            f"recorded. The command for that is: {again}\nTo run today's {request.study}, choose another --out."
        )
    if (grown := grown_spec(earlier, spec)) != spec:
        console.print("A study only grows: what has results stays in it, and an added method gets its share of trials.")
    return grown
