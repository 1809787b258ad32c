"""The `score hans` command, which scores predictions that were made elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say, warn

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


@reads_sets
def hans(
    layout: "Layout",
    predictions: Annotated[Path, Argument(help="A file with the columns pairID and prediction, or gold_label.")],
    data_dir: DataDir = None,
    prediction: Annotated[str | None, Option(help="The predictions' column, if its name is unusual.")] = None,
    id_column: Annotated[str | None, Option("--id", help="The column of ex0, ex1 and so on.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score predictions on HANS, by label, heuristic and subcase."""
    from raydebias.outside.hans import HANS, load_hans, score_hans
    from raydebias.outside.predictions import PredictionOptions

    gold = load_hans(data_dir, layout)
    scores = score_hans(predictions, gold, PredictionOptions(layout, prediction, id_column))
    warn([*gold.notes(HANS), *scores["notes"]])
    if as_json:
        print_json(scores)
    else:
        _print_hans_scores(scores)


def _print_hans_scores(scores: dict[str, Any]) -> None:
    columns = ("accuracy", "entailed", "non_entailed")
    heuristics = {"all": scores, **scores["by_heuristic"]}
    rows = [[name, *(_percent(part[column]) for column in columns)] for name, part in heuristics.items()]
    print_table(["heuristic", *columns], rows)
    print()
    for heading, accuracies in (("subcase", scores["by_subcase"]), ("rows", scores["by"])):
        if accuracies:
            print_table([heading, "accuracy"], [[name, _percent(accuracy)] for name, accuracy in accuracies.items()])
            print()
    say(f"Scored the {scores['tally']['read']:,} predictions in the column {scores['column']!r}.")
    if scores["degenerate"]:
        say("Degenerate: 99% or more of the predictions are one class.")


def _percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"
