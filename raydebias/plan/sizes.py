"""How many rows and tokens a study's sets have: counted roughly, with no tokenizer, or assumed."""

import statistics
from collections import Counter
from dataclasses import dataclass

from raydebias.data.pairs import Pairs
from raydebias.data.spec import likely_rows
from raydebias.data.task import Task
from raydebias.spec.fields import StudySpec
from raydebias.train.rows import Sizes

_CHARACTERS_A_TOKEN, _SPECIAL_TOKENS, _ROWS_MEASURED = 4.5, 3, 2000
ASSUMED_TOKENS, ASSUMED_ROWS = 30, 10_000  # of a pair, and of a set of unknown size
_ASSUMED_LONGEST = 128
_GENERATED_TOKENS = 18  # before any pair has been made


def pair_length(pairs: Pairs) -> float:
    rows = range(0, len(pairs), 1 + len(pairs) // _ROWS_MEASURED)
    characters = statistics.mean(len(pairs.premise[row]) + len(pairs.hypothesis[row]) for row in rows)
    return characters / _CHARACTERS_A_TOKEN + _SPECIAL_TOKENS


@dataclass(frozen=True)
class StudySizes:
    training: Sizes
    set_tokens: dict[str, float]
    longest_row: int = _ASSUMED_LONGEST  # of the training set, in tokens

    @staticmethod
    def of(task: Task, added: Pairs | None) -> "StudySizes":
        sets = {name: len(scored.pairs) * pair_length(scored.pairs) for name, scored in task.sets.items()}
        made, tokens = (Counter(added.extra["kind"]), pair_length(added)) if added else ({}, 0)
        length = pair_length(task.train)
        whole = length * (len(task.train) + len(task.further)) + tokens * len(added or ())
        characters = max(len(premise) + len(hypothesis) for premise, hypothesis in task.train.texts())
        longest = round(characters / _CHARACTERS_A_TOKEN) + _SPECIAL_TOKENS
        return StudySizes(Sizes(len(task.train), made, length, tokens, whole), sets, longest)

    @staticmethod
    def assumed(spec: StudySpec) -> "StudySizes":
        """For data that is not at hand."""
        data = spec.data
        rows = {name: likely_rows(name, data.sets, ASSUMED_ROWS) for name in (data.train, *data.selection, *data.tests)}
        sample = min(rows[data.train], data.train_rows or rows[data.train])
        sets = {name: float(ASSUMED_TOKENS * count) for name, count in rows.items()}
        return StudySizes(Sizes(sample, None, ASSUMED_TOKENS, _GENERATED_TOKENS, sample * ASSUMED_TOKENS), sets)

    def scored_tokens(self, sets: tuple[str, ...]) -> float:
        return sum(self.set_tokens.get(name, 0) for name in sets)
