"""The training sentences' actors, verbs and clauses, to draw from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from raydebias.data.augment.clauses import Clause, Phrase, lemma

# Inverting these keeps the meaning, or they have no passive.
_UNFIT_VERBS = {"meet", "marry", "kiss", "hug", "embrace", "fight", "wrestle", "race", "date", "face", "play", "touch"}
_UNFIT_VERBS |= {"battle", "box", "have", "get", "go", "do", "become", "resemble"}
_LEAST_SHARE_AS_SUBJECT = 0.6  # of a noun's uses, for it to count as an actor
_LEAST_ACTOR_OBJECTS = 0.04  # of a verb's objects, for it to count as something that one actor does to another


def _invertible(clause: Clause) -> bool:
    """Whether a clause says something else once inverted. "A man is helping a man" does not."""
    return clause.object is not None and lemma(clause.object.noun) != lemma(clause.subject.noun)


def _actor_nouns(clauses: Sequence[Clause]) -> set[str]:
    """The countable nouns that are the subject of several clauses, and are seldom an object."""
    as_subject = Counter(lemma(clause.subject.noun) for clause in clauses)
    as_object = Counter(lemma(clause.object.noun) for clause in clauses if clause.object)
    countable = {lemma(clause.subject.noun) for clause in clauses if clause.subject.counted}
    return {
        noun
        for noun, uses in as_subject.items()
        if noun in countable and uses > 1 and uses >= _LEAST_SHARE_AS_SUBJECT * (uses + as_object[noun])
    }


class Lexicon:
    """Each draw picks a noun or verb first and then a use of it, or a third of all pairs would be about "the man"."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        actor_nouns = _actor_nouns(clauses)

        def is_actor(phrase: Phrase | None) -> bool:
            return phrase is not None and lemma(phrase.noun) in actor_nouns

        self._clauses = [clause for clause in clauses if is_actor(clause.subject)]
        self._actors: dict[str, list[Phrase]] = defaultdict(list)
        for clause in self._clauses:
            self._actors[lemma(clause.subject.noun)].append(clause.subject)
        self._nouns = list(self._actors)
        transitive = [clause for clause in clauses if clause.object and clause.verb not in _UNFIT_VERBS]
        self._transitive = [clause for clause in transitive if is_actor(clause.subject) and _invertible(clause)]
        all_uses = Counter(clause.verb for clause in transitive)
        uses_on_actors = Counter(clause.verb for clause in transitive if is_actor(clause.object))
        self._verbs = [verb for verb, uses in uses_on_actors.items() if uses >= _LEAST_ACTOR_OBJECTS * all_uses[verb]]

    @property
    def enough(self) -> bool:
        return len(self._nouns) >= 3 and bool(self._verbs and self._transitive)

    def actors(self, random: Random, count: int) -> list[Phrase]:
        """Draws that many actors, each with a different noun."""
        return [random.choice(self._actors[noun]) for noun in random.sample(self._nouns, count)]

    def verb_between_actors(self, random: Random) -> str:
        return random.choice(self._verbs)

    def clause(self, random: Random, subject: Phrase) -> Clause:
        return replace(random.choice(self._clauses), subject=subject)

    def transitive(self, random: Random) -> Clause:
        """Draws a clause with an object.

        Most join two actors, since an inversion such as "the hat wears the man" is false whatever the premise.
        """
        if random.random() < 0.3:
            return random.choice(self._transitive)
        subject, other = self.actors(random, 2)
        return Clause(subject, self.verb_between_actors(random), other)
