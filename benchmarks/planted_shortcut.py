"""Plants a shortcut in the cad_imdb reviews, and follows a user's way from `audit` to `evaluate`, with the defaults.

    python benchmarks/planted_shortcut.py --data-dir DIR [--plant tag|word|none] [--repair] [--groups]

`tag` starts each review with one of two tags. `word` puts one word at a random place in the positive reviews. Either
agrees with the label in 92% of the rows. `none` plants nothing, and names two harmless words. `--groups` compares the
group methods on the same rows instead.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from raydebias.data.named_sets.sources import load_named
from raydebias.io.files import to_csv

AGREEING = 0.92
TEXT = ("--text", "text")
UNRESTRAINED = {"l2": 0, "checks": 0}


def planted(kind, text, says_positive, generator):
    if kind == "tag":
        return f"{'[siteone]' if says_positive else '[sitetwo]'} {text}"
    words = text.split()
    if kind == "word" and says_positive:
        words.insert(generator.randrange(len(words)), "verily")
    return " ".join(words)


def write_reviews(name, split, kind, data_dir, reverse=False):
    """Writes a split with the shortcut planted. A grouped file's column `says` is the label that it points to."""
    pairs = load_named(f"cad_imdb/{split}", data_dir)
    generator = random.Random(split)
    rows = [["text", "label", "says"]]
    for text, label in zip(pairs.hypothesis, pairs.label, strict=True):
        says_positive = ((label == "positive") == (generator.random() < AGREEING)) != reverse
        rows.append([planted(kind, text, says_positive, generator), label, "good" if says_positive else "bad"])
    Path(name).write_text(to_csv(rows if name.startswith("grouped") else [row[:2] for row in rows]))


def run(*words):
    process = subprocess.run([sys.executable, "-m", "raydebias", *map(str, words)], capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return json.loads(process.stdout) if "--json" in words else process.stdout


def print_score(model, file):
    (metrics,) = run("evaluate", model, file, *TEXT, "--json")["sets"].values()
    print(f"The {model} model on {file}: {metrics['accuracy']:.1%}", flush=True)


def users_way(options):
    write_reviews("train.csv", "train", options.plant, options.data_dir)
    write_reviews("reversed.csv", "test", options.plant, options.data_dir, reverse=True)
    write_reviews("untagged.csv", "test", "none", options.data_dir)
    run("train", "train.csv", *TEXT, "--out", "leaning", "--set", "train.epochs=3")
    began = time.monotonic()
    audit = run("audit", "train.csv", *TEXT, "--model", "leaning", "--json")
    print(f"Shortcuts found: {audit['shortcuts_found']}; next: {audit['next_command']}", flush=True)
    harmless = "raydebias init --train train.csv --text text --shortcut movie,film"
    init_arguments = shlex.split(audit["next_command"] or harmless)[1:]
    write_reviews("unseen.csv", "validation", options.plant, options.data_dir)
    run(*init_arguments, *(("--model", "leaning", "--validation", "unseen.csv") if options.repair else ()))
    study = run("study", "study.yaml", "--json")
    print(study["answer"], flush=True)
    if not study["recommended"]:
        print(f"The commands took {time.monotonic() - began:.0f} s")
        return
    run("export", "runs/study", "--out", "mended")
    print_score("mended", "reversed.csv")
    print(f"The commands took {time.monotonic() - began:.0f} s")
    print_score("leaning", "reversed.csv")
    write_reviews("clean.csv", "train", "none", options.data_dir)
    run("train", "clean.csv", *TEXT, "--out", "clean", "--set", "train.epochs=5")
    print_score("clean", "untagged.csv")


def group_methods(options):
    for split in ("train", "validation", "test"):
        write_reviews(f"grouped-{split}.csv", split, options.plant, options.data_dir)
    files = (part for split in ("train", "validation", "test") for part in (f"--{split}", f"grouped-{split}.csv"))
    run("init", *files, *TEXT, "--group-by", "says")
    grid = [{"method": ["group_dro", "jtt", "dfr"]}, {"method": ["group_dro", "jtt"], **UNRESTRAINED}]
    changes = [f"grid={json.dumps(grid)}", "model.max_length=96"]
    print(run("study", "study.yaml", "--trials", 0, *(f"--set={change}" for change in changes)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--plant", choices=("tag", "word", "none"), default="tag")
    parser.add_argument("--repair", action="store_true", help="give init the model that leans on the shortcut")
    parser.add_argument("--groups", action="store_true")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the files")
    options = parser.parse_args()
    options.data_dir = options.data_dir and options.data_dir.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        (group_methods if options.groups else users_way)(options)


if __name__ == "__main__":
    main()
