"""Checks and times training on this machine's GPU, and prints one table. `make gpu-check` runs it.

It installs and downloads nothing. Every part runs whatever becomes of the others, and each has a time limit, so the
whole ends within eight minutes. `--device cpu` rehearses it, and `--patience` lengthens the limits for a slow machine.
"""

import argparse
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TEST_FILES = ("models/test_fast_path", "train/test_top_layers", "train/test_devices", "train/test_two_workers")
DESCRIBE = """
import sys, torch, transformers
device = torch.zeros(1, device=sys.argv[1]).device
name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")
"""


def last_line(output):
    return output.strip().rpartition("\n")[2].strip("= ")


@dataclass(frozen=True)
class Part:
    name: str
    arguments: list[str]  # of Python
    seconds: int  # at most
    summary: Callable[[str], str] = last_line  # of its standard output


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str
    seconds: float
    summary: str
    log: str = ""


def run(part, device, patience):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": paths, "OMP_NUM_THREADS": "2"}
    if device == "cpu":
        env["CUDA_VISIBLE_DEVICES"] = ""
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command = [sys.executable, "-u", *part.arguments]
        process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=out, stderr=err, start_new_session=True)
        try:
            status = "FAILED" if process.wait(part.seconds * patience) else "ok"
        except subprocess.TimeoutExpired:
            status = "OUT OF TIME"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        output, errors = out.read(), err.read()
    seconds = time.monotonic() - began
    if status == "ok":
        return Outcome(part.name, status, seconds, part.summary(output))
    return Outcome(part.name, status, seconds, last_line(output) or last_line(errors), output + errors)


def tests_of(name, device):
    chosen = ["-m", "", "-k", f"{device} and not pretrained", f"tests/{name}.py"]
    return Part(f"{Path(name).name}.py", ["-m", "pytest", "-q", "--noconftest", "--tb=short", *chosen], 130)


def whole_model_summary(output):
    (rates,) = json.loads(output)
    training, prediction = rates["ours"] / rates["trainer_tuned"], rates["predict_ours"] / rates["predict_stock"]
    return (
        f"{rates['ours']:,.0f} pairs a second in {rates['precision']}, {training:.2f} times the tuned Trainer; "
        f"prediction {prediction:.2f} times the stock pass"
    )


def benchmarks(device):
    short = ["--offline", "--steps", "40", "--rounds", "2"]
    compiled = ["--compile"] if device == "cuda" else []
    whole = ["benchmarks/train_speed.py", *short, *compiled, "--json"]
    top = ["benchmarks/repair_speed.py", "--offline"]
    return [
        Part("whole-model speed", whole, 170, whole_model_summary),
        Part("top-layer speed", top, 60, lambda output: re.search("A trial: (.*)", output)[1]),
    ]


def study(device, folder):
    def summary(_):
        runs = [json.loads(path.read_text()) for path in Path(folder).glob("trials/*/result.json")]
        devices = {run["hardware"].get("device", "no device") for run in runs}
        return f"{sum(run['status'] == 'complete' for run in runs)} of {len(runs)} runs on {', '.join(devices)}"

    profile = "gpu" if device == "cuda" else "cpu"
    options = ["--profile", profile, "--trials", "1", "--seeds", "0", "--out", folder]
    return Part("a study under Ray", ["-m", "raydebias.study", "demo", *options], 90, summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--patience", type=float, default=1, help="multiplies every time limit")
    options = parser.parse_args()

    def outcome_of(part):
        return run(part, options.device, options.patience)

    side_by_side = [Part("device", ["-c", DESCRIBE, options.device], 130)]
    side_by_side += [tests_of(name, options.device) for name in TEST_FILES]
    with ThreadPoolExecutor(len(side_by_side)) as pool:
        outcomes = list(pool.map(outcome_of, side_by_side))
    outcomes += map(outcome_of, benchmarks(options.device))
    if importlib.util.find_spec("ray"):
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(outcome_of(study(options.device, folder)))
    else:
        outcomes.append(Outcome("a study under Ray", "skipped", 0, "Ray is not installed"))

    failed = [outcome for outcome in outcomes if outcome.status not in ("ok", "skipped")]
    for outcome in failed:
        print(f"--- {outcome.name} ---\n{outcome.log[-6000:]}", file=sys.stderr, flush=True)
    print("| Part | Status | Seconds | Result |\n|---|---|--:|---|")
    for outcome in outcomes:
        print(f"| {outcome.name} | {outcome.status} | {outcome.seconds:.0f} | {outcome.summary} |")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
