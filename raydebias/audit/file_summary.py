"""What `data check` finds in a file: how it is read, and which of its other columns predict the label."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from raydebias.data.groups import guessing_accuracy
from raydebias.data.named_sets.splits import sample
from raydebias.data.pairs import Pairs, pairs_of
from raydebias.data.read.any_file import read_table
from raydebias.data.read.file_table import Tally
from raydebias.data.read.layout import Layout
from raydebias.errors import RaydebiasError
from raydebias.models.config import ModelConfig

_PREVIEW_ROWS = 5
_TOKENISED_ROWS = 20_000
_MOST_SPECIAL_TOKENS = 8


@dataclass(frozen=True)
class FileSummary:
    pairs: Pairs
    tally: Tally
    columns: dict[str, str]  # by role, such as premise
    long_share: float | None  # of the rows that the model would cut; None where no tokenizer could be loaded
    guessing_accuracies: dict[str, float]  # of the label from each other column, best first

    @property
    def duplicates(self) -> int:
        return len(self.pairs) - len(set(self.pairs.texts()))

    @property
    def commonest_label_share(self) -> float:
        return max(self.pairs.label_counts().values()) / len(self.pairs)

    @property
    def preview(self) -> list[dict[str, str]]:
        return self.pairs.take(range(min(_PREVIEW_ROWS, len(self.pairs)))).records()

    def as_json(self) -> dict[str, Any]:
        return {
            "rows": len(self.pairs),
            "labels": self.pairs.label_counts(),
            "unlabelled": self.pairs.unlabelled,
            "tally": self.tally.as_json(),
            "duplicates": self.duplicates,
            "truncated": self.long_share,
            "columns": self.columns,
            "groups": self.pairs.group_sizes(),
            "commonest_label": self.commonest_label_share,
            "predicts_label": self.guessing_accuracies,
            "preview": self.preview,
        }


def summarise_file(file: Path, layout: Layout, model: str | None, max_length: int) -> FileSummary:
    wanted = layout.wanted()
    table = read_table(file, replace(wanted, rest=True), layout.quoting)
    pairs = pairs_of(table, layout)
    columns = {
        role: name for role, name in table.headings.items() if role in wanted.required or role in wanted.optional
    }
    other_columns = {table.headings[role]: cells for role, cells in pairs.extra.items() if role in table.headings}
    other_columns |= pairs.shortcut_columns()
    accuracies = {name: guessing_accuracy(cells, pairs.label) for name, cells in other_columns.items() if any(cells)}
    best_first = dict(sorted(accuracies.items(), key=lambda item: -item[1]))
    return FileSummary(pairs, pairs.tally or table.tally, columns, _long_share(pairs, model, max_length), best_first)


def _long_share(pairs: Pairs, model: str | None, max_length: int) -> float | None:
    rows = sample(pairs, _TOKENISED_ROWS).texts()
    # A token takes at least a byte, so short pairs need no tokenizer, which takes seconds to load.
    most_bytes = max_length - _MOST_SPECIAL_TOKENS
    maybe_long = [texts for texts in rows if len("".join(texts).encode(errors="replace")) > most_bytes]
    if not maybe_long:
        return 0.0
    from raydebias.models.checkpoints.files import load_tokenizer

    try:
        tokenizer = load_tokenizer(model or ModelConfig().name)
    except RaydebiasError as error:
        if model:
            raise
        print(f"Long rows are not counted. {error}", file=sys.stderr)
        return None
    text_columns = [list(column) for column in zip(*maybe_long, strict=True) if any(column)]
    token_ids = tokenizer(*text_columns)["input_ids"]
    return sum(len(ids) > max_length for ids in token_ids) / len(rows)
