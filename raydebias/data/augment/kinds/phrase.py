"""A noun phrase holds a second actor. What is said of the first may or may not be true of that one."""

from dataclasses import replace
from random import Random

from raydebias.data.augment.clauses import Clause, finite, inflect
from raydebias.data.augment.kinds._recombined import Drawn, recombined, shortened
from raydebias.data.augment.lexicon import Lexicon

# A test checks that HANS uses none of these words.
PLACES = ("beside", "with", "opposite", "alongside", "across from", "closest to")


def phrase(lexicon: Lexicon, random: Random, tense: str, entailed: bool) -> Drawn:
    head, inner, third = lexicon.actors(random, 3)
    verb = lexicon.verb_between_actors(random)
    acts, undergoes = Clause(head, verb, inner), Clause(inner, verb, head)
    pronoun = random.choice(("who", "that"))
    modifier, within = random.choice(
        [
            (f"{random.choice(PLACES)} {inner}", None),
            (f"{random.choice(PLACES)} {inner}", None),
            (f"{inflect(verb, 'VBG')} {inner}", None),
            (f"{pronoun} {acts.predicate(tense)}", acts),
            (f"{pronoun} {inner} {finite(verb, tense, inner.plural)}", undergoes),
            (f"and {inner}", None),
        ]
    )
    whole, joined = f"{head} {modifier}", modifier.startswith("and ")
    between = Clause(head, lexicon.verb_between_actors(random), third)
    if random.random() < 0.7:
        main = between if random.random() < 0.5 else lexicon.clause(random, head)
        agreeing = replace(main, subject=replace(head, plural=head.plural or joined))
        premise, of_inner = f"{whole} {agreeing.predicate(tense)}", replace(main, subject=inner)
    else:
        main = between.inverted()
        premise, of_inner = f"{third} {finite(main.verb, tense, third.plural)} {whole}", replace(main, object=inner)

    true, false = [main], [replace(between, object=inner)] if joined else [of_inner, of_inner]
    if joined:
        true.append(of_inner)
    if main.object in (head, third):
        false.append(of_inner.inverted())
    if within and within.verb != main.verb:
        true.append(within)
        false.append(within.inverted())
    return Drawn(premise, shortened(random.choice(true if entailed else false), random).active(tense))


DEFINITION = recombined(phrase, "neutral")
