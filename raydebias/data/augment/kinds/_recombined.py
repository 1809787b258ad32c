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
    direct_object = clause.object.bare() if clause.object and random.random() < 0.5 else clause.object
    rest = "" if direct_object and random.random() < 0.5 else clause.rest
    return replace(clause, subject=subject, object=direct_object, rest=rest)


@functools.lru_cache(maxsize=1)
def _lexicon(rows: Rows) -> Lexicon:
    hypotheses = [hypothesis for _, hypothesis, _ in rows]
    premises = [premise for premise, _, _ in rows]
    return Lexicon(find_clauses(hypotheses + premises))


def recombined(draw: Callable[[Lexicon, Random, str, bool], Drawn], otherwise: str) -> Transformation:
    """A transformation whose pairs are by turns not entailed, with the label `otherwise`, and entailed."""

    def by_turns(rows: Rows, random: Random) -> Iterator[Row]:
        lexicon = _lexicon(rows)
        seen: set[Drawn] = set()
        repeats = 0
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
