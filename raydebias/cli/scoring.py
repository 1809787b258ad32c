"""Commands that run anyone's trained model on a set."""

import itertools
import sys
from dataclasses import replace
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
    require_options_used,
    sets_named,
    tallies,
    warn,
)
from raydebias.cli._reading import reads_sets
from raydebias.errors import require, unknown
from raydebias.files import to_csv, to_json, to_json_lines
from raydebias.ownership import new_folder, others_in, require_new, write_new

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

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
    out: Annotated[Path | None, Option(help="A new .csv, .json or .jsonl file. Default: standard output.")] = None,
    model_labels: ModelLabels = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give each pair's predicted label and probabilities, in the order read."""
    import numpy as np

    from raydebias.data.pairs import read_unlabelled
    from raydebias.data.tables import is_read_as_text

    if out:
        require(is_read_as_text(out), f"--out takes a .csv, .json or .jsonl file, and not {out.suffix}.")
        require_new(out)
    if is_file(data):
        pairs = read_unlabelled(Path(data), layout)
        warn(pairs.notes(data))
    else:
        sets = sets_named([data], data_dir, layout)[0]
        require_options_used(sets, layout)
        pairs = sets[data]
    whole = [row for row, texts in enumerate(zip(*pairs.text_columns().values(), strict=True)) if all(texts)]
    require(whole, f"Every row of {data} has a missing or empty sentence.")
    if empty := len(pairs) - len(whole):
        warn(
            [f"{empty:,} of the {len(pairs):,} rows of {data} have a missing or empty sentence, and get no prediction."]
        )

    from raydebias.train.trained import load_trained

    trained, asked = load_trained(model, listed(model_labels)), pairs.take(whole)
    logits = np.full((len(pairs), len(trained.labels)), np.nan)
    logits[whole] = trained.logits(asked.premise, asked.hypothesis)
    header, *rows = _predictions(pairs, trained.labels, logits, layout.other_columns)
    records = [dict(zip(header, row, strict=True)) for row in rows]
    if out:
        as_text = {".json": to_json, ".jsonl": to_json_lines, ".ndjson": to_json_lines}.get(out.suffix.lower())
        write_new(out, as_text(records) if as_text else to_csv([header, *rows]))
    if as_json:
        print_json(records)
    elif not out:
        sys.stdout.write(to_csv([header, *rows]))


def _predictions(
    pairs: "Pairs", labels: "Sequence[str]", logits: "np.ndarray", kept: "Iterable[str]"
) -> list[list[Any]]:
    """With a header, as `import` takes them, and the `kept` columns last. A row without logits has empty cells."""
    import numpy as np
    from scipy.special import softmax

    from raydebias.data.columns import key

    texts, ids = pairs.text_columns(), pairs.extra.get("id") or [str(row + 1) for row in range(len(pairs))]
    header = ["id", *texts, "prediction", *(f"p({label})" for label in labels)]
    others = {name: pairs.extra[name] for name in kept if name in pairs.extra and key(name) not in map(key, header)}
    rows: list[list[Any]] = [[*header, *others]]
    for row, chances in enumerate(softmax(logits.astype(float), axis=1)):
        answer: list[Any] = [None] * (1 + len(labels))
        if not np.isnan(chances).any():
            answer = [labels[chances.argmax()], *chances.round(6).tolist()]
        rows.append(
            [ids[row], *(cells[row] for cells in texts.values()), *answer, *(cells[row] for cells in others.values())]
        )
    return rows


def _file_names(sets: "Iterable[str]") -> dict[str, str]:
    """A name for each set's file, different even where the file system ignores letter case."""
    from raydebias.spec.models import folder_name

    found: dict[str, str] = {}
    for name in sets:
        stem, taken = folder_name(name).lstrip("-.") or "set", set(map(str.casefold, found.values()))
        choices = itertools.chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in itertools.count(2)))
        found[name] = next(choice for choice in choices if choice.casefold() not in taken)
    return found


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

    if collapse not in COLLAPSE_RULES:
        raise unknown("--collapse rule", collapse, COLLAPSE_RULES)
    require(prompt or not label_words, "--label-words needs --prompt.")
    require(sets or not layout.text, "With --text, name the files to score.")
    asked = sets or ("snli/test", "snli/hard", "hans/evaluation")
    names = [part for name in asked for part in ([name] if is_file(name) else with_panel([name]))]
    loaded, warnings = sets_named(names, data_dir, layout)
    require_options_used(loaded, layout)
    file_names = _file_names(loaded)
    if out:  # before the scoring, which can take long
        own = {path.name for path in others_in(out)} <= set(file_names.values())
        require(own, f"{out} exists already. Choose another name.")

    from raydebias.models.coverage import coverage_warnings
    from raydebias.train.prompted import load_prompted
    from raydebias.train.trained import load_trained

    words = assignments(label_words, "--label-words")
    trained = load_prompted(model, prompt, words) if prompt else load_trained(model, listed(model_labels))
    warnings += warn(coverage_warnings(trained.tokenizer, loaded))
    matched = {
        name: eval_set(pairs, trained.labels, {}, layout.by, layout.label_names.values())
        if is_file(name)
        else named_eval_set(name, pairs, trained.labels, {})
        for name, pairs in loaded.items()
    }
    scores, files = {}, {}
    for name, scored in matched.items():
        columns = dict.fromkeys((*scored.by, *(column for column in layout.by if column in scored.pairs.extra)))
        scored = replace(scored, by=tuple(columns))
        scorer = Scorer(scored, trained.labels, collapse)
        logits = trained.logits(scored.pairs.premise, scored.pairs.hypothesis)
        scores[name] = {"n": len(scored.pairs), **scorer.of_logits(logits)}
        warnings += warn(outside_labels(name, scored, scorer, logits))
        if out:
            files[file_names[name]] = to_csv(_predictions(scored.pairs, trained.labels, logits, ()))
    if out:
        with new_folder(out, repeatable=True) as folder:
            for file_name, content in files.items():
                (folder / file_name).write_bytes(content.encode())
    if as_json:
        about = {"tally": tallies(loaded), "warnings": warnings}
        print_json({"labels": trained.labels, "collapse": collapse, "sets": scores, **about})
        return
    unasked = () if "subcase" in layout.by else ("subcase/",)  # HANS has thirty
    for name, found in scores.items():
        hidden = ("n", "degenerate")
        shown = [(key, value) for key, value in found.items() if key not in hidden and not key.startswith(unasked)]
        print_table(
            [f"{name} ({found['n']:,} {loaded[name].noun})", "%"], [[key, percent(value)] for key, value in shown]
        )
        if found["degenerate"]:
            print("Degenerate: 99% or more of the predictions are one class.")
        print()


def outside_labels(name: str, scored: "EvalSet", scorer: "Scorer", logits: "np.ndarray") -> list[str]:
    """Says how many predictions are of a label that the set lacks."""
    lacking = scorer.answers[len(scorer.classes) :]
    if not lacking:
        return []
    outside = int((scorer.predictions(logits) >= len(scorer.classes)).sum())
    warning = (
        f"{outside:,} of the {len(logits):,} predictions on {name} are {' or '.join(lacking)}, a label that it does "
        "not use. Such predictions count as wrong."
    )
    return [warning]
