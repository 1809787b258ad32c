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
TOTAL_SECONDS = 470
TEST_FILES = ("models/test_fast_path", "train/test_top_layers", "train/test_devices", "train/test_two_workers")
TRAINING_PACKAGES = ("torch", "transformers", "pyarrow")
STUDY_PACKAGES = ("ray", "pydantic", "optuna", "mlflow", "icu4py")
# tests/train/test_two_workers.py leaves out the cases that need a missing one of these.
UNTESTED_WITHOUT = {
    "icu4py": "what splits text into words (bow, overlap, hypothesis_ngrams, ngram_reweight, z_filter, forgotten)",
    "sklearn": "dfr and forgotten",
    "peft": "LoRA",
}
DESCRIBE_DEVICE = """
import sys, torch, transformers
device = torch.zeros(1, device=sys.argv[1]).device
name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")
"""
OK, SKIPPED = "ok", "skipped"


def last_line(output):
    return output.strip().rpartition("\n")[2].strip("= ")


@dataclass(frozen=True)
class Part:
    """One Python process, and one row of the table."""

    name: str
    arguments: list[str]
    most_seconds: float
    packages: tuple[str, ...]
    summarise: Callable[[str], str] = last_line  # takes the process's standard output
    is_optional: bool = False  # if so, a missing package is no failure


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str
    seconds: float
    summary: str
    log: str = ""


def missing_of(packages):
    return [package for package in packages if not importlib.util.find_spec(package)]


def environment_for(device):
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",  # the tests run side by side, and their models are tiny
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's plug-ins can be slow to import, or broken
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return environment


def run_python(arguments, environment, most_seconds):
    """Returns the status for the table, the standard output and the standard error."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-u", *arguments]
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=output, stderr=errors, start_new_session=True
        )
        try:
            status = "FAILED" if process.wait(most_seconds) else OK
        except subprocess.TimeoutExpired:
            status = "OUT OF TIME"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        return status, output.read(), errors.read()


def run(part, device, patience):
    missing = missing_of(part.packages)
    if missing:
        return Outcome(part.name, SKIPPED if part.is_optional else "NOT RUN", 0, f"Not installed: {', '.join(missing)}")
    began = time.monotonic()
    status, output, errors = run_python(part.arguments, environment_for(device), part.most_seconds * patience)
    seconds = time.monotonic() - began
    if status != OK:
        has_crashed = "Traceback" in errors or not output
        return Outcome(part.name, status, seconds, last_line(errors if has_crashed else output), output + errors)
    try:
        return Outcome(part.name, status, seconds, part.summarise(output))
    except (ValueError, LookupError, TypeError) as error:
        return Outcome(part.name, "FAILED", seconds, f"Its output cannot be read: {error!r}", output + errors)


def tests_part(test_file, device):
    selection = ["-m", "", "-k", f"{device} and not pretrained", f"tests/{test_file}.py"]
    arguments = ["-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "--tb=short", *selection]
    return Part(f"{Path(test_file).name}.py", arguments, 130, (*TRAINING_PACKAGES, "pytest"))


def whole_model_summary(output):
    (rates,) = json.loads(output)
    training_ratio = rates["ours"] / rates["trainer_tuned"]
    prediction_ratio = rates["predict_ours"] / rates["predict_stock"]
    compiled = ", which is compiled" if rates["tuned_options"].get("torch_compile") else ""
    return (
        f"{rates['ours']:,.0f} pairs a second in {rates['precision']}, {training_ratio:.2f} times the tuned "
        f"Trainer{compiled}; prediction {prediction_ratio:.2f} times the stock pass"
    )


def whole_model_part(name, most_seconds, *options):
    arguments = ["benchmarks/train_speed.py", "--offline", "--json", "--steps", "40", *options]
    return Part(name, arguments, most_seconds, (*TRAINING_PACKAGES, "accelerate"), whole_model_summary)


def top_layer_part():
    def summarise(output):
        return re.search("A trial: (.*)", output)[1]

    arguments = ["benchmarks/repair_speed.py", "--offline"]
    return Part("top-layer speed", arguments, 90, (*TRAINING_PACKAGES, "accelerate"), summarise)


def study_part(device, folder):
    def summarise(_):
        runs = [json.loads(path.read_text()) for path in Path(folder).glob("trials/*/result.json")]
        devices = {run["hardware"].get("device", "no device") for run in runs}
        return f"{sum(run['status'] == 'complete' for run in runs)} of {len(runs)} runs on {', '.join(devices)}"

    profile = "gpu" if device == "cuda" else "cpu"
    arguments = ["-m", "raydebias.study", "demo", "--profile", profile, "--trials", "1", "--seeds", "0"]
    return Part("a study under Ray", [*arguments, "--out", folder], 90, STUDY_PACKAGES, summarise, is_optional=True)


def print_table(outcomes):
    print("| Part | Status | Seconds | Result |\n|---|---|--:|---|")
    for outcome in outcomes:
        summary = outcome.summary.replace("|", r"\|")
        print(f"| {outcome.name} | {outcome.status} | {outcome.seconds:.0f} | {summary} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--patience", type=float, default=1, help="multiplies every time limit")
    options = parser.parse_args()
    began = time.monotonic()

    def outcome_of(part):
        return run(part, options.device, options.patience)

    untimed = [Part("device", ["-c", DESCRIBE_DEVICE, options.device], 130, ("torch", "transformers"))]
    untimed += [tests_part(test_file, options.device) for test_file in TEST_FILES]
    with ThreadPoolExecutor(len(untimed)) as pool:
        outcomes = list(pool.map(outcome_of, untimed))
    for package in missing_of(UNTESTED_WITHOUT):
        outcomes.append(Outcome(f"tests that need {package}", SKIPPED, 0, f"Not tested: {UNTESTED_WITHOUT[package]}"))

    outcomes.append(outcome_of(whole_model_part("whole-model speed", 130, "--rounds", "2")))
    outcomes.append(outcome_of(top_layer_part()))
    with tempfile.TemporaryDirectory() as folder:
        outcomes.append(outcome_of(study_part(options.device, folder)))
    if options.device == "cuda":
        # Compiling can take minutes, so it comes last and has whatever time is left.
        seconds_left = TOTAL_SECONDS - (time.monotonic() - began) / options.patience
        compiled = whole_model_part("whole-model speed, with torch.compile", seconds_left, "--rounds", "1", "--compile")
        outcomes.append(outcome_of(compiled))

    failures = [outcome for outcome in outcomes if outcome.status not in (OK, SKIPPED)]
    for outcome in failures:
        print(f"--- {outcome.name} ---\n{outcome.log[-6000:] or outcome.summary}", file=sys.stderr, flush=True)
    print_table(outcomes)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
