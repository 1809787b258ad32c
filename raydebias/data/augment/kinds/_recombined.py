"""Pairs built from the training sentences' actors and verbs. Entailed or not, they have nearly the same words."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random

from raydebias.data.augment.clauses import TENSES, Clause, find_clauses
from raydebias.data.augment.kinds._protocol import Row, Rows, Transformation
from raydebias.data.augment.lexicon import Lexicon
from raydebias.data.pairs import words

_REPEATS_TO_GIVE_UP = 200


@dataclass(frozen=True)
class Drawn:
    premise: str
    hypothesis: str


def shortened(clause: Clause, random: Random) -> Clause:
    """Drops some modifiers, whatever the label, so that length tells nothing."""
    subject = clause.subject.bare() if random.random() < 0.5 else clause.subject
    thing = clause.object.bare() if clause.object and random.random() < 0.5 else clause.object
    return replace(clause, subject=subject, object=thing, rest="" if thing and random.random() < 0.5 else clause.rest)


@functools.lru_cache(maxsize=1)
def _lexicon(rows: Rows) -> Lexicon:
    return Lexicon(find_clauses([*(row[1] for row in rows), *(row[0] for row in rows)]))


def recombined(draw: Callable[[Lexicon, Random, str, bool], Drawn], otherwise: str) -> Transformation:
    """`otherwise` is the label of a pair that is not entailed."""

    def by_turns(rows: Rows, random: Random) -> Iterator[Row]:
        lexicon, seen, repeats = _lexicon(rows), set[Drawn](), 0
        while lexicon.enough and repeats < _REPEATS_TO_GIVE_UP:
            entailed = len(seen) % 2 == 1
            drawn = draw(lexicon, random, random.choice(TENSES), entailed)
            if drawn in seen or words(drawn.premise) == words(drawn.hypothesis):
                repeats += 1
                continue
            seen.add(drawn)
            repeats = 0
            label = "entailment" if entailed else otherwise
            yield f"{drawn.premise.capitalize()}.", f"{drawn.hypothesis.capitalize()}.", label

    return Transformation(by_turns, imitates=("hans",))
