"""A data set's suspects, and what a model makes of them."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.audit import columns, flips
from raydebias.audit.flips import Answers, Flips
from raydebias.audit.signs import AuditedRows
from raydebias.audit.slices import Slices, worst_slices
from raydebias.audit.suspects import Suspect, suspect_forms, suspect_words
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, name_of, plain
from raydebias.data.read.header import key
from raydebias.data.shortcuts.editing import REMOVED, Shortcut
from raydebias.data.task import EvalSet

ROWS_FOR_SUSPECTS, ROWS_FOR_MODEL, _ROWS_FOR_EXAMPLES = 50_000, 2000, 10_000
Logits = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # of premises and hypotheses


@dataclass(frozen=True)
class ModelFindings:
    rows: int
    accuracy: float
    flips: dict[str, dict[str, Flips | None]]  # by suspect, and then removed or swapped
    slices: Slices
    harmless_edits: list[Flips]


@dataclass(frozen=True)
class Diagnosis:
    rows: int
    suspects: list[Suspect]
    examples: dict[str, list[tuple[str, str]]]  # by suspect: a text and its label
    leaks: list[str]  # the columns that restate the label
    asked: tuple[str, ...]  # the words that the user named
    model: ModelFindings | None = None

    @property
    def out_of_place(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.sign]

    @property
    def named(self) -> list[Suspect]:
        """The words that the user named, or else the starred ones."""
        asked = set(map(name_of, self.asked))
        words = [suspect for suspect in self.suspects if suspect.editable]
        return [word for word in words if (name_of(word.text) in asked if asked else word.sign)]


def diagnose(
    pairs: Pairs, asked: Sequence[str], group_by: Collection[str] = (), label_names: Collection[str] = ()
) -> Diagnosis:
    """`group_by` has the columns that the user suspects, and `label_names` the file's own spellings of labels."""
    pairs = splits.sample(pairs, ROWS_FOR_SUSPECTS)
    leaks = columns.leaks(pairs, label_names)
    others = {name: cells for name, cells in pairs.other_columns().items() if name not in leaks}
    grouping = {name: cells for name, cells in others.items() if key(name) in map(key, group_by)}
    words = suspect_words(AuditedRows(pairs), asked)
    slang = [word for word in words if word.sign and grouping and columns.is_vocabulary(word.text, pairs, grouping)]
    words = [replace(word, sign=None) if word in slang else word for word in words]
    as_words = {plain(word.text) for word in words}
    values = columns.suspect_values(pairs, others)
    values = [value for value in values if not (value.editable and plain(value.text) in as_words)]
    starred = [word.text for word in words if word.sign]
    # A tag changes a text's length and its first word, so forms are those of the rest.
    forms = suspect_forms(Shortcut(starred, pairs).edited(pairs, REMOVED) if starred else pairs)
    suspects = sorted([*words, *forms, *values], key=lambda suspect: -suspect.z)
    examples = _examples(suspects, splits.sample(pairs, _ROWS_FOR_EXAMPLES))
    return Diagnosis(len(pairs), suspects, examples, leaks, tuple(asked))


def _examples(suspects: Sequence[Suspect], pairs: Pairs) -> dict[str, list[tuple[str, str]]]:
    """For each, the shortest row of each label that has it."""
    in_text = [suspect.text for suspect in suspects if not suspect.column]
    find = Phrases(in_text).find if in_text else lambda text: []
    names = [{match.name for text in texts for match in find(text)} for texts in pairs.texts()]
    rows, examples = list(zip(map(flips.shown, pairs.texts()), pairs.label, strict=True)), {}
    for suspect in suspects:
        if suspect.column:
            has = [cell == suspect.text for cell in pairs.other_columns()[suspect.column]]
        else:
            has = [name_of(suspect.text) in held for held in names]
        longest_first = sorted(itertools.compress(rows, has), key=_length, reverse=True)
        examples[suspect.name] = list({label: (text, label) for text, label in longest_first}.values())[-3:]
    return examples


def _length(row: tuple[str, str]) -> int:
    return len(row[0])


def remembering(logits: Logits) -> Logits:
    """An audit's parts try the model on many of the same rows."""
    known: dict[tuple[str, str], np.ndarray] = {}

    def of(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        rows = list(zip(premises, hypotheses, strict=True))
        if new := [row for row in dict.fromkeys(rows) if row not in known]:
            known.update(zip(new, logits(*map(list, zip(*new, strict=True))), strict=True))
        return np.array([known[row] for row in rows])

    return of


def _rivals(diagnosis: Diagnosis, suspect: Suspect) -> list[Suspect]:
    """The words that it may be swapped for. A named word is swapped only for another, and a user's list is all."""
    named = diagnosis.named
    if suspect in named:
        return named
    ordinary = [other for other in diagnosis.suspects if other.editable and not other.sign]
    return [] if diagnosis.asked else ordinary


def examine(diagnosis: Diagnosis, scored: EvalSet, labels: Sequence[str], logits: Logits) -> Diagnosis:
    """`scored` has the rows to try the model on, whose outputs are `labels`."""
    pairs = splits.sample(splits.shuffled(scored.pairs), ROWS_FOR_MODEL)
    scorer = Scorer(replace(scored, pairs=pairs, by=()), labels)

    def answer(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        return np.array(scorer.answers)[scorer.predictions(logits(premises, hypotheses))]

    answers = Answers(pairs, answer(pairs.premise, pairs.hypothesis), answer)
    right = answers.given == np.array(pairs.label)
    model = ModelFindings(
        len(pairs),
        float(right.mean()),
        {
            suspect.name: flips.of_suspect(answers, suspect, _rivals(diagnosis, suspect))
            for suspect in diagnosis.suspects
        },
        worst_slices(pairs, right, pairs.other_columns()),
        flips.of_harmless_edits(answers),
    )
    return replace(diagnosis, model=model)
