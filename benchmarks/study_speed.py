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

from raydebias.record.folder import Record

MODEL = "google/bert_uncased_L-2_H-128_A-2"
GAMMAS = [0.25 * step for step in range(12)]  # gamma 0 is the baseline
STUDY = [sys.executable, "-m", "raydebias.study"]


def timed(words, code=0):
    began = time.perf_counter()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode != code:
        sys.exit((done.stdout + done.stderr)[-3000:])
    return time.perf_counter() - began, done.stdout


def after_start_up(runs, ended):
    """The seconds from the first training to the exit, and the trial slots' share of them outside any run."""
    slots = sum(run.started < min(each.finished for each in runs) for run in runs)
    seconds = ended - min(run.finished - run.seconds for run in runs)
    return seconds, 1 - sum(run.seconds for run in runs) / (slots * seconds)


def ours(options):
    changes = {
        "data.train_rows": options.rows,
        "grid": [{"method": "dfl", "bias_model": "overlap", "gamma": GAMMAS[1:]}],
    }
    changes |= {"search": {"methods": [], "trials": 0}, "data.also": []}
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    with tempfile.TemporaryDirectory() as out:
        words += ["--out", out, "--data-dir", options.data_dir, "--profile", "cpu", "--seeds", 0]
        seconds, _ = timed([*STUDY, "hans_tiny", *words])
        ended = time.time()
        runs = Record.open(Path(out)).where()
    working, overhead = after_start_up(runs, ended)
    return seconds, [run.accuracy("snli/validation") for run in runs], overhead, seconds - working


def stock(options):
    script = Path(__file__).with_name("stock_study.py")
    seconds, printed = timed([sys.executable, script, options.data_dir, MODEL, options.rows, json.dumps(GAMMAS)])
    return seconds, json.loads(printed.splitlines()[-1])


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
    own, theirs = zip(*((ours(options), stock(options)) for _ in range(options.rounds)), strict=True)
    found = {
        "ours_seconds": spread([each[0] for each in own]),
        "stock_seconds": spread([each[0] for each in theirs]),
        "ratio": spread([b[0] / a[0] for a, b in zip(own, theirs, strict=True)]),
        "start_up_seconds": spread([each[3] for each in own]),
        "overhead": spread([each[2] for each in own]),
        "ours_accuracy": spread(own[0][1]),
        "stock_accuracy": spread(theirs[0][1]),
        "help_seconds": spread([timed([*STUDY, "--help"])[0] for _ in range(5)]),
        "spec_error_seconds": spread([timed([*STUDY, "hans_tiny", "--set", "train.epoch=1"], 2)[0] for _ in range(5)]),
    }
    lines = (
        f"{name:20} {each['median']:8.3f} ({each['low']:.3f} to {each['high']:.3f})" for name, each in found.items()
    )
    print(json.dumps(found, indent=1) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
