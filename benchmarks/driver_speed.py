"""What the driver costs: for each run of a long study, to resume it when finished, and to start.

    python benchmarks/driver_speed.py [--trials 1000] [--workers 16] [--seconds 2.5]
    python benchmarks/driver_speed.py --start-up [CHECKOUT ...]

The study runs on a private Ray with logical CPUs, and its trials sleep and then report random logits. 16 workers whose
trials take 2.5 s ask as much of the driver as 64 whose trials take 10 s, and need a quarter of the memory.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import psutil

ROOT = Path(__file__).resolve().parents[1]
STUDY = (sys.executable, "-m", "raydebias.study", "demo", "--profile", "cpu", "--seeds", "0")
WINDOW = 100  # runs


def sleeping(seconds):
    """A stand-in for a trial, which sleeps and then reports random logits."""

    def trial(config, reference, scratch, versions, uses_train):
        import numpy as np
        import ray

        from raydebias.execution.trial import OUTCOME, work_of
        from raydebias.io import checksummed
        from raydebias.record.paths import LOGITS
        from raydebias.record.values import Outcome

        load = ray.get(reference[0])
        job = config["job"]
        time.sleep(seconds)
        random = np.random.RandomState(zlib.crc32(job.id.encode()))
        work = work_of(load.store, job)
        logits = {name: random.randn(len(load.sets.rows[name]), 3).astype(np.float32) for name in job.sets}
        curve = [{"step": step, "loss": 1 / step} for step in range(10, 100, 10)]
        work.write(LOGITS, checksummed.from_arrays(logits))
        work.write(OUTCOME, checksummed.from_values(asdict(Outcome(seconds=seconds, curve=curve))))
        return {"complete": True, "fault": None}

    return trial


def long_study(options, folder):
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # before Ray is imported, so that it keeps to loopback
    import raydebias
    from raydebias.cli import collect_garbage_less_often
    from raydebias.execution.this_machine import Machine, NodeGroup
    from raydebias.study.monitor import Monitor

    collect_garbage_less_often()  # as the command does
    marks = []  # the clock and the processor's time as each run ends
    announce = Monitor.announce

    def noting(monitor, run):
        announce(monitor, run)
        marks.append((time.monotonic(), time.process_time()))

    with (
        mock.patch.object(Machine, "here", NodeGroup(options.workers, 0)),
        mock.patch("raydebias.execution.ray_tune._trial", sleeping(options.seconds)),
        mock.patch.object(Monitor, "announce", noting),
        (folder.parent / "log").open("w") as log,
        contextlib.redirect_stderr(log),
    ):
        raydebias.run_study("demo", out=folder, profile="cpu", trials=options.trials, seeds=0)
    wanted = options.workers / options.seconds
    for end in sorted({min(2 * WINDOW, len(marks) - 1), len(marks) // 2, len(marks) - options.workers}):
        start = max(0, end - WINDOW)
        wall, busy = ((after - before) / (end - start) for before, after in zip(marks[start], marks[end], strict=True))
        print(f"At {end:,} runs: {busy:.3f} processor seconds a run; {1 / wall:.1f} runs a second, of {wanted:.1f}")
    began = time.monotonic()
    subprocess.run([*STUDY, "--trials", str(options.trials), "--out", folder], capture_output=True, check=True)
    print(f"The same command on the finished study: {time.monotonic() - began:.1f} s", flush=True)


def start_up(checkout):
    """The seconds until a study first reports a training step: of all its processes together, and by the clock."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "study")
        seconds_by_process = {}
        began = time.monotonic()
        command = [*STUDY, "--trials", "1", "--out", folder]
        quiet = subprocess.DEVNULL
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        with subprocess.Popen(command, cwd=scratch, env=environment, stdout=quiet, stderr=quiet) as study:
            while not list(folder.glob("trials/*/work/progress.json")):
                if study.poll() is not None:
                    sys.exit(f"The study of {checkout} ended before it trained.")
                driver = psutil.Process(study.pid)
                for process in (driver, *driver.children(recursive=True)):
                    with contextlib.suppress(psutil.Error):
                        seconds_by_process[process.pid] = sum(process.cpu_times()[:2])
                time.sleep(0.1)
            waited = time.monotonic() - began
            study.terminate()
    return sum(seconds_by_process.values()), waited


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=2.5, help="that a trial sleeps")
    parser.add_argument("--start-up", nargs="*", type=Path, help="measure this instead, beside those other checkouts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="a folder in which to keep the study")
    options = parser.parse_args()
    if options.start_up is None:
        with tempfile.TemporaryDirectory() as scratch:
            long_study(options, options.out or Path(scratch, "study"))
        return
    checkouts = [ROOT, *options.start_up]
    rounds = [[start_up(checkout.resolve()) for checkout in checkouts] for _ in range(options.rounds)]
    for checkout, timings in zip(checkouts, zip(*rounds, strict=True), strict=True):
        busy, waited = map(statistics.median, zip(*timings, strict=True))
        print(f"{checkout}: {busy:.1f} processor seconds, and {waited:.1f} s by the clock")


if __name__ == "__main__":
    main()
