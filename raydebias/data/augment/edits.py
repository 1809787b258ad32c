"""Small edits to a whole natural sentence, by rule. Each gives None where its rule may not hold."""

import re
from random import Random

from raydebias.data.augment.clauses import COUNTS, PREPOSITIONS, lemmas

_DOWNWARD = re.compile(
    r"\b(no|not|nobody|no one|nothing|none|never|neither|without|only|all|every\w*|few|if|unless)\b|n't|cannot", re.I
)
_SECOND_CLAUSE = re.compile(r"\b(who|that|which|while|as|when|where|because)\b|[,;]")
_AUXILIARY = re.compile(r" (is|are|was|were|can|will)(?= )")
_PRESENT = re.compile(r"(?:an?|the) (?:\w+ )?(\w+) (\w+s)(?= )", re.I)
_ADJECTIVE = re.compile(r"\b(an?|the|his|her|their) (\w+) (\w+)\b", re.I)
_LAST_PHRASE = re.compile(rf" (?:{'|'.join(PREPOSITIONS)}) (?:an?|the|his|her|their)(?: \w+){{1,3}}(?=\.?$)")
_UNSAFE_ADJECTIVES = {"fake", "toy", "former", "same", "other", "front", "middle", "back", "top", "side", *COUNTS}


def is_plain(sentence: str) -> bool:
    """Whether it affirms, with no word that turns entailment round."""
    return not _DOWNWARD.search(sentence)


def _is(word: str, part_of_speech: str) -> bool:
    return part_of_speech in lemmas(word.lower())


def subject_and_verb(sentence: str) -> tuple[str, str, str] | None:
    """The words before the main clause's finite verb, that verb, and the rest."""
    simple, helped = _PRESENT.match(sentence), _AUXILIARY.search(sentence)
    if helped:
        start, end = helped.span(1)
    elif simple and _is(simple[1], "NOUN") and not _is(simple[1], "ADJ") and _is(simple[2], "VERB"):
        start, end = simple.span(2)
    else:
        return None
    subject = sentence[: start - 1]
    unsure = subject.lower() in ("there", "it", "this") or _SECOND_CLAUSE.search(subject)
    return None if unsure or not is_plain(sentence) else (subject, sentence[start:end], sentence[end:])


def negated(sentence: str, random: Random) -> str | None:
    if not (parts := subject_and_verb(sentence)):
        return None
    subject, verb, rest = parts
    if not _AUXILIARY.match(f" {verb} "):
        verb, rest = "does", f" {lemmas(verb.lower())['VERB'][0]}{rest}"
    short = verb not in ("can", "will") and random.random() < 0.25
    return subject + " " + verb + ("n't" if short else " not") + rest


def less_specific(text: str, random: Random) -> str | None:
    """Without one adjective, or without its last prepositional phrase."""
    options = []
    for found in _ADJECTIVE.finditer(text):
        before, adjective, noun = found.groups()
        only_a_noun = _is(noun, "NOUN") and not noun.endswith("ing") and noun not in PREPOSITIONS
        if _is(adjective, "ADJ") and adjective not in _UNSAFE_ADJECTIVES and only_a_noun:
            if before.lower() in ("a", "an"):
                before = before[0] + "n" * (noun[0] in "aeiou")
            options.append(f"{text[: found.start()]}{before} {noun}{text[found.end() :]}")
    if (last := _LAST_PHRASE.search(text)) and (kept := text[: last.start()].split()):
        whole = kept[-1].endswith("ing") or (_is(kept[-1], "NOUN") and not _is(kept[-1], "ADV"))
        options += [text[: last.start()] + text[last.end() :]] * (whole and len(kept) > 2)
    return random.choice(options) if options else None
