"""The same 12 trials through raydebias and through the stock recipe, from process start to exit.

python benchmarks/study_speed.py --data-dir DIR [--rows N] [--rounds N] [--json]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from raydebias.record.folder import Record

MODEL = "google/bert_uncased_L-2_H-128_A-2"
GAMMAS = [0.25 * step for step in range(12)]  # gamma 0 is the baseline
STUDY = [sys.executable, "-m", "raydebias.study"]


class OurTiming(NamedTuple):
    seconds: float
    accuracies: list[float]
    start_up_seconds: float
    overhead: float  # after the start-up, the share of the trial slots' time that is outside any run


class StockTiming(NamedTuple):
    seconds: float
    accuracies: list[float]


def timed(command, expected_status=0):
    """The seconds that the command takes, and what it prints."""
    began = time.perf_counter()
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode != expected_status:
        sys.exit((process.stdout + process.stderr)[-3000:])
    return time.perf_counter() - began, process.stdout


def time_ours(options):
    overrides = {
        "data.train_rows": options.rows,
        "grid": [{"method": "dfl", "bias_model": "overlap", "gamma": GAMMAS[1:]}],
        "search": {"methods": [], "trials": 0},
        "data.also": [],
    }
    arguments = [word for key, value in overrides.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    with tempfile.TemporaryDirectory() as out:
        arguments += ["--out", out, "--data-dir", options.data_dir, "--profile", "cpu", "--seeds", 0]
        seconds, _ = timed([*STUDY, "hans_tiny", *arguments])
        ended = time.time()
        runs = Record.open(Path(out)).where()
    first_finish = min(run.finished for run in runs)
    slots = sum(run.started < first_finish for run in runs)
    working_seconds = ended - min(run.finished - run.seconds for run in runs)
    overhead = 1 - sum(run.seconds for run in runs) / (slots * working_seconds)
    accuracies = [run.accuracy("snli/validation") for run in runs]
    return OurTiming(seconds, accuracies, seconds - working_seconds, overhead)


def time_stock(options):
    script = Path(__file__).with_name("stock_study.py")
    seconds, output = timed([sys.executable, script, options.data_dir, MODEL, options.rows, json.dumps(GAMMAS)])
    return StockTiming(seconds, json.loads(output.splitlines()[-1]))


def spread(values):
    return {"median": statistics.median(values), "low": min(values), "high": max(values)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not options.data_dir:
        parser.error("pass --data-dir, or set RAYDEBIAS_DATA")
    rounds = [(time_ours(options), time_stock(options)) for _ in range(options.rounds)]
    first_ours, first_stock = rounds[0]
    figures = {
        "ours_seconds": spread([ours.seconds for ours, _ in rounds]),
        "stock_seconds": spread([stock.seconds for _, stock in rounds]),
        "ratio": spread([stock.seconds / ours.seconds for ours, stock in rounds]),
        "start_up_seconds": spread([ours.start_up_seconds for ours, _ in rounds]),
        "overhead": spread([ours.overhead for ours, _ in rounds]),
        "ours_accuracy": spread(first_ours.accuracies),
        "stock_accuracy": spread(first_stock.accuracies),
        "help_seconds": spread([timed([*STUDY, "--help"])[0] for _ in range(5)]),
        "spec_error_seconds": spread([timed([*STUDY, "hans_tiny", "--set", "train.epoch=1"], 2)[0] for _ in range(5)]),
    }
    if options.json:
        print(json.dumps(figures, indent=1))
        return
    for name, figure in figures.items():
        print(f"{name:20} {figure['median']:8.3f} ({figure['low']:.3f} to {figure['high']:.3f})")


if __name__ == "__main__":
    main()
