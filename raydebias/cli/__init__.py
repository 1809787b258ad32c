"""The command line. Each module parses a command's options, calls the package that does the work, and prints.

A command imports what it needs only when it runs, which keeps `--help` quick.
"""

import gc
import io
import signal
import sys

import typer

from raydebias.cli import (
    audit,
    compare,
    data,
    evaluate,
    export,
    figure,
    frontier,
    importing,
    init,
    predict,
    report,
    score,
    study,
    table,
    train,
)
from raydebias.errors import RaydebiasError, cause_of, is_out_of_memory
from raydebias.io.storage import redact


def _group(description: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        no_args_is_help=True,
    )


def collect_garbage_less_often() -> None:
    """Importing the libraries makes a million lasting objects. Scanning them takes a fifth of its time."""
    gc.set_threshold(200_000, 20, 20)


def _run(app: typer.Typer, name: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as clean as Ctrl-C
    collect_garbage_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name=name)
    except (RaydebiasError, OSError) as error:
        message = str(error) if isinstance(error, RaydebiasError) else cause_of(error)
        print(f"Error: {redact(message)}", file=sys.stderr)
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        advice = "Stop other programs that use this machine or its GPU, or use a smaller model or shorter texts."
        print(f"Error: Out of memory. {advice} {cause_of(error):.200}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    app = _group("Which debiasing method buys how much robustness for how much accuracy, and is the gain real?")
    for command in (
        study.study, study.doctor, init.init, report.ui, report.report, export.export, export.prune,
        train.train, predict.predict, evaluate.evaluate, frontier.frontier, audit.audit,
        compare.compare, table.table, figure.figure, report.name,
    ):  # fmt: skip
        app.command()(command)
    app.command("import")(importing.import_)
    score_commands = _group("Score predictions.")
    score_commands.command()(score.hans)
    app.add_typer(score_commands, name="score")
    data_commands = _group("Inspect data.")
    data_commands.command()(data.check)
    app.add_typer(data_commands, name="data")
    _run(app, "raydebias")


def study_main() -> None:
    """Runs `python -m raydebias.study`."""
    app = _group()
    app.command()(study.study)
    _run(app, "python -m raydebias.study")
