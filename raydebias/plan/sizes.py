"""How many rows and tokens a study's sets have: counted roughly, with no tokenizer, or assumed."""

import statistics
from collections import Counter
from dataclasses import dataclass

from raydebias.data.pairs import Pairs
from raydebias.data.spec import likely_rows
from raydebias.data.task import Task
from raydebias.spec.fields import StudySpec
from raydebias.train.rows import Sizes

ASSUMED_TOKENS = 30  # of a pair that has not been read
ASSUMED_ROWS = 10_000  # of a set whose size is not published
_ASSUMED_LONGEST_TOKENS = 128
_ASSUMED_GENERATED_TOKENS = 18
_CHARACTERS_A_TOKEN = 4.5
_SPECIAL_TOKENS = 3
_ROWS_MEASURED = 2000


def pair_length(pairs: Pairs) -> float:
    """Estimates the mean tokens of a pair, from the characters of evenly spaced rows."""
    rows = range(0, len(pairs), 1 + len(pairs) // _ROWS_MEASURED)
    characters = statistics.mean(len(pairs.premise[row]) + len(pairs.hypothesis[row]) for row in rows)
    return characters / _CHARACTERS_A_TOKEN + _SPECIAL_TOKENS


@dataclass(frozen=True)
class StudySizes:
    """The rows and tokens that a study trains on and scores."""

    training: Sizes
    set_tokens: dict[str, float]  # of each scored set
    longest_row: int = _ASSUMED_LONGEST_TOKENS  # of the training set, in tokens

    @staticmethod
    def of(task: Task, added: Pairs | None) -> "StudySizes":
        row_tokens = pair_length(task.train)
        added_kinds = Counter(added.extra["kind"]) if added else {}
        added_tokens = pair_length(added) if added else 0
        all_tokens = row_tokens * (len(task.train) + len(task.further)) + added_tokens * len(added or ())
        most_characters = max(len(premise) + len(hypothesis) for premise, hypothesis in task.train.texts())
        return StudySizes(
            training=Sizes(len(task.train), added_kinds, row_tokens, added_tokens, all_tokens),
            set_tokens={name: len(scored.pairs) * pair_length(scored.pairs) for name, scored in task.sets.items()},
            longest_row=round(most_characters / _CHARACTERS_A_TOKEN) + _SPECIAL_TOKENS,
        )

    @staticmethod
    def assumed(spec: StudySpec) -> "StudySizes":
        """Guesses the sizes of data that is not at hand."""
        data = spec.data
        rows = {name: likely_rows(name, data.sets, ASSUMED_ROWS) for name in (data.train, *data.selection, *data.tests)}
        train_rows = min(rows[data.train], data.train_rows or rows[data.train])
        return StudySizes(
            training=Sizes(train_rows, None, ASSUMED_TOKENS, _ASSUMED_GENERATED_TOKENS, train_rows * ASSUMED_TOKENS),
            set_tokens={name: float(ASSUMED_TOKENS * count) for name, count in rows.items()},
        )

    def scored_tokens(self, sets: tuple[str, ...]) -> float:
        return sum(self.set_tokens.get(name, 0) for name in sets)
