"""The `study` command, which runs a study, and `doctor`, which checks that one can run."""

import contextlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from raydebias.cli.shared.findings import show_findings
from raydebias.cli.shared.options import AsJson, DataDir, Storage
from raydebias.cli.shared.output import plain, print_json
from raydebias.errors import require

if TYPE_CHECKING:
    from raydebias.study.request import Request

_MOST_CONFIGS_LISTED = 40

Study = Annotated[str, Argument(help="A shipped study's name, such as hans_sweep or demo, or a YAML file.")]
Out = Annotated[Path | None, Option(help="Default: runs/NAME. The same command again resumes.")]
Profile = Annotated[
    str | None, Option(help="cpu or gpu. Default: gpu with several cards. The cpu profile uses a card too.")
]
WorkerCount = Annotated[int | None, Option(help="Data-parallel workers a trial.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any field of the study file.")]
Address = Annotated[str | None, Option(help="A running Ray cluster.")]
Model = Annotated[str | None, Option(help="Only this one of the models that the grid names.")]
KeepWeights = Annotated[
    str | None, Option(help="Of all (default), the first or none of each confirmed configuration's seeds.")
]


def study(
    study: Study,
    out: Out = None,
    data_dir: DataDir = None,
    profile: Profile = None,
    trials: Annotated[int | None, Option(help="Searched trials. A larger number extends a finished study.")] = None,
    seeds: Annotated[int | None, Option(help="Fresh seeds for each confirmed configuration; 0 skips that.")] = None,
    workers: WorkerCount = None,
    changes: Changes = None,
    address: Address = None,
    storage: Storage = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run the failed trials again.")] = False,
    keep_weights: KeepWeights = None,
    whole_tests: Annotated[
        bool, Option("--whole-tests", help="Score sampled test sets whole; a finished study uses its kept weights.")
    ] = False,
    serial: Annotated[bool, Option("--serial", help="Run trials one by one in this process, without Ray.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study, and estimate what it would take.")] = False,
    price: Annotated[float | None, Option(help="Of an hour of the whole machine or cluster, for --dry-run.")] = None,
    hours: Annotated[float | None, Option(help="A time budget. The search ends early enough to confirm.")] = None,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """Search debiasing methods, confirm the best over fresh seeds, and write the report."""
    from raydebias.spec.file import parse_overrides
    from raydebias.study import launch
    from raydebias.study.request import Request

    request = Request(
        study=study, out=out, data_dir=data_dir, profile=profile, trials=trials, seeds=seeds, workers=workers,
        keep_weights=keep_weights, overrides=parse_overrides(changes or []), address=address, storage=storage,
        retry_failed=retry_failed, serial=serial, whole_tests=whole_tests, hours=hours, model=model,
    )  # fmt: skip
    require(dry_run or price is None, "--price is for the estimate of --dry-run. To limit a study, give --hours.")
    if dry_run:
        _show_plan(request, price, as_json)
        return
    try:
        with contextlib.redirect_stdout(sys.stderr):
            run_study = launch.launch_each_model if request.members else launch.launch
            findings = run_study(request, launch.terminal())
    except KeyboardInterrupt:
        print("\nStopped. Finished runs are kept. To resume, run the same command again.", file=sys.stderr)
        raise Exit(130) from None
    show_findings(findings, as_json)


def _show_plan(request: "Request", price: float | None, as_json: bool) -> None:
    from raydebias.study import launch

    summaries = {}
    for model, model_request in (request.members or {"": request}).items():
        with contextlib.redirect_stdout(sys.stderr):
            plan, estimate, notes = launch.dry_run(model_request, launch.terminal(), price)
        summaries[model] = {**asdict(plan), **asdict(estimate), "notes": notes}
        if not as_json:
            first_configs = f"  First:   {'; '.join(plan.first_configs[:_MOST_CONFIGS_LISTED])}"
            note_lines = [f"  Note:    {note}" for note in notes]
            print(*plan.in_words(), first_configs, *estimate.in_words(), *note_lines, sep="\n")
    if as_json and request.members:
        total_steps = sum(summary["total_steps"] for summary in summaries.values())
        print_json({"total_steps": total_steps, "models": summaries})
    elif as_json:
        print_json(summaries[""])


def doctor(
    study: Study,
    out: Out = None,
    data_dir: DataDir = None,
    profile: Profile = None,
    workers: WorkerCount = None,
    changes: Changes = None,
    address: Address = None,
    storage: Storage = None,
    keep_weights: KeepWeights = None,
    as_json: AsJson = False,
) -> None:
    """Check that this machine or cluster can run a study. The exit status is 1 if a check fails."""
    from raydebias.spec.file import parse_overrides
    from raydebias.study.launch import diagnose, terminal
    from raydebias.study.request import Request

    request = Request(
        study=study, out=out, data_dir=data_dir, profile=profile, workers=workers, keep_weights=keep_weights,
        overrides=parse_overrides(changes or []), address=address, storage=storage,
    )  # fmt: skip
    checks = []
    stream = sys.stderr if as_json else sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        for model_request in (request.members or {"": request}).values():
            for check in diagnose(model_request, terminal()):
                checks.append(check)
                status = "ok" if check.passed else "FAILED"
                print(plain(f"{status:7}{check.name}: {check.detail}"), file=stream, flush=True)
    passed = all(check.passed for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": list(map(asdict, checks))})
    raise Exit(0 if passed else 1)
