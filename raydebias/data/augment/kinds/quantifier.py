"""A training sentence and a less specific one, under a word that keeps entailment or turns it round."""

import re
from collections.abc import Callable, Iterator
from random import Random

from raydebias.data.augment.edits import less_specific, negated, subject_and_verb
from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation

_DETERMINER = re.compile(r"(an?|the|some|two|three|several) ", re.I)
_MOST_WORDS = 16

Frame = Callable[[str], str | None]  # puts a sentence under a quantifier or a negation


def _with_determiner(new: str) -> Frame:
    return lambda sentence: new + sentence[sentence.index(" ") :]


def _frames(sentence: str, in_subject: bool, seed: float) -> dict[bool, list[Frame]]:
    """The frames that keep the direction of entailment, under True, and those that turn it round, under False."""
    _, verb, _ = subject_and_verb(sentence) or ("", "", "")
    plural = verb in ("are", "were")
    keeping = ["Some", "Several", "At least two"] if plural else ["Some", "At least one"]
    turning = ["No", "No", "At most two" if plural else "Not one"]
    universal = "All" if plural else "Every"
    denied: list[Frame] = []
    if in_subject:  # "every" turns entailment round in its subject, and keeps it in its predicate
        turning.append(universal)
    else:
        keeping.append(universal)
        denied = [lambda text: negated(text, Random(seed))] * 3
    return {True: [str, str, *map(_with_determiner, keeping)], False: [*map(_with_determiner, turning), *denied]}


def quantifier(rows: Rows, random: Random) -> Iterator[Row]:
    """The four cases take turns, so that neither the word nor the length tells anything alone."""
    sentences = [text for text in dict.fromkeys(text for row in rows for text in row[:2]) if _DETERMINER.match(text)]
    made = 0
    for specific in random.sample(sentences, len(sentences)):
        parts = subject_and_verb(specific)
        general = less_specific(specific, random)
        if not (parts and general and subject_and_verb(general)) or len(specific.split()) > _MOST_WORDS:
            continue
        subject, verb, rest = parts
        if verb in ("can", "will") or " of " in subject or " and " in specific:
            continue
        keeps_direction = made % 4 < 2
        entailed = made % 2 == 0
        frames = _frames(specific, in_subject=general.endswith(rest), seed=random.random())
        frame = random.choice(frames[keeps_direction])
        first, second = (specific, general) if keeps_direction == entailed else (general, specific)
        made += 1
        yield str(frame(first)), str(frame(second)), "entailment" if entailed else "neutral"


DEFINITION = Transformation(quantifier, imitates=("med",))
