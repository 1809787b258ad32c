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
    """Not "a man is helping a man", which says the same both ways round."""
    return clause.object is not None and lemma(clause.object.noun) != lemma(clause.subject.noun)


class Lexicon:
    """Each draw picks a noun or verb first and then a use of it, or a third of all pairs would be about "the man"."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        transitive = [clause for clause in clauses if clause.object and clause.verb not in _UNFIT_VERBS]
        doing = Counter(lemma(clause.subject.noun) for clause in clauses)
        done_to = Counter(lemma(clause.object.noun) for clause in clauses if clause.object)
        acts = {noun for noun, n in doing.items() if n > 1 and n >= _LEAST_SHARE_AS_SUBJECT * (n + done_to[noun])}
        acts &= {lemma(clause.subject.noun) for clause in clauses if clause.subject.counted}
        self._actors: dict[str, list[Phrase]] = defaultdict(list)
        self._clauses = [clause for clause in clauses if lemma(clause.subject.noun) in acts]
        for clause in self._clauses:
            self._actors[lemma(clause.subject.noun)].append(clause.subject)
        self._nouns = list(self._actors)
        self._transitive = [
            clause for clause in transitive if lemma(clause.subject.noun) in acts and _invertible(clause)
        ]
        uses = Counter(clause.verb for clause in transitive)
        on_actors = Counter(clause.verb for clause in transitive if clause.object and lemma(clause.object.noun) in acts)
        self._verbs = [verb for verb, n in on_actors.items() if n >= _LEAST_ACTOR_OBJECTS * uses[verb]]

    @property
    def enough(self) -> bool:
        return len(self._nouns) >= 3 and bool(self._verbs and self._transitive)

    def actors(self, random: Random, count: int) -> list[Phrase]:
        """All with different nouns."""
        return [random.choice(self._actors[noun]) for noun in random.sample(self._nouns, count)]

    def verb_between_actors(self, random: Random) -> str:
        return random.choice(self._verbs)

    def clause(self, random: Random, subject: Phrase) -> Clause:
        return replace(random.choice(self._clauses), subject=subject)

    def transitive(self, random: Random) -> Clause:
        """A training sentence, or two of their actors, since "the hat wears the man" is false whatever the premise."""
        if random.random() < 0.3:
            return random.choice(self._transitive)
        subject, other = self.actors(random, 2)
        return Clause(subject, self.verb_between_actors(random), other)
