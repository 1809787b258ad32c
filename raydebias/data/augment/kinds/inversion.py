"""The subject and the object change places."""

from random import Random

from raydebias.data.augment.kinds._recombined import Drawn, recombined, shortened
from raydebias.data.augment.lexicon import Lexicon


def inversion(lexicon: Lexicon, random: Random, tense: str, entailed: bool) -> Drawn:
    clause = lexicon.transitive(random)
    claim = shortened(clause, random)
    return Drawn(clause.active(tense), (claim if entailed else claim.inverted()).active(tense))


DEFINITION = recombined(inversion, "contradiction")
