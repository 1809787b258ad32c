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
    acts = Clause(head, verb, inner)
    undergoes = Clause(inner, verb, head)
    pronoun = random.choice(("who", "that"))
    modifier, relative_clause = random.choice(
        [
            (f"{random.choice(PLACES)} {inner}", None),
            (f"{random.choice(PLACES)} {inner}", None),
            (f"{inflect(verb, 'VBG')} {inner}", None),
            (f"{pronoun} {acts.predicate(tense)}", acts),
            (f"{pronoun} {inner} {finite(verb, tense, inner.plural)}", undergoes),
            (f"and {inner}", None),
        ]
    )
    noun_phrase = f"{head} {modifier}"
    is_conjunction = modifier.startswith("and ")
    between = Clause(head, lexicon.verb_between_actors(random), third)
    if random.random() < 0.7:
        main = between if random.random() < 0.5 else lexicon.clause(random, head)
        agreeing = replace(main, subject=replace(head, plural=head.plural or is_conjunction))
        premise = f"{noun_phrase} {agreeing.predicate(tense)}"
        of_inner = replace(main, subject=inner)
    else:
        main = between.inverted()
        premise = f"{third} {finite(main.verb, tense, third.plural)} {noun_phrase}"
        of_inner = replace(main, object=inner)

    if is_conjunction:
        true_claims = [main, of_inner]
        false_claims = [replace(between, object=inner)]
    else:
        true_claims = [main]
        false_claims = [of_inner, of_inner]  # it is listed twice to be drawn more often
    if main.object in (head, third):
        false_claims.append(of_inner.inverted())
    if relative_clause and relative_clause.verb != main.verb:
        true_claims.append(relative_clause)
        false_claims.append(relative_clause.inverted())
    claim = random.choice(true_claims if entailed else false_claims)
    return Drawn(premise, shortened(claim, random).active(tense))


DEFINITION = recombined(phrase, "neutral")
