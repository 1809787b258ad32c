"""A training sentence and a less specific one, under a word that keeps entailment or turns it round."""

import re
from collections.abc import Callable, Iterator
from random import Random

from raydebias.data.augment.edits import less_specific, negated, subject_and_verb
from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation

_DETERMINER = re.compile(r"(an?|the|some|two|three|several) ", re.I)
_MOST_WORDS = 16

Frame = Callable[[str], str | None]


def _with_determiner(new: str) -> Frame:
    return lambda sentence: new + sentence[sentence.index(" ") :]


def _frames(sentence: str, in_subject: bool, seed: float) -> dict[bool, list[Frame]]:
    """By whether they keep the direction."""
    _, verb, _ = subject_and_verb(sentence) or ("", "", "")
    plural = verb in ("are", "were")
    keeping = ["Some", "Several", "At least two"] if plural else ["Some", "At least one"]
    turning = ["No", "No", "At most two" if plural else "Not one"]
    (turning if in_subject else keeping).append("All" if plural else "Every")
    denied: list[Frame] = [lambda text: negated(text, Random(seed))] * (0 if in_subject else 3)
    return {True: [str, str, *map(_with_determiner, keeping)], False: [*map(_with_determiner, turning), *denied]}


def quantifier(rows: Rows, random: Random) -> Iterator[Row]:
    """The four cases take turns, so that neither the word nor the length tells anything alone."""
    sentences = [text for text in dict.fromkeys(text for row in rows for text in row[:2]) if _DETERMINER.match(text)]
    made = 0
    for specific in random.sample(sentences, len(sentences)):
        parts, general = subject_and_verb(specific), less_specific(specific, random)
        if not (parts and general and subject_and_verb(general)) or len(specific.split()) > _MOST_WORDS:
            continue
        if parts[1] in ("can", "will") or " of " in parts[0] or " and " in specific:
            continue
        keeps, entailed = made % 4 < 2, made % 2 == 0
        frame = random.choice(_frames(specific, general.endswith(parts[2]), random.random())[keeps])
        first, second = (specific, general) if keeps == entailed else (general, specific)
        made += 1
        yield str(frame(first)), str(frame(second)), "entailment" if entailed else "neutral"


DEFINITION = Transformation(quantifier, imitates=("med",))
