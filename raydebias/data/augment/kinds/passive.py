"""A clause in the other voice, with its roles kept or swapped."""

from random import Random

from raydebias.data.augment.kinds._recombined import Drawn, recombined, shortened
from raydebias.data.augment.lexicon import Lexicon


def passive(lexicon: Lexicon, random: Random, tense: str, entailed: bool) -> Drawn:
    clause = lexicon.transitive(random)
    claim = shortened(clause if entailed else clause.inverted(), random)
    if random.random() < 0.5:
        return Drawn(clause.active(tense), claim.passive(tense))
    return Drawn(clause.passive(tense), claim.active(tense))


DEFINITION = recombined(passive, "contradiction")
