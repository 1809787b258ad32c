"""Times each command as a user calls it, on some rows of real data and on ten times as many.

    python benchmarks/scale.py --data-dir DIR [--rows 4000]

The model is trivial, so that the times are those of raydebias and not of a network. They include Python's start.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from raydebias.data.named_sets.sources import load_named
from raydebias.io.files import to_csv

SET = "fever/train"
TRIVIAL_MODEL = "--set model.width=8 --set model.layers=1 --set train.batch_size=256 --set train.epochs=1"
SMALL_STUDY = f"{TRIVIAL_MODEL} --set model.name=scratch --trials 2 --seeds 2"

# Later commands read what earlier ones wrote.
COMMANDS = {
    "data check": "data check rows.csv",
    "audit": "audit rows.csv",
    "train": f"train rows.csv --model scratch {TRIVIAL_MODEL} --out model",
    "predict": "predict model rows.csv --out predictions.csv",
    "evaluate": "evaluate model rows.csv",
    "evaluate --shortcut": "evaluate model rows.csv --shortcut only",
    "init --shortcut": "init --train rows.csv --shortcut only",
    "study": f"study study.yaml {SMALL_STUDY}",
    "report": "report runs/study",
    "table": "table runs/study",
    "export": "export runs/study --config baseline --out exported",
}


def write_rows(pairs, count, path):
    rows = list(zip(pairs.premise, pairs.hypothesis, pairs.label, strict=True))[:count]
    path.write_text(to_csv([("premise", "hypothesis", "label"), *rows]))


def seconds_of(command, folder):
    began = time.perf_counter()
    words = [sys.executable, "-m", "raydebias", *shlex.split(command)]
    process = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"raydebias {command} failed:\n{process.stderr}")
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--rows", type=int, default=4000, help="of the smaller file")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the files")
    options = parser.parse_args()
    pairs = load_named(SET, options.data_dir)
    sizes = (options.rows, 10 * options.rows)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(options.out or Path(scratch)) / str(size) for size in sizes]
        for size, folder in zip(sizes, folders, strict=True):
            folder.mkdir(parents=True)
            write_rows(pairs, size, folder / "rows.csv")
        print(f"| Command | {sizes[0]:,} rows | {sizes[1]:,} rows |\n|---|--:|--:|")
        for name, command in COMMANDS.items():
            small, large = (seconds_of(command, folder) for folder in folders)
            print(f"| `{name}` | {small:.1f} s | {large:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
