"""A data set's suspects, and what a model makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.audit import flips
from raydebias.audit.flips import Answers, Flips
from raydebias.audit.slices import Slices, worst_slices
from raydebias.audit.suspects import Suspect, suspect_values, suspect_words
from raydebias.data import splits
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, plain
from raydebias.data.task import EvalSet

ROWS_FOR_SUSPECTS, ROWS_FOR_MODEL = 50_000, 2000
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
    model: ModelFindings | None = None

    @property
    def out_of_place(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.sign]


def diagnose(pairs: Pairs, asked: Sequence[str]) -> Diagnosis:
    pairs = splits.sample(pairs, ROWS_FOR_SUSPECTS)
    words, values = suspect_words(pairs, asked), suspect_values(pairs, pairs.other_columns())
    as_words = {word.text for word in words}
    values = [value for value in values if not (value.editable and plain(value.text) in as_words)]
    suspects = sorted([*words, *values], key=lambda suspect: -suspect.z)
    texts = list(map(flips.shown, pairs.texts()))
    return Diagnosis(len(pairs), suspects, {suspect.name: _examples(suspect, pairs, texts) for suspect in suspects})


def _examples(suspect: Suspect, pairs: Pairs, texts: list[str]) -> list[tuple[str, str]]:
    """The shortest row of each label that has it."""
    if suspect.column:
        has = (cell == suspect.text for cell in pairs.other_columns()[suspect.column])
    else:
        has = map(Phrases([suspect.text]).is_in, texts)  # type: ignore[assignment]
    rows = sorted(((text, label) for text, label, own in zip(texts, pairs.label, has, strict=True) if own), key=_length)
    return list({label: (text, label) for text, label in reversed(rows)}.values())[-3:]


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


def examine(found: Diagnosis, scored: EvalSet, labels: Sequence[str], logits: Logits) -> Diagnosis:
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
        {suspect.name: flips.of_suspect(answers, suspect, found.suspects) for suspect in found.suspects},
        worst_slices(pairs, right, pairs.other_columns()),
        flips.of_harmless_edits(answers),
    )
    return replace(found, model=model)
