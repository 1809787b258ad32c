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
from raydebias.execution.ray_cluster import Cluster
from raydebias.execution.this_machine import Machine
from raydebias.io.ownership import others_in
from raydebias.io.storage import StorageError, Store
from raydebias.record.paths import Paths
from raydebias.spec.fields import StudySpec
from raydebias.spec.file import PROFILES
from raydebias.spec.space import Space
from raydebias.study.budget import Budget
from raydebias.study.request import Request

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings
    from raydebias.plan.estimate.cost import CostEstimate
    from raydebias.plan.estimate.study_plan import StudyPlan
    from raydebias.record.backup import Backup
    from raydebias.record.folder import Record
    from raydebias.study.doctor import Check
    from raydebias.study.estimation import Pricing
    from raydebias.study.study_data import StudyData

_FULL_BYTES, _LONG_HOURS, _MOST_HOURS = 2**20, 1, 10**5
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
    may_share: bool  # a card, since the user has not said how much of one a worker takes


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
        spec, may_share = _spec_for(request, profile, earlier, console), request.leaves_cards_open(profile)
        if may_share and machine.cards() >= (spec.resources.workers or 1):
            spec = replace(spec, resources=replace(spec.resources, gpus=1))
        yield _Setup(earlier, machine, profile, spec, may_share)


def _planned(request: Request, setup: _Setup, data: "StudyData | None", places: bool, may_share: bool) -> "Pricing":
    from raydebias.models.memory_needs import model_size
    from raydebias.plan.estimate.study_plan import plan_study
    from raydebias.plan.sizes import StudySizes
    from raydebias.study.allocation import place
    from raydebias.study.estimation import Pricing

    spec, machine, earlier = setup.spec, setup.machine, setup.earlier
    model = model_size(spec.model, Space(spec).most_trained_layers())
    sizes = StudySizes.of(data.task, data.added) if data else StudySizes.assumed(spec)
    spec = place(spec, sizes, model, machine, may_share) if places else spec
    kept_bytes = model.trained_bytes if model and spec.fresh_seeds else None
    slots = machine.slots(spec.resources)
    plan = plan_study(spec, setup.profile, request.folder, earlier, slots, kept_bytes, request.retry_failed)
    return Pricing(spec, plan, earlier, sizes, model, machine, Store.at(request.storage or str(request.folder)).folder)


def dry_run(request: Request, console: Console, price: float | None) -> tuple["StudyPlan", "CostEstimate", list[str]]:
    """Writes nothing. It also gives notes on what was assumed."""
    _check(request)
    require(price is None or 0 <= price < math.inf, f"--price must be 0 or more, not {price}.")
    with _set_up(request, console) as setup:
        resources, machine, notes = setup.spec.resources, setup.machine, []
        can_run = not resources.gpus or machine.cards() > 0
        if can_run:
            machine.fit(resources)
        else:
            notes.append(f"There is no GPU here, so the plan is for {resources.workers or 1}.")
        if _copy_to_resume(request, console):
            notes.append("The storage has a copy of this study, so the command would go on from there.")
        from raydebias.study.estimation import data_if_at_hand

        data, unread = data_if_at_hand(setup.spec, request.data_dir, setup.earlier)
        # Asking a card for its memory would make an autoscaler start a node.
        pricing = _planned(request, setup, data, can_run, setup.may_share and machine.has_room_now(resources))
        estimate, untimed = pricing.timed(data.task, price) if data else (pricing.assumed(price), [])
        return pricing.plan, estimate, notes + unread + untimed


def _announce(pricing: "Pricing", data: "StudyData", console: Console) -> None:
    """A long study says what it will take before it trains, while it is still cheap to stop."""
    console.print("\n".join(pricing.plan.in_words()))
    if (widest := pricing.machine.demand.widest) > 1:
        console.print(f"           A trial takes up to {widest} workers where cards would otherwise be idle")
    estimate = pricing.assumed()
    if (estimate.hours or 0) > _LONG_HOURS:
        if not pricing.spec.train.top_layers:  # a timed trial trains the whole model, which might not fit
            estimate, _ = pricing.timed(data.task)
        console.print("\n".join(estimate.in_words("Disk", "Time")))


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
    from raydebias.study.study_data import gather_data

    if copy := _copy_to_resume(request, console):
        console.print(f"Going on from the copy in {copy.store}. To start afresh, choose another --out.")
        copy.fetch(folder)
    with budget.enforced(), _set_up(request, console) as setup:
        earlier, machine, profile = setup.earlier, setup.machine, setup.profile
        machine.fit(setup.spec.resources)
        data = gather_data(setup.spec, request.data_dir, earlier)

        from raydebias.models.memory_needs import host_bytes, require_room
        from raydebias.study.doctor import Doctor, require_disk
        from raydebias.study.estimation import require_few_steps

        require_few_steps(setup.spec, data)
        require_room(setup.spec.model, host_bytes(), training=False)  # first, since no free disk would mend this
        pricing = _planned(request, setup, data, places=True, may_share=setup.may_share)
        spec = pricing.spec
        _announce(pricing, data, console)
        require_disk(folder, pricing.plan, pricing.model, earlier)
        with if_idle(folder) as idle:
            require(idle, f"Another study is running in {folder}. Wait for it, or choose another --out.")
            now = _earlier_study(folder)
            unchanged = (now and now.manifest) == (earlier and earlier.manifest)
            require(unchanged, f"Another command has just changed the study in {folder}. Run this one again.")
            from raydebias.study.open_folder import open_study
            from raydebias.study.stages import Conductor

            try:
                opened = open_study(request, folder, profile, spec, data, machine, now)
                for warning in opened.ledger.record.manifest.warnings:
                    console.print(f"Warning: {warning}")
                Doctor(request, profile, spec, earlier, machine).require_same_versions()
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
    from raydebias.study.report_writing import write_report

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
