"""Commands that look at a data set."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli._common import (
    AsJson,
    DataDir,
    ModelLabels,
    is_file,
    listed,
    print_json,
    print_table,
    require_options_used,
    say,
    sets_named,
    tallies,
    warn,
)
from raydebias.cli._reading import reads_sets
from raydebias.errors import RaydebiasError, require
from raydebias.files import to_json_lines
from raydebias.ownership import require_new, write_new

if TYPE_CHECKING:
    from raydebias.data.layout import Layout
    from raydebias.data.pairs import Pairs

_HELD_OUT = {
    "snli": "test",
    "mnli": "validation_matched",
    "fever": "validation",
    "generated": "test",
    "cad_imdb": "test",
}
_PREVIEW_ROWS = 5
_TOKENISED_ROWS = 20_000


@reads_sets
def check(
    layout: "Layout",
    file: Annotated[Path, Argument(help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx or a save_to_disk folder.")],
    model: Annotated[str | None, Option(help="Whose tokenizer counts the long pairs. Default: BERT's.")] = None,
    max_length: Annotated[int, Option(min=8, help="Count the pairs that have more tokens than this.")] = 128,
    as_json: AsJson = False,
) -> None:
    """Show how a file is read."""
    from raydebias.data.groups import group_warnings, guessing_accuracy
    from raydebias.data.pairs import pairs_of
    from raydebias.data.tables import read_table

    wanted = layout.wanted()
    table = read_table(file, replace(wanted, rest=True), layout.quoting)
    pairs = pairs_of(table, layout)
    columns = {role: name for role, name in table.found.items() if role in {**wanted.required, **wanted.optional}}
    others = {table.found[role]: cells for role, cells in pairs.extra.items() if role in table.found}
    others |= pairs.shortcut_columns()
    guessed = {name: guessing_accuracy(cells, pairs.label) for name, cells in others.items() if any(cells)}
    tally = pairs.tally or table.tally
    found: dict[str, Any] = {
        "rows": len(pairs),
        "labels": pairs.label_counts(),
        "unlabelled": pairs.unlabelled,
        "tally": tally.as_json(),
        "duplicates": len(pairs) - len(set(pairs.texts())),
        "truncated": _truncated(pairs, model, max_length),
        "columns": columns,
        "groups": pairs.group_sizes(),
        "commonest_label": max(pairs.label_counts().values()) / len(pairs),
        "predicts_label": dict(sorted(guessed.items(), key=lambda item: -item[1])),
        "preview": pairs.take(range(min(_PREVIEW_ROWS, len(pairs)))).records(),
    }
    if as_json:
        print_json(found)
        return
    say(f"Columns:    {', '.join(f'{role} = {column!r}' for role, column in columns.items())}")
    say(f"Rows:       {tally.read:,} read, of {tally.in_file:,} in the file")
    say(f"Left out:   {tally.reasons() or 'none'}")
    say(f"Labels:     {', '.join(f'{name} {count:,}' for name, count in found['labels'].items())}")
    say(f"Duplicates: {found['duplicates']:,} rows repeat an earlier one, and are kept")
    if found["truncated"] is not None:
        say(f"Long:       {found['truncated']:.1%} of {pairs.noun} are over {max_length} tokens")
    print()
    print_table([*found["preview"][0]], [[cell[:70] for cell in row.values()] for row in found["preview"]], False)
    if guessed:
        print()
        rows = [*found["predicts_label"].items(), ("no column", found["commonest_label"])]
        print_table(["guessing the label from", "right (%)"], [[name, f"{100 * share:.1f}"] for name, share in rows])
    if sizes := pairs.group_sizes():
        print()
        print_table(["group", "rows"], [[group, f"{count:,}"] for group, count in sizes.items()])
        warn(group_warnings({str(file): sizes}))


def _truncated(pairs: "Pairs", model: str | None, max_length: int) -> float | None:
    from raydebias.data.splits import sample
    from raydebias.models.config import ModelConfig

    # A token takes at least a byte, so short pairs need no tokenizer, which takes seconds to load.
    counted = sample(pairs, _TOKENISED_ROWS).texts()
    long = [texts for texts in counted if len("".join(texts).encode(errors="replace")) + 8 > max_length]
    if not long:
        return 0.0
    from raydebias.models.checkpoint import load_tokenizer

    try:
        tokenizer = load_tokenizer(model or ModelConfig().name)
    except RaydebiasError as error:
        if model:
            raise
        print(f"Long rows are not counted. {error}", file=sys.stderr)
        return None
    encoded = tokenizer(*filter(any, map(list, zip(*long, strict=True))))
    return sum(len(ids) > max_length for ids in encoded["input_ids"]) / len(counted)


@reads_sets
def audit(
    layout: "Layout",
    data: Annotated[str, Argument(help="A data set (snli), one of its splits (snli/train) or a file.")],
    test: Annotated[str | None, Option(help="Held-out pairs. Default: the data set's own, or a fifth of DATA.")] = None,
    model: Annotated[str | None, Option(help="Also measure this model's reliance on the artifacts.")] = None,
    model_labels: ModelLabels = None,
    top: Annotated[int, Option(min=1, help="Words to list for each label.")] = 20,
    uniform: Annotated[bool, Option("--uniform", help="Test against 1 / labels, not each label's share.")] = False,
    hard_set: Annotated[
        Path | None, Option(help="Write the held-out pairs that a hypothesis-only classifier gets wrong, as .jsonl.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder for the plot. Default: runs/audit-DATA.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Find the words and shortcuts that give labels away."""
    from raydebias.audit import plot, shortcuts
    from raydebias.data import artifacts
    from raydebias.data.splits import sample, why_uncut
    from raydebias.data.task import eval_set

    if hard_set:
        require(hard_set.suffix == ".jsonl", "--hard-set takes a new file ending in .jsonl.")
        require_new(hard_set)
    out = out or Path("runs", "audit-" + re.sub(r"\W+", "-", Path(data).stem if is_file(data) else data))
    if not is_file(data) and (name := data.removesuffix("/train")) in _HELD_OUT:
        data, test = f"{name}/train", test or f"{name}/{_HELD_OUT[name]}"
    sets, warnings = sets_named([data, test] if test else [data], data_dir, layout)
    require_options_used(sets, layout)
    pairs = sets[data]
    require(len(pairs.label_set()) > 1, f"{data} has only one label, so no word can give it away.")
    words = artifacts.word_test(pairs, uniform)
    plot.print_artifacts(words, out / "artifacts")
    found: dict[str, Any] = {
        "rows": len(pairs),
        "generated": data.startswith("generated/"),
        "threshold": words.threshold,
        "significant": dict(zip(words.labels, (words.z > words.threshold).sum(axis=0).tolist(), strict=True)),
        "artifacts": words.top(top),
        "plot": str(out / "artifacts.png"),
        "tally": tallies(sets),
        "warnings": warnings,
    }
    # A hard set is a result to keep, so its classifier reads every row.
    fitted = pairs if hard_set else sample(pairs, shortcuts.TRAINING_ROWS)
    fitted, held = (fitted, sets[test]) if test else shortcuts.held_out_fifth(fitted)
    enough = bool(held) and len(fitted.label_set()) > 1
    if not enough:
        cause = "the rows left to fit on have one label" if held and fitted else why_uncut(pairs)
        problem = f"No rows of {data} can be held out to look for shortcuts: {cause}. Pass --test."
        require(not (hard_set or model), problem)
        warnings += warn([problem])
    if enough:
        classes = eval_set(held, pairs.label_set(), {}, (), layout.label_names.values()).classes if test else None
        cues = shortcuts.find_shortcuts(fitted, held, classes)
        sizes = {"training_rows": len(fitted), "held_out_rows": len(held)}
        found["shortcuts"] = {**cues.accuracies, **sizes, "present": cues.present(len(held))}
        if hard_set:
            write_new(hard_set, to_json_lines(cues.hard.records()))
    if model:
        from raydebias.audit.reliance import Probe
        from raydebias.train.trained import load_trained

        trained = load_trained(model, listed(model_labels))
        probe = Probe(pairs, trained.labels)
        alone, logits = (trained.logits(rows.premise, rows.hypothesis) for rows in (probe.pairs, held))
        found["reliance"] = probe.metrics(alone, held, logits)
    if as_json:
        print_json(found)
    else:
        _show_audit(found)


