"""A repair's speed against transformers' Trainer with the same layers frozen, and its memory and disk.

    python benchmarks/repair_speed.py --data-dir DIR [--precision fp32] [--scale | --command] [--offline]

The search is `--trials` trials, each of two epochs and a scoring of the selection rows. Its time is worked out for
both from what is timed here: whole trials and the frozen layers' pass for ours, and the rates for the Trainer's.
"""

import argparse
import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import torch
from train_speed import Bench, in_turns, now, untrained_bert

from raydebias.data.named_sets.sources import load_named
from raydebias.data.named_sets.splits import sample
from raydebias.io.storage import Store
from raydebias.steps.graph import Workbench
from raydebias.steps.results import StepResults
from raydebias.steps.stored_layers import TRAINING, LayerPlan
from raydebias.steps.training import Training
from raydebias.train import hardware
from raydebias.train.setting import Setting

SHARD_ROWS = 5000


def prepared(options, rows, folder):
    """A bench whose rows have their stored layers, and the seconds that those took."""
    torch.set_num_threads(options.threads)
    task = "generated" if options.offline and not options.data_dir else "snli"
    train = sample(load_named(f"{task}/train", options.data_dir), rows)
    validation = sample(load_named(f"{task}/validation", options.data_dir), options.selection)
    model = untrained_bert(train, folder / "model") if options.offline else options.model
    bench = Bench(model, train, validation, options.batch_size, options.steps, [], precision=options.precision)
    bench.config = replace(bench.config, top_layers=1)
    tokens = bench.inputs.tokens
    results = StepResults(Store.at(str(folder / "layers")), "")
    plan = LayerPlan((1,), shards=-(-len(tokens) // SHARD_ROWS))
    workbench = Workbench(bench.inputs, bench.config, results.read, bench.workers, texts={TRAINING: tokens})
    began = now()
    for step in plan.steps([TRAINING]):
        results.write(step, step.make(workbench))
    stored = plan.attached(workbench.texts, tokens, results.mapped, str(folder))
    bench.inputs = replace(bench.inputs, tokens=stored)
    return bench, now() - began


def trial(bench, seed):
    """Runs one trial. Returns its rows a second while it trains, and its seconds with the scoring."""
    began = now()
    workbench = Workbench(bench.inputs, replace(bench.config, epochs=2), workers=bench.workers)
    fitted = Training(Setting(), seed).model(workbench)
    fitted.logits(bench.inputs.tokens.take(bench.validation))
    return 2 * bench.inputs.training_rows / fitted.history.seconds, now() - began


def speed(options, folder):
    bench, lower_seconds = prepared(options, options.rows, folder)
    tuned = bench.tuned_options(try_compile=False)
    seconds = []

    def ours():
        rate, spent = trial(bench, len(seconds))
        seconds.append(spent)
        return rate

    contenders = {"ours": ours, "trainer": lambda: bench.trainer(bench.rows, **tuned)[0]}
    rates, _ = in_turns(contenders | {"scoring": lambda: bench.prediction(False)}, options.rounds)
    while len(seconds) < options.timed_trials:
        ours()
    search = lower_seconds + options.trials * np.mean(seconds)
    stock = options.trials * (2 * options.rows / rates["trainer"] + len(bench.validation) / rates["scoring"])
    print(f"{hardware.describe(bench.workers.device)['device']}, {bench.precision}; the tuned Trainer has {tuned}")
    ratio = rates["ours"] / rates["trainer"]
    print(f"A trial: {rates['ours']:,.0f} rows a second against {rates['trainer']:,.1f}, {ratio:.1f} times")
    print(f"The frozen layers took {lower_seconds:.1f} s, and a trial with its scoring {np.mean(seconds):.1f} s")
    print(f"{options.trials} trials: {search:,.0f} s against {stock:,.0f} s, {stock / search:.1f} times")


def command_seconds(options, model, rows, epochs, precision, out):
    data = "generated/train" if options.offline and not options.data_dir else "snli/train"
    recipe = f"train={{top_layers: 1, epochs: {epochs}, batch_size: {options.batch_size}, precision: {precision}}}"
    words = ["train", data, "--model", model, "--model-labels", "new", "--rows", rows, "--set", recipe, "--out", out]
    if options.data_dir:
        words += ["--data-dir", options.data_dir]
    program = [sys.executable, "-c", "from raydebias.cli import main; main()"]
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    began = now()
    subprocess.run([*program, *map(str, words)], check=True, env=environment, stdout=subprocess.DEVNULL)
    return now() - began


def command_speed(options, folder):
    """Times `raydebias train` as a user calls it, against the rate of the Trainer's loop alone.

    A run on one batch gives the command's fixed time: imports, reading the set, and loading and saving the model. A run
    of one epoch adds the frozen layers' pass, so the epochs after it are what compares with a study's trial.
    """
    bench, _ = prepared(options, options.batch_size * options.steps * 4, folder)
    model = folder / "model" if options.offline else options.model
    tuned = bench.tuned_options(False)
    rates, _ = in_turns({"trainer": lambda: bench.trainer(bench.rows, **tuned)[0]}, options.rounds)
    fixed = command_seconds(options, model, options.batch_size, 1, bench.precision, folder / "one-batch")
    first = command_seconds(options, model, options.rows, 1, bench.precision, folder / "one-epoch")
    whole = command_seconds(options, model, options.rows, options.epochs, bench.precision, folder / "trained")
    stock = options.epochs * options.rows / rates["trainer"]
    print(f"{options.epochs} epochs of {options.rows:,} rows: {whole:.1f} s, of which {fixed:.1f} s is fixed")
    print(f"The tuned Trainer's loop would take {stock:,.0f} s, at {rates['trainer']:,.1f} rows a second")
    print(f"That is {stock / whole:.1f} times the command, and {stock / (whole - fixed):.1f} without its fixed time")
    later_rate = (options.epochs - 1) * options.rows / (whole - first)
    print(f"After the first epoch: {later_rate:,.0f} rows a second, {later_rate / rates['trainer']:.1f} times")


def footprint(options, rows, folder):
    """Measures memory and disk. Mapped pages do not count, since the system takes them back when it needs them."""
    import psutil

    process = psutil.Process()
    peak = [0]

    def watch():
        while True:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    bench, _ = prepared(options, rows, folder)
    hardware.release_memory()
    storing_peak = peak[0]
    peak[0] = 0
    trial(bench, 0)
    disk = sum(path.stat().st_size for path in (folder / "layers").iterdir())
    sizes = {"memory to store the layers": storing_peak, "memory to train": peak[0], "disk": disk}
    return f"{rows:,} rows: " + ", ".join(f"{size / 1e6:,.0f} MB of {what}" for what, size in sizes.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--model", default="cross-encoder/nli-MiniLM2-L6-H768")
    parser.add_argument("--precision", help="default: the best that the device has")
    numbers = {"rows": 2000, "selection": 600, "batch-size": 64, "steps": 5, "rounds": 3, "threads": 1}
    for name, default in (numbers | {"trials": 100, "timed-trials": 3, "epochs": 4}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--scale", action="store_true", help="measure memory and disk instead, at ten times the rows too"
    )
    parser.add_argument("--command", action="store_true", help="time `raydebias train` instead, for --epochs")
    parser.add_argument("--offline", action="store_true", help="an untrained BERT; generated pairs without --data-dir")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.command:
            command_speed(options, Path(scratch))
            return
        if not options.scale:
            speed(options, Path(scratch))
            return
        for rows in (options.rows, 10 * options.rows):  # each in a process of its own
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(footprint, options, rows, Path(scratch, str(rows))).result(), flush=True)


if __name__ == "__main__":
    main()
