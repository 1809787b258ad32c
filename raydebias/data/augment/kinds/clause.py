"""A clause inside a sentence that does or does not commit to it."""

from random import Random

from raydebias.data.augment.clauses import finite
from raydebias.data.augment.kinds._recombined import Drawn, recombined
from raydebias.data.augment.lexicon import Lexicon

# Each table has the words that commit to the clause under True, and those that do not under False.
# A test checks that HANS uses none of these words, apart from "and", "or" and "doubt".
VERBS = {
    True: ("realize", "notice", "discover", "regret", "reveal"),
    False: ("suspect", "imagine", "dream", "pretend", "guess", "doubt", "fear"),
}
OPENINGS = {
    True: ("evidently", "indeed", "luckily", "undoubtedly", "sadly", "it is true that"),
    False: ("perhaps", "possibly", "allegedly", "conceivably", "it is doubtful that", "it is rumored that"),
}
LINKS = {
    True: ("{}, and {}", "{}, but {}", "{}, so {}", "whereas {}, {}", "{}, yet {}"),
    False: ("{}, or {}", "either {} or {}", "provided {}, {}", "supposing {}, {}", "assuming {}, {}"),
}


def clause(lexicon: Lexicon, random: Random, tense: str, entailed: bool) -> Drawn:
    first, second = (lexicon.clause(random, actor) for actor in lexicon.actors(random, 2))
    claim = first.active(tense)
    thinker = second.subject
    attitude = finite(random.choice(VERBS[entailed]), tense.split()[0], thinker.plural)
    premises = [
        f"{thinker} {attitude} that {claim}",
        f"{random.choice(OPENINGS[entailed])} {claim}",
        random.choice(LINKS[entailed]).format(*random.sample([claim, second.active(tense)], 2)),
    ]
    return Drawn(random.choice(premises), claim)


DEFINITION = recombined(clause, "neutral")
