"""Commands that write, run or open a study."""

import contextlib
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from raydebias.cli.shared.findings import show_findings, show_plan
from raydebias.cli.shared.options import AsJson, DataDir, Folder, Storage
from raydebias.cli.shared.output import plain, print_json, say
from raydebias.errors import require

if TYPE_CHECKING:
    pass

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
        show_plan(request, price, as_json)
        return
    try:
        with contextlib.redirect_stdout(sys.stderr):
            run = launch.launch_each_model if request.members else launch.launch
            findings = run(request, launch.terminal())
    except KeyboardInterrupt:
        print("\nStopped. Finished runs are kept. To resume, run the same command again.", file=sys.stderr)
        raise Exit(130) from None
    show_findings(findings, as_json)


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
    checks, shown = [], sys.stderr if as_json else sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        each_model = (request.members or {"": request}).values()
        for check in (check for member in each_model for check in diagnose(member, terminal())):
            checks.append(check)
            print(plain(f"{'ok' if check.passed else 'FAILED':7}{check.name}: {check.detail}"), file=shown, flush=True)
    passed = all(check.passed for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": list(map(asdict, checks))})
    raise Exit(0 if passed else 1)


def report(folder: Folder, as_json: AsJson = False) -> None:
    """Rebuild a study's report, finished or not, and send MLflow whatever it lacks."""
    from raydebias.analysis.findings import findings_of
    from raydebias.record.folder import Record
    from raydebias.record.lock import if_idle, reporting, writing_to
    from raydebias.record.paths import Paths
    from raydebias.study.launch import terminal
    from raydebias.study.publish import publish
    from raydebias.study.report_writing import write_report
    from raydebias.tracking.mirror import Tracker

    findings = findings_of(folder)  # refuses any other folder before a lock is put in it
    if not os.access(folder, os.W_OK):
        print(f"{folder} is read-only, so its files are left as they are.", file=sys.stderr)
    elif Paths(folder).manifest.exists():
        with if_idle(folder) as idle, reporting(folder):  # a running study keeps MLflow current itself
            record = Record.open(folder)
            findings = publish(record, terminal(), Tracker(record) if idle else None)
    else:
        with writing_to(folder):
            write_report(findings := findings_of(folder))
    show_findings(findings, as_json)


def prune(
    folder: Folder,
    keep: Annotated[str, Option(help="first: each configuration's first seed, which export uses. Or none.")] = "first",
    as_json: AsJson = False,
) -> None:
    """Delete a study's kept weights. Its scores stay, and a new set then needs those runs trained again."""
    from raydebias.record.folder import Record
    from raydebias.record.ledger import delete_weights
    from raydebias.record.lock import if_idle

    require(keep in ("first", "none"), f"--keep takes first or none, not {keep!r}.")
    Record.open(folder)  # so that no other folder gets a lock
    with if_idle(folder) as idle:
        require(idle, f"A study is running in {folder}. Wait for it.")
        record = Record.open(folder)
        by_seed = (sorted(own, key=lambda run: run.seed) for own in record.by_config("confirm").values())
        runs = [run for own in by_seed for run in own[keep == "first" :] if record.weights(run)]
        runs += [run for run in record.where(stage="search") if record.weights(run)]
        freed, names = delete_weights(record, runs), [f"{run.config}, seed {run.seed}" for run in runs]
    if as_json:
        print_json({"bytes": freed, "runs": names})
    else:
        again = f" A new set would train these again: {'; '.join(names)}." if names else ""
        say(f"Freed {freed / 1e6:,.1f} MB.{again}")


def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow's UI on a study, and print the link to its runs. Ctrl-C stops it."""
    from raydebias.record.folder import Record
    from raydebias.study.launch import terminal
    from raydebias.study.publish import publish
    from raydebias.tracking.ui import serve

    record = Record.open(folder)
    serve(record, port, say, lambda tracker: publish(tracker.record, terminal(), tracker))


def export(
    folder: Folder,
    out: Annotated[Path, Option(help="A new folder for the model.")],
    config: Annotated[str | None, Option(help="A confirmed configuration's name. Default: the search's pick.")] = None,
    within: Annotated[
        float | None,
        Option(min=0, help="Take the best out of domain within this many points of the reference in domain."),
    ] = None,
    mlflow: Annotated[bool, Option("--mlflow", help="Also log it to MLflow as a model.")] = False,
    adapter: Annotated[
        bool, Option("--adapter", help="Write a LoRA run's adapter and head, and not merge them.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a confirmed configuration's model as a Hugging Face folder."""
    from raydebias.analysis.findings import find
    from raydebias.record.folder import Record
    from raydebias.record.lock import writing_to
    from raydebias.study import export as exporting
    from raydebias.tracking.mirror import Tracker

    record = Record.open(folder)
    run = exporting.choose(record, config, within)
    require(not (adapter and mlflow), "--mlflow logs a whole model, so it takes no --adapter.")
    departures = exporting.export(record, findings := find(record), run, out, adapter)
    lines, scores = exporting.own_scores(findings, run)
    if note := " ".join(filter(None, [exporting.standing(findings, run.config), *departures])) or None:
        print(plain(note), file=sys.stderr)
    uri = None
    if mlflow:
        with writing_to(folder):
            uri = Tracker(record).log_model(run, out)
    if as_json:
        about = {"config": run.config, "run_id": run.run_id, "seed": run.seed, "metrics": run.metrics}
        print_json({"out": str(out), **about, "test_scores": scores, "model_uri": uri, "note": note})
    else:
        say(
            f"Wrote “{findings.results.label(run.config)}”, seed {run.seed}, to {out}."
            + (f" In MLflow it is {uri}." if uri else "")
        )
        for line in lines:
            say(line)