def _show_audit(found: dict[str, Any]) -> None:
    from raydebias.report.tables import percent, points

    say(
        f"{found['rows']:,} {'generated ' if found['generated'] else ''}rows. "
        f"A word is an artifact if z is over {found['threshold']:.2f}."
    )
    for label, words in found["artifacts"].items():
        print()
        rows = [[entry["word"], f"{entry['n']:,}", percent(entry["p"]), f"{entry['z']:.1f}"] for entry in words]
        print_table([f"{label} ({found['significant'][label]:,} artifacts)", "n", "p (%)", "z"], rows)
    if cues := found.get("shortcuts"):
        print()
        rows = [[name, percent(cues[name])] for name in cues if isinstance(cues[name], float)]
        print_table([f"classifier ({cues['held_out_rows']:,} held-out rows)", "accuracy (%)"], rows)
        say(f"Shortcuts found: {', '.join(cues['present']) or 'none'}.")
    if reliance := found.get("reliance"):
        print()
        print_table(
            ["single-word probe", "points"], [[name, points(reliance[f"probe/{name}"])] for name in found["artifacts"]]
        )
        print()
        parts = [key.removesuffix("/n") for key in reliance if key.startswith("artifacts/") and key.endswith("/n")]
        rows = [
            [
                part,
                f"{reliance[f'{part}/n']:,.0f}",
                *(percent(reliance.get(f"{part}/{key}")) for key in ("accuracy", "miss")),
            ]
            for part in parts
        ]
        print_table(["rows with a label's top words, by gold label", "n", "accuracy (%)", "miss (%)"], rows)
    say(f"Plot: {found['plot']}")
