"""The `evaluate` command, which scores anyone's trained model."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from raydebias.cli.shared.options import (
    AsJson,
    DataDir,
    ModelLabels,
    ShortcutWords,
    TrainedModel,
    assignments,
    listed,
    reads_sets,
    this_command_with,
)
from raydebias.cli.shared.output import plain, print_json, print_table, say, warn
from raydebias.cli.shared.sets import is_file, require_options_used, sets_named, tallies
from raydebias.errors import require, unknown
from raydebias.io.ownership import others_in

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout
    from raydebias.scoring.evaluation import Evaluation, SetScores
    from raydebias.scoring.sets_to_score import SetsToScore

_DEFAULT_SETS = ("snli/test", "snli/hard", "hans/evaluation")
_MEANINGS = {  # by the part of a metric's name before any slash
    "label": "label/X is the accuracy on the rows whose true label is X.",
    "precision": "precision/X is the share of the predictions of X that are right.",
    "f1": "f1 is the harmonic mean of a label's precision and accuracy, averaged over the labels.",
    "auc": "auc is the area under the ROC curve, where 50 is chance.",
    "worst_group": "worst_group is the lowest accuracy of any group.",
}


@reads_sets
def evaluate(
    layout: "Layout",
    model: TrainedModel,
    sets: Annotated[
        list[str] | None, Argument(help="Named sets, files or panel. Default: snli/test snli/hard hans/evaluation.")
    ] = None,
    model_labels: ModelLabels = None,
    collapse: Annotated[str, Option(help="How coarser labels are scored: argmax or sum.")] = "argmax",
    prompt: Annotated[
        str | None, Option(help="Asks a language model. It has {premise} and {hypothesis}, or {text}; nli is ours.")
    ] = None,
    label_words: Annotated[
        str | None, Option(help="Each label's answer. Default: entailment=yes,neutral=maybe,contradiction=no")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder for each set's predictions, as import takes them.")] = None,
    shortcut: ShortcutWords = None,
    floor: Annotated[
        list[str] | None,
        Option(help="Exit with status 1 below it: 80 for every set, SET=80, or worst_group=70. It may be repeated."),
    ] = None,
    against: Annotated[
        str | None, Option(help="Exit with status 1 if it is clearly worse than this model on a set, label or group.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Score anyone's checkpoint. Its labels are matched to the data's by name."""
    from raydebias.data.spec import COLLAPSE_RULES, with_panel
    from raydebias.scoring.prediction_table import file_names
    from raydebias.scoring.sets_to_score import SetsToScore

    if collapse not in COLLAPSE_RULES:
        raise unknown("--collapse rule", collapse, COLLAPSE_RULES)
    require(prompt or not label_words, "--label-words needs --prompt.")
    require(sets or not layout.text, "With --text, name the files to score.")
    set_names = [part for name in sets or _DEFAULT_SETS for part in ([name] if is_file(name) else with_panel([name]))]
    named_sets, warnings = sets_named(set_names, data_dir, layout, others=shortcut is not None)
    require_options_used(named_sets, layout)

    def print_and_keep(new_warnings: Iterable[str]) -> None:
        warnings.extend(warn(new_warnings))

    to_score = SetsToScore(named_sets, layout, collapse)
    if shortcut is not None:
        print_and_keep(to_score.add_edits(shortcut, lambda wider: this_command_with(shortcut=wider)))
    if out:  # This is checked before the scoring, which can take long.
        existing_files = {path.name for path in others_in(out)}
        require(
            existing_files <= set(file_names(to_score.pairs).values()), f"{out} exists already. Choose another name."
        )

    # These import torch, so a mistake in the options is refused without that wait.
    from raydebias.scoring.evaluation import evaluate_model
    from raydebias.train.prompted import load_prompted
    from raydebias.train.trained import load_trained

    labels = listed(model_labels)
    answer_words = assignments(label_words, "--label-words")
    trained = load_prompted(model, prompt, answer_words) if prompt else load_trained(model, labels)
    evaluation = evaluate_model(model, trained, to_score, floor or (), against, labels, print_and_keep)
    if out:
        evaluation.write_predictions(out)
    if as_json:
        edits = {name: {"examples": edit.examples, **asdict(edit.check)} for name, edit in to_score.previews.items()}
        inputs = {"collapse": collapse, "tally": tallies(to_score.pairs), "edits": edits, "warnings": warnings}
        print_json(evaluation.as_json() | inputs)
    else:
        _show_evaluation(evaluation, to_score, list(named_sets), with_subcases="subcase" in layout.by)

    failures = evaluation.failures()
    for failure in failures:
        print(plain(failure), file=sys.stderr)
    if failures:
        raise Exit(1)
    if evaluation.floors and not as_json:
        say("Every floor is met.")
    if against and not as_json:
        say(f"It is not clearly worse than {against} in any of {len(evaluation.changes):,} comparisons.")


def _show_evaluation(evaluation: "Evaluation", sets: "SetsToScore", set_names: list[str], with_subcases: bool) -> None:
    from raydebias.analysis.set_names import usual_names

    for name, preview in sets.previews.items():
        for line in preview.examples_in_words(name):
            say(line)
        print()
    usual = usual_names([name for name in set_names if not is_file(name)])
    for name, scored in evaluation.sets.items():
        size = f"{len(scored.logits):,} {sets.pairs[name].noun}"
        heading = f"{usual[name]} ({name}, {size})" if name in usual else f"{name} ({size})"
        _show_scores(heading, scored, with_subcases)
    kinds_shown = {metric.partition("/")[0] for scored in evaluation.sets.values() for metric in scored.scores}
    for kind, meaning in _MEANINGS.items():
        if kind in kinds_shown:
            say(meaning)


def _show_scores(heading: str, scored: "SetScores", with_subcases: bool) -> None:
    from raydebias.report.formatting import percent

    rows = []
    for metric, score in scored.scores.items():
        interval = scored.intervals.get(metric)
        if interval and (with_subcases or not metric.startswith("subcase/")):  # HANS has thirty subcases
            rows.append(
                [metric, percent(score), f"{interval.n:,}", f"{percent(interval.low)} to {percent(interval.high)}"]
            )
    print_table([heading, "%", "rows", "95% interval"], rows)
    say(
        f"Its mean confidence is {percent(scored.mean_confidence)}%. The calibration error, which is the mean gap "
        f"between confidence and accuracy, is {percent(scored.scores['calibration_error'])} points."
    )
    if scored.scores["degenerate"]:
        print("Degenerate: 99% or more of the predictions are one class.")
    print()
