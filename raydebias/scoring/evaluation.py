"""Scores one model on some sets, and checks it against floors and against another model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis.harms import changes_between
from raydebias.analysis.scores import Scorer
from raydebias.analysis.verdict import WORSE, Difference
from raydebias.data.seen_rows import seen_warnings
from raydebias.errors import RaydebiasError
from raydebias.io.ownership import new_folder
from raydebias.models.checkpoints.text_coverage import coverage_warnings
from raydebias.scoring.floors import Floor, floors_of
from raydebias.scoring.intervals import ScoreInterval, score_intervals
from raydebias.scoring.prediction_table import file_names, prediction_table
from raydebias.scoring.sets_to_score import SetsToScore
from raydebias.train.prompted import Prompted
from raydebias.train.trained import Trained, load_trained


@dataclass(frozen=True)
class SetScores:
    scorer: Scorer
    logits: np.ndarray
    scores: dict[str, float]
    intervals: dict[str, ScoreInterval]
    mean_confidence: float


@dataclass(frozen=True)
class Evaluation:
    labels: Sequence[str]  # the model's
    sets: dict[str, SetScores]
    floors: list[Floor]
    edits_leave_a_shortcut: bool
    rival: str | None
    changes: Mapping[tuple[str, str], Difference]  # from the rival's scores, by set and metric

    def _score_at(self, floor: Floor) -> float:
        return self.sets[floor.set].scores[floor.metric]

    def _is_below(self, floor: Floor) -> bool:
        return round(self._score_at(floor), 12) < floor.floor

    def failures(self) -> list[str]:
        """Returns a sentence for each check that the model fails."""
        failures = [
            f"Below the floor: {floor.metric} on {floor.set} is {100 * self._score_at(floor):.2f}, and "
            f"{100 * floor.floor:g} is needed."
            for floor in filter(self._is_below, self.floors)
        ]
        failures += [
            f"Clearly worse than {self.rival}: {metric} on {name} falls from {100 * change.a:.1f} to "
            f"{100 * change.b:.1f} ({change.pairs:,} rows)."
            for (name, metric), change in self.changes.items()
            if change.verdict == WORSE
        ]
        if self.floors and self.edits_leave_a_shortcut:
            failures.append(
                "No floor is met while the edit leaves a shortcut behind. The warning above says what is left."
            )
        return failures

    def as_json(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "sets": {name: {"n": len(scored.logits), **scored.scores} for name, scored in self.sets.items()},
            "intervals": {
                name: {metric: asdict(interval) for metric, interval in scored.intervals.items()}
                for name, scored in self.sets.items()
            },
            "mean_confidence": {name: scored.mean_confidence for name, scored in self.sets.items()},
            "floors": [
                {
                    **asdict(floor),
                    "score": self._score_at(floor),
                    "passed": not (self.edits_leave_a_shortcut or self._is_below(floor)),
                }
                for floor in self.floors
            ],
            "against": [
                {"set": name, "metric": metric, **asdict(change)} for (name, metric), change in self.changes.items()
            ],
        }

    def write_predictions(self, out: Path) -> None:
        with new_folder(out, repeatable=True) as folder:
            for name, file_name in file_names(self.sets).items():
                scored = self.sets[name]
                table = prediction_table(scored.scorer.scored.pairs, self.labels, scored.logits)
                (folder / file_name).write_bytes(table.csv().encode())


def evaluate_model(
    model: str,
    trained: Trained | Prompted,
    sets: SetsToScore,
    floor_options: Sequence[str],
    rival: str | None,
    model_labels: Sequence[str],
    warn: Callable[[Iterable[str]], object],
) -> Evaluation:
    """`model` is the name of `trained`. `rival` names a model to compare it with."""
    warn([*coverage_warnings(trained.tokenizer, sets.pairs), *seen_warnings(model, sets.pairs)])
    scorers = {name: sets.scorer(name, trained.labels) for name in sets.pairs}
    floors = floors_of(floor_options, scorers)
    rivals_predictions = _predictions_of(_load_rival(rival, model_labels), sets) if rival else {}
    results = {}
    for name, scorer in scorers.items():
        logits = trained.logits(scorer.scored.pairs.premise, scorer.scored.pairs.hypothesis)
        scores = scorer.of_logits(logits)
        intervals = score_intervals(scorer, logits, scores)
        results[name] = SetScores(scorer, logits, scores, intervals, float(scorer.confidence(logits).mean()))
        warn(unused_label_warnings(name, scorer, logits))
    predictions = {name: result.scorer.predictions(result.logits) for name, result in results.items()}
    changes = changes_between(scorers, rivals_predictions, predictions) if rival else {}
    return Evaluation(trained.labels, results, floors, sets.edits_leave_a_shortcut, rival, changes)


def _load_rival(name: str, model_labels: Sequence[str]) -> Trained:
    """--model-labels is for the first model, whose outputs may be in another order, so the rival's own names win."""
    try:
        return load_trained(name)
    except RaydebiasError:
        if not model_labels:
            raise
        return load_trained(name, model_labels)


def _predictions_of(trained: Trained, sets: SetsToScore) -> dict[str, np.ndarray]:
    return {
        name: sets.scorer(name, trained.labels).predictions(trained.logits(pairs.premise, pairs.hypothesis))
        for name, pairs in sets.pairs.items()
    }


def unused_label_warnings(set_name: str, scorer: Scorer, logits: np.ndarray) -> list[str]:
    """Says how many predictions are of a label that the set lacks."""
    unused_labels = scorer.answers[len(scorer.classes) :]
    if not unused_labels:
        return []
    count = int((scorer.predictions(logits) >= len(scorer.classes)).sum())
    warning = (
        f"{count:,} of the {len(logits):,} predictions on {set_name} are {' or '.join(unused_labels)}, a label that it "
        "does not use. Such predictions count as wrong."
    )
    return [warning]
