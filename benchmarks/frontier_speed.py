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


def scores(record, run, judge):
    """The run's accuracies on the selection pairs of the record `judge`, so that both searches share the same ones."""
    accuracies = []
    for run_set, judged_set in zip(record.spec.data.selection, judge.spec.data.selection, strict=True):
        row_of_pair = {pair: row for row, pair in enumerate(record.sets[run_set].pairs.texts())}
        rows = [row_of_pair[pair] for pair in judge.sets[judged_set].pairs.texts()]
        scorer = Scorer(judge.sets[judged_set], judge.manifest.labels, judge.spec.data.collapse)
        accuracies.append(scorer.of_logits(record.logits(run, run_set)[rows])["accuracy"])
    return accuracies


def hypervolume(points, corner):
    """The area that the points dominate, above and to the right of the corner."""
    x, y = np.maximum(0, np.array(sorted(points, reverse=True)) - corner).T
    return float(x @ np.diff(np.maximum.accumulate(y), prepend=0))


def growth(record, judge, corner):
    """The workers' seconds so far and the hypervolume, after each run."""
    points = [corner.tolist()]
    seconds = 0
    curve = []
    for run in sorted(record.where(stage="search"), key=lambda run: run.finished):
        seconds += run.seconds * run.workers
        if run.status == "complete":
            points.append(scores(record, run, judge))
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
        plain = search(options.study, out / "plain", changes)
        rival_name, rival_changes = (
            ("racing", {"search.racing": True}) if options.racing else ("in full", in_full(plain))
        )
        rival = search(options.study, out / rival_name, changes | rival_changes)
        baseline = plain.where(config="baseline")[0]
        corner = np.array(scores(plain, baseline, plain)) - [0.1, 0]  # ten points under the baseline in domain
        curves = {"as it is": growth(plain, plain, corner), rival_name: growth(rival, plain, corner)}
        target = REACHED * min(curve[-1][1] for curve in curves.values())
        for label, curve in curves.items():
            seconds = next(spent for spent, volume in curve if volume >= target)
            print(f"{label:9} {seconds:7.0f} s to {target:.4f}; {curve[-1][0]:7.0f} s in all, to {curve[-1][1]:.4f}")
        if options.racing:
            trials = plain.where(is_trial=True, status="complete")
            on_frontier = undominated(np.array([scores(plain, run, plain) for run in trials]))
            frontier = {run.config for run, kept in zip(trials, on_frontier, strict=True) if kept}
            stopped = {run.config for run in rival.where(status="stopped")}
            print(
                f"Racing stopped {len(stopped)} trials: {len(stopped & frontier)} of {len(frontier)} on the frontier."
            )
            if unmatched := frontier - {run.config for run in rival.where()}:
                print(f"It never drew {len(unmatched)} more, since TPE learns from a method's trials after its fifth.")


if __name__ == "__main__":
    main()
