"""Time and memory at ten times the rows, and at ten times the trials, with a trivial model.

python benchmarks/scale.py --data-dir DIR
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow
import pyarrow.parquet

from raydebias.data.named_sets.generated import generate
from raydebias.data.named_sets.sources import load_named
from raydebias.record.folder import Record

TRIVIAL = {"model": {"name": "scratch", "width": 4, "layers": 1}, "train": {"batch_size": 256}}


def study(name, out, changes, *words):
    """Seconds, and each trial worker's private memory in MB once a second."""
    sets = [word for key, value in changes.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    command = [sys.executable, "-m", "raydebias.study", name, "--out", out, "--seeds", 0, *sets, *words]
    began, memory = time.perf_counter(), {}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    if "ImplicitFunc" in " ".join(child.cmdline()):
                        held = child.memory_info()
                        memory.setdefault(child.pid, []).append((held.rss - held.shared) >> 20)
            time.sleep(1)
    if process.returncode or Record.open(out).where(status="failed"):
        sys.exit(f"This failed: {command}")
    return time.perf_counter() - began, max(memory.values(), key=len)


def own_training_set(rows, path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return {"train": "own/train", "train_rows": None, "sets": {"own/train": {"path": str(path)}}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    data_dir = parser.parse_args().data_dir
    with tempfile.TemporaryDirectory() as name:
        scratch, pairs = Path(name), load_named("snli/train", data_dir).records()
        for rows in (120_000, 1_200_000):
            data = own_training_set([pairs[row % len(pairs)] for row in range(rows)], scratch / "rows.parquet")
            changes = {**TRIVIAL, "data": data, "search.bias_models": ["overlap"], "search.methods": ["poe"]}
            words = ["--trials", 1, *["--data-dir", data_dir] * bool(data_dir)]
            seconds, memory = study("hans_tiny", scratch / f"rows-{rows}", changes, *words)
            print(f"{rows:,} rows: {seconds:.0f} s; a worker peaks at {max(memory)} MB", flush=True)
        data = own_training_set(generate("train").records()[:512], scratch / "few.parquet")
        for trials in (50, 500):
            out = scratch / f"trials-{trials}"
            seconds, memory = study("demo", out, {**TRIVIAL, "data": data}, "--trials", trials)
            quarters = [memory[len(memory) * part // 4 - 1] for part in (1, 2, 3, 4)]
            size = (out / "report.html").stat().st_size / 2**20
            print(f"{trials} trials: {seconds:.0f} s; a worker holds {quarters} MB by quarter; report {size:.1f} MB")


if __name__ == "__main__":
    main()
