"""The command that shows how a file is read."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say, warn
from raydebias.errors import RaydebiasError

if TYPE_CHECKING:
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout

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
    from raydebias.data.read.any_file import read_table

    wanted = layout.wanted()
    table = read_table(file, replace(wanted, rest=True), layout.quoting)
    pairs = pairs_of(table, layout)
    columns = {role: name for role, name in table.headings.items() if role in {**wanted.required, **wanted.optional}}
    others = {table.headings[role]: cells for role, cells in pairs.extra.items() if role in table.headings}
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
    from raydebias.data.named_sets.splits import sample
    from raydebias.models.config import ModelConfig

    # A token takes at least a byte, so short pairs need no tokenizer, which takes seconds to load.
    counted = sample(pairs, _TOKENISED_ROWS).texts()
    long = [texts for texts in counted if len("".join(texts).encode(errors="replace")) + 8 > max_length]
    if not long:
        return 0.0
    from raydebias.models.checkpoints.files import load_tokenizer

    try:
        tokenizer = load_tokenizer(model or ModelConfig().name)
    except RaydebiasError as error:
        if model:
            raise
        print(f"Long rows are not counted. {error}", file=sys.stderr)
        return None
    encoded = tokenizer(*filter(any, map(list, zip(*long, strict=True))))
    return sum(len(ids) > max_length for ids in encoded["input_ids"]) / len(counted)
