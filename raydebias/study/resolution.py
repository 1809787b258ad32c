"""Works out which study a command means, from its study file, the machine and what its folder already holds."""

import contextlib
import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from raydebias.errors import RaydebiasError, require
from raydebias.execution.ray_cluster import Cluster
from raydebias.execution.this_machine import Machine
from raydebias.io.ownership import others_in
from raydebias.io.storage import Store
from raydebias.record.paths import Paths
from raydebias.spec.fields import StudySpec
from raydebias.study.request import Request

if TYPE_CHECKING:
    from raydebias.record.backup import Backup
    from raydebias.record.folder import Record

_HUB_ID = r"(\w[\w.-]*/)?\w[\w.-]*"


@dataclass(frozen=True)
class Resolution:
    earlier: "Record | None"  # The folder's record, if it has any runs.
    machine: Machine
    profile: str
    spec: StudySpec
    may_share_card: bool  # Trials may share a card if the user has not said how much of one a worker takes.


@contextlib.contextmanager
def resolve(request: Request, console: Console) -> Iterator[Resolution]:
    """Connects to the machine or cluster for as long as the block lasts, and yields the study to run there."""
    earlier = earlier_study(request.folder)
    machine = Machine() if request.serial else Cluster(request.address, console.print)
    with machine.session():
        profile = request.profile or (earlier.manifest.profile if earlier else machine.default_profile())
        spec = _spec_for(request, profile, earlier, console)
        may_share_card = request.leaves_cards_open(profile)
        if may_share_card and machine.cards() >= (spec.resources.workers or 1):
            spec = replace(spec, resources=replace(spec.resources, gpus=1))
        yield Resolution(earlier, machine, profile, spec, may_share_card)


def earlier_study(folder: Path) -> "Record | None":
    """The folder's record, or None if it has no runs and so can take any study."""
    from raydebias.record.folder import Record

    if Paths(folder).manifest.exists():
        record = Record.open(folder, mending=True)
        return record if record.runs else None
    require(not others_in(folder), f"{folder} holds other files and no study. Choose an empty or new --out.")
    return None


def backup_to_resume(request: Request, console: Console) -> "Backup | None":
    """The storage's copy of a folder that is gone, if this command could have resumed that folder."""
    from raydebias.record.backup import Backup
    from raydebias.record.folder import Record

    folder = request.folder
    if not request.storage or others_in(folder):
        return None
    backup = Backup.last_made_of(folder, Store.at(request.storage))
    if not backup:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        backup.fetch(Path(scratch), only=Paths(folder).manifest)
        try:
            record = Record.open(Path(scratch))
            _spec_for(request, request.profile or record.manifest.profile, record, Console(quiet=True))
        except RaydebiasError:
            console.print(f"A different study once ran in {folder}. Its copy stays in {backup.store}.")
            return None
    return backup


def _spec_for(request: Request, profile: str, earlier: "Record | None", console: Console) -> StudySpec:
    """The spec that the command asks for, with whatever the folder's earlier runs need it to keep."""
    from raydebias.plan.growth import grown_spec

    recorded_profile = earlier.manifest.profile if earlier else profile
    require(
        profile == recorded_profile,
        f"That folder holds a study with the {recorded_profile} profile. Choose another --out for {profile}.",
    )
    spec = request.spec(profile, earlier)
    model_name = spec.model.name
    require(
        spec.model.vectors or re.fullmatch(_HUB_ID, model_name) or Path(model_name, "config.json").is_file(),
        f"model.name {model_name!r} is not a hub id, and there is no such folder with a config.json. "
        "In a study file, a path starts from that file's folder.",
    )
    if not earlier:
        return spec
    if request.outdates(earlier):
        command = shlex.join(["python", "-m", "raydebias.study", request.study, "--out", str(earlier.folder)])
        console.print(
            f"An earlier version of {request.study} wrote {earlier.folder}, so it goes on from the spec that it "
            f"recorded. The command for that is: {command}\nTo run today's {request.study}, choose another --out."
        )
    grown = grown_spec(earlier, spec)
    if grown != spec:
        console.print("A study only grows: what has results stays in it, and an added method gets its share of trials.")
    return grown
