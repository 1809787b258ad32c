"""A training pair with its premise, its hypothesis or both negated. The new label follows from the old one."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from raydebias.data.augment.edits import is_plain, negated, subject_and_verb
from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation
from raydebias.data.pairs import words

_UNDER_A_DENIED_HYPOTHESIS = {"entailment": "contradiction", "contradiction": "entailment", "neutral": "neutral"}


def _about_the_same(premise: str, hypothesis: str) -> bool:
    """Whether the premise names the hypothesis's subject. Otherwise the verb may not be what decides the label."""
    parts = subject_and_verb(hypothesis)
    return bool(parts and set(words(parts[0])) - {"a", "an", "the"} <= set(words(premise)))


def _negations(row: Row, random: Random) -> Iterator[Row]:
    premise, hypothesis, label = row
    if label not in _UNDER_A_DENIED_HYPOTHESIS or not (is_plain(premise) and _about_the_same(premise, hypothesis)):
        return
    not_premise = negated(premise, random)
    not_hypothesis = str(negated(hypothesis, random))
    yield premise, not_hypothesis, _UNDER_A_DENIED_HYPOTHESIS[label]
    if not_premise and label == "entailment":
        yield not_hypothesis, premise, "contradiction"
        yield not_hypothesis, not_premise, "entailment"
    elif not_premise:
        yield not_premise, random.choice([hypothesis, not_hypothesis]), "neutral"


def negation(rows: Rows, random: Random) -> Iterator[Row]:
    """The labels take turns, so that "not" tells nothing."""
    by_label = defaultdict(list)
    for row in rows:
        for premise, hypothesis, label in _negations(row, random):
            by_label[label].append((premise, hypothesis, label))
    shuffled = [random.sample(label_rows, len(label_rows)) for label_rows in by_label.values()]
    for turn in zip(*shuffled, strict=False):
        yield from turn


DEFINITION = Transformation(negation, imitates=("negation",))
