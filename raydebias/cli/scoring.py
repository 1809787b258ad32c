"""Commands that run anyone's trained model on a set."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli._common import (
    AsJson,
    DataDir,
    ModelLabels,
    assignments,
    is_file,
    listed,
    print_json,
    print_table,
    sets_named,
    tallies,
    warn,
)
from raydebias.cli._reading import reads_sets
from raydebias.errors import require, unknown
from raydebias.files import to_csv
from raydebias.ownership import require_new, write_new

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from raydebias.analysis.scores import Scorer
    from raydebias.data.layout import Layout
    from raydebias.data.pairs import Pairs
    from raydebias.data.task import EvalSet

Model = Annotated[str, Argument(help="A folder or hub id.")]


@reads_sets
def predict(
    layout: "Layout",
    model: Model,
    data: Annotated[str, Argument(help="A file, which needs no labels, or a named set.")],
    out: Annotated[Path | None, Option(help="A CSV file to write. Default: standard output.")] = None,
    model_labels: ModelLabels = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give each pair's predicted label and probabilities, in the order read."""
    from raydebias.data.pairs import read_unlabelled

    if out:
        require_new(out)
    if is_file(data):
        pairs = read_unlabelled(Path(data), layout)
        warn(pairs.notes(data))
    else:
        pairs = sets_named([data], data_dir, layout)[0][data]
    if empty := sum(not all(texts) for texts in zip(*pairs.text_columns().values(), strict=True)):
        warn([f"{empty:,} of the {len(pairs):,} {pairs.noun} of {data} have a missing or empty sentence."])

    from raydebias.train.trained import load_trained

    trained = load_trained(model, listed(model_labels))
    header, *rows = _predictions(pairs, trained.labels, trained.logits(pairs.premise, pairs.hypothesis))
    if out:
        write_new(out, to_csv([header, *rows]))
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif not out:
        sys.stdout.write(to_csv([header, *rows]))


def _predictions(pairs: "Pairs", labels: "Sequence[str]", logits: "np.ndarray") -> list[list[Any]]:
    """With a header, as `import` takes them."""
    from raydebias.analysis.scores import softmax

    texts, ids = pairs.text_columns(), pairs.extra.get("id") or [str(row + 1) for row in range(len(pairs))]
    rows = [
        [*given, labels[chances.argmax()], *chances.round(6).tolist()]
        for *given, chances in zip(ids, *texts.values(), softmax(logits), strict=True)
    ]
    return [["id", *texts, "prediction", *(f"p({label})" for label in labels)], *rows]


@reads_sets
def evaluate(
    layout: "Layout",
    model: Model,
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
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Score anyone's checkpoint. Its labels are matched to the data's by name."""

    from raydebias.analysis.scores import Scorer
    from raydebias.data.spec import COLLAPSE_RULES, with_panel
    from raydebias.data.task import eval_set, named_eval_set
    from raydebias.report.tables import percent
    from raydebias.spec.models import folder_name

    if collapse not in COLLAPSE_RULES:
        raise unknown("--collapse rule", collapse, COLLAPSE_RULES)
    require(prompt or not label_words, "--label-words needs --prompt.")
    if out:
        require_new(out)
    require(sets or not layout.text, "With --text, name the files to score.")
    asked = sets or ("snli/test", "snli/hard", "hans/evaluation")
    names = [each for name in asked for each in ([name] if is_file(name) else with_panel([name]))]
    loaded, warnings = sets_named(names, data_dir, layout)

    from raydebias.models.coverage import coverage_warnings
    from raydebias.train.prompted import load_prompted
    from raydebias.train.trained import load_trained

    words = assignments(label_words, "--label-words")
    trained = load_prompted(model, prompt, words) if prompt else load_trained(model, listed(model_labels))
    warnings += warn(coverage_warnings(trained.tokenizer, loaded))
    matched = {
        name: eval_set(pairs, trained.labels, {}, layout.by)
        if is_file(name)
        else named_eval_set(name, pairs, trained.labels, {})
        for name, pairs in loaded.items()
    }
    scores, files = {}, {}
    for name, scored in matched.items():
        scorer = Scorer(scored, trained.labels, collapse)
        logits = trained.logits(scored.pairs.premise, scored.pairs.hypothesis)
        scores[name] = {"n": len(scored.pairs), **scorer.of_logits(logits)}
        warnings += warn(outside_labels(name, scored, scorer, logits))
        if out:
            files[out / f"{folder_name(name)}.csv"] = to_csv(_predictions(scored.pairs, trained.labels, logits))
    for path, content in files.items():
        write_new(path, content)
    if as_json:
        about = {"tally": tallies(loaded), "warnings": warnings}
        print_json({"labels": trained.labels, "collapse": collapse, "sets": scores, **about})
        return
    for name, found in scores.items():
        shown = [
            (key, value) for key, value in found.items() if key not in ("n", "degenerate") and "subcase/" not in key
        ]
        print_table(
            [f"{name} ({found['n']:,} {loaded[name].noun})", "%"], [[key, percent(value)] for key, value in shown]
        )
        print("Degenerate: 99% or more of the predictions are one class.\n" * int(found["degenerate"]))


def outside_labels(name: str, scored: "EvalSet", scorer: "Scorer", logits: "np.ndarray") -> list[str]:
    """A two-way set may call "neutral" all that is not entailed, and then these predictions are right."""
    lacking = scorer.answers[len(scorer.classes) :]
    if not lacking:
        return []
    outside = int((scorer.predictions(logits) >= len(scorer.classes)).sum())
    warning = (
        f"{outside:,} of the {len(logits):,} predictions on {name} are {' or '.join(lacking)}, a label that it does "
        "not use. Such predictions count as wrong."
    )
    if is_file(name) and (renamed := scored.collapsing()):
        warning += ' If its {0} means {1}, pass --label-names "{0}={1}".'.format(*renamed)
    return [warning]
