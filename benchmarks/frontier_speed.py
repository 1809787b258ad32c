"""Processor time to reach a frontier: a study's search, against the same trials trained and scored in full.

python benchmarks/frontier_speed.py hans_second_stage [--racing] [--set KEY=VALUE]...

A trial in full starts from the pretrained weights and trains on the training rows with the stage's rows on top. With
--racing, the rival is instead the same search with racing on, and the frontier points that it drops are counted.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import raydebias
from raydebias.analysis.frontier import undominated
from raydebias.analysis.scores import Scorer
from raydebias.record.folder import Record
from raydebias.spec.file import parse_overrides

REACHED = 0.95  # of the smaller of the two final hypervolumes


def search(study, out, changes):
    raydebias.run_study(study, out=out, profile="cpu", seeds=0, overrides=changes)
    return Record.open(out)


def in_full(record):
    """The overrides that run this record's trials, in its order, with nothing shared and nothing sampled."""
    data = record.spec.data
    grid = [
        {k: v for k, v in run.setting.values().items() if k != "from_baseline"} for run in record.where(is_trial=True)
    ]
    whole = {f"data.{axis}.select": data.whole(getattr(data, axis).select) for axis in ("in_domain", "out_of_domain")}
    return {"grid": grid, "search.trials": 0, **whole}


def scores(record, run, like):
    """On the selection pairs of `like`, so that both searches are judged by the same ones."""
    found = []
    for own, common in zip(record.spec.data.selection, like.spec.data.selection, strict=True):
        place = {pair: row for row, pair in enumerate(record.sets[own].pairs.texts())}
        logits = record.logits(run, own)[[place[pair] for pair in like.sets[common].pairs.texts()]]
        scorer = Scorer(like.sets[common], like.manifest.labels, like.spec.data.collapse)
        found.append(scorer.of_logits(logits)["accuracy"])
    return found


def hypervolume(points, corner):
    """The area that the points dominate, above and to the right of the corner."""
    x, y = np.maximum(0, np.array(sorted(points, reverse=True)) - corner).T
    return float(x @ np.diff(np.maximum.accumulate(y), prepend=0))


def growth(record, like, corner):
    """(Worker seconds so far, hypervolume) after each run."""
    points, seconds, curve = [corner.tolist()], 0, []
    for run in sorted(record.where(stage="search"), key=lambda run: run.finished):
        seconds += run.seconds * run.workers
        points += [scores(record, run, like)] if run.status == "complete" else []
        curve.append((seconds, hypervolume(points, corner)))
    return curve


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study")
    parser.add_argument("--racing", action="store_true")
    parser.add_argument("--set", action="append", default=[], dest="changes", metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, help="keeps both searches, so that the benchmark can resume")
    options = parser.parse_args()
    changes = parse_overrides(options.changes) | {"search.racing": False}
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch)
        own = search(options.study, out / "plain", changes)
        name, more = ("racing", {"search.racing": True}) if options.racing else ("in full", in_full(own))
        rival = search(options.study, out / name, changes | more)
        corner = np.array(scores(own, own.where(config="baseline")[0], own)) - [0.1, 0]  # ten points under it in domain
        curves = {"as it is": growth(own, own, corner), name: growth(rival, own, corner)}
        target = REACHED * min(curve[-1][1] for curve in curves.values())
        for label, curve in curves.items():
            seconds = next(spent for spent, volume in curve if volume >= target)
            print(f"{label:9} {seconds:7.0f} s to {target:.4f}; {curve[-1][0]:7.0f} s in all, to {curve[-1][1]:.4f}")
        if options.racing:
            trials = own.where(is_trial=True, status="complete")
            on = undominated(np.array([scores(own, run, own) for run in trials]))
            frontier = {run.config for run, kept in zip(trials, on, strict=True) if kept}
            stopped = {run.config for run in rival.where(status="stopped")}
            print(
                f"Racing stopped {len(stopped)} trials: {len(stopped & frontier)} of {len(frontier)} on the frontier."
            )
            if unmatched := frontier - {run.config for run in rival.where()}:
                print(f"It never drew {len(unmatched)} more, since TPE learns from a method's trials after its fifth.")


if __name__ == "__main__":
    main()
