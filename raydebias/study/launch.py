"""The commands that run, estimate or check a study. `launch` is the main path, and reads from top to bottom.

Imports are inside the functions, so that a mistake in a study file shows before torch has been loaded.
"""

import contextlib
import math
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from raydebias.errors import RaydebiasError, require
from raydebias.io.storage import StorageError
from raydebias.study.budget import Budget
from raydebias.study.request import Request
from raydebias.study.resolution import backup_to_resume, earlier_study, resolve

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings
    from raydebias.plan.estimate.cost import CostEstimate
    from raydebias.plan.estimate.study_plan import StudyPlan
    from raydebias.record.folder import Record
    from raydebias.study.doctor import Check

_FULL_DISK_BYTES = 2**20
_RUNS_ARE_SAFE = "Finished runs are safe, and the same command resumes."


def terminal() -> Console:
    """A console for progress messages, which prints names from users' files as they are."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def launch(request: Request, console: Console) -> "Findings":
    """Runs, resumes or extends a study, and returns what it found."""
    budget = Budget(request.hours)
    request.check()

    backup = backup_to_resume(request, console)
    if backup:
        console.print(f"Going on from the copy in {backup.store}. To start afresh, choose another --out.")
        backup.fetch(request.folder)

    # Work out the spec, from the study file, the machine and what the folder already holds.
    with budget.enforced(), resolve(request, console) as resolved:
        machine = resolved.machine
        machine.fit(resolved.spec.resources)

        # Read and check the rows.
        from raydebias.study.study_data import gather_data

        data = gather_data(resolved.spec, request.data_dir, resolved.earlier)

        # Fit the trials to the machine, and say what the study will take. Nothing has been written so far.
        from raydebias.models.memory_needs import host_bytes, require_room
        from raydebias.study.doctor import require_disk, require_same_versions
        from raydebias.study.estimation import estimator_for

        require_room(resolved.spec.model, host_bytes(), training=False)  # No amount of free disk would mend this.
        estimator = estimator_for(request, resolved, data, allocates=True, may_share_card=resolved.may_share_card)
        console.print("\n".join(estimator.announcement(data.task)))
        require_disk(request.folder, estimator.plan, estimator.model, resolved.earlier)

        with _locked(request.folder, resolved.earlier) as earlier:
            from raydebias.study.open_folder import open_folder
            from raydebias.study.prepared_study import prepare_study
            from raydebias.study.stages import Stages

            # Load the model, check it and the rows against the folder's runs, and write study.json.
            study = prepare_study(estimator.spec, data, machine, earlier)
            ledger = open_folder(request, resolved.profile, study, earlier)
            for warning in ledger.record.manifest.warnings:
                console.print(f"Warning: {warning}")
            require_same_versions(machine, machine.nodes(study.spec.resources))
            if ledger.backup:
                console.print(f"  Copy:    {ledger.backup.store}")

            # Search, confirm, and write the report.
            return Stages(study, ledger, machine, console, budget).run(request.retry_failed)


@contextlib.contextmanager
def _locked(folder: Path, planned_from: "Record | None") -> Iterator["Record | None"]:
    """Holds the folder's lock, and yields its record as it is now. A fault of the disk or the storage is explained."""
    from raydebias.record.lock import if_idle

    with if_idle(folder) as is_idle:
        require(is_idle, f"Another study is running in {folder}. Wait for it, or choose another --out.")
        record = earlier_study(folder)
        is_unchanged = (record and record.manifest) == (planned_from and planned_from.manifest)
        require(is_unchanged, f"Another command has just changed the study in {folder}. Run this one again.")
        try:
            yield record
        except Exception as error:
            # Each library has its own error for a full disk, and few name the cause.
            if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
                raise RaydebiasError(f"The disk is full, under {folder}. {_RUNS_ARE_SAFE}") from error
            if isinstance(error, StorageError):
                raise RaydebiasError(f"{error} {_RUNS_ARE_SAFE}") from error
            raise


def launch_each_model(request: Request, console: Console) -> "Findings":
    """Runs a study for each model that the grid names, in turn. Those still to run share the hours that are left."""
    began = time.monotonic()
    requests_by_model = request.members
    for model_request in requests_by_model.values():
        model_request.check()

    from raydebias.analysis.findings import findings_of
    from raydebias.record import model_studies
    from raydebias.record.lock import writing_to
    from raydebias.study.report_writing import write_report

    model_studies.add(request.folder, list(requests_by_model))
    for finished, model_request in enumerate(requests_by_model.values()):
        hours_spent = (time.monotonic() - began) / 3600
        hours = request.hours and (request.hours - hours_spent) / (len(requests_by_model) - finished)
        launch(replace(model_request, hours=hours), console)
    with writing_to(request.folder):
        findings = findings_of(request.folder)
        write_report(findings)
    return findings


def dry_run(request: Request, console: Console, price: float | None) -> tuple["StudyPlan", "CostEstimate", list[str]]:
    """Returns a study's plan, its estimate, and notes on what the estimate assumes. It writes nothing."""
    request.check()
    require(price is None or 0 <= price < math.inf, f"--price must be 0 or more, not {price}.")
    with resolve(request, console) as resolved:
        resources = resolved.spec.resources
        machine = resolved.machine
        notes = []
        can_run_here = not resources.gpus or machine.cards() > 0
        if can_run_here:
            machine.fit(resources)
        else:
            notes.append(f"There is no GPU here, so the plan is for {resources.workers or 1}.")
        if backup_to_resume(request, console):
            notes.append("The storage has a copy of this study, so the command would go on from there.")

        from raydebias.study.estimation import data_if_at_hand, estimator_for

        data, data_notes = data_if_at_hand(resolved.spec, request.data_dir, resolved.earlier)
        # Asking a card for its memory would make an autoscaler start a node.
        may_share_card = resolved.may_share_card and machine.has_room_now(resources)
        estimator = estimator_for(request, resolved, data, allocates=can_run_here, may_share_card=may_share_card)
        if data is None:
            return estimator.plan, estimator.assumed(price), notes + data_notes
        estimate, timing_notes = estimator.timed(data.task, price)
        return estimator.plan, estimate, notes + timing_notes


def diagnose(request: Request, console: Console) -> Iterator["Check"]:
    """Checks that this machine or cluster can run the study, and yields each result as it comes."""
    request.check()
    with resolve(request, console) as resolved:
        from raydebias.study.doctor import Doctor

        yield from Doctor(request, resolved).checks()
