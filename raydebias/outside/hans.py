"""Scores a file of predictions on HANS, for `raydebias score hans`."""

from pathlib import Path
from typing import Any

from raydebias.analysis.scores import Scorer
from raydebias.data.catalogue import Catalogue, require_columns
from raydebias.data.groups import GROUP, WORST_GROUP
from raydebias.data.pairs import Pairs
from raydebias.data.read.layout import Layout
from raydebias.data.task import eval_set
from raydebias.errors import require
from raydebias.outside.predictions import PredictionFile, PredictionOptions, labels_for

HANS = "hans/evaluation"
_HALVES = ("entailed", "non_entailed")


def load_hans(data_dir: Path | None, layout: Layout) -> Pairs:
    """HANS, with the columns that its scores are to be broken down by."""
    require(not layout.text, "HANS has two sentences a row. Name their columns with --premise and --hypothesis.")
    hans = Catalogue(data_dir, options=layout).pairs(HANS)
    require_columns(layout, [hans])
    return hans


def score_hans(path: Path, hans: Pairs, options: PredictionOptions | None = None) -> dict[str, Any]:
    options = options or PredictionOptions()
    require("id" in hans.extra, f"{hans.source} lacks HANS's pairID column.")
    file = PredictionFile.read(path, hans, options)
    table = file.table
    labels = labels_for(hans, [file])
    breakdowns = tuple(dict.fromkeys(("heuristic", "subcase", *options.layout.by)))
    scored = eval_set(hans, labels, {}, breakdowns)
    # HANS's own ids cannot be another program's row numbers, so they decide even beside the sentences.
    by_id = not set(hans.extra["id"]).isdisjoint(table.columns.get("id", ()))
    answers = file.on(scored, hans, labels, by_id).answers
    scorer = Scorer(scored, labels)
    metrics = scorer.of_predictions(scorer.predictions(answers))
    asked_for = tuple(f"{column}/" for column in (*options.layout.by, GROUP))
    return {
        **{name: metrics[name] for name in ("accuracy", *_HALVES)},
        "degenerate": bool(metrics["degenerate"]),
        "by_heuristic": {
            name: {
                "accuracy": metrics[f"heuristic/{name}"],
                **{half: metrics.get(f"heuristic/{name}/{half}") for half in _HALVES},
            }
            for name in dict.fromkeys(hans.extra["heuristic"])
        },
        "by_subcase": {name: metrics[f"subcase/{name}"] for name in dict.fromkeys(hans.extra["subcase"])},
        "by": {name: value for name, value in metrics.items() if name.startswith(asked_for) or name == WORST_GROUP},
        "column": table.headings["prediction"],
        "tally": table.tally.as_json(),
        "notes": table.tally.notes(path.name),
    }
