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
    """Whether a sentence affirms, with no word that turns entailment round."""
    return not _DOWNWARD.search(sentence)


def _can_be(word: str, part_of_speech: str) -> bool:
    return part_of_speech in lemmas(word.lower())


def subject_and_verb(sentence: str) -> tuple[str, str, str] | None:
    """The words before the main clause's finite verb, that verb, and the rest."""
    auxiliary = _AUXILIARY.search(sentence)
    present = _PRESENT.match(sentence)
    if auxiliary:
        start, end = auxiliary.span(1)
    elif present and _can_be(present[1], "NOUN") and not _can_be(present[1], "ADJ") and _can_be(present[2], "VERB"):
        start, end = present.span(2)
    else:
        return None
    subject = sentence[: start - 1]
    is_doubtful = subject.lower() in ("there", "it", "this") or _SECOND_CLAUSE.search(subject)
    if is_doubtful or not is_plain(sentence):
        return None
    return subject, sentence[start:end], sentence[end:]


def negated(sentence: str, random: Random) -> str | None:
    parts = subject_and_verb(sentence)
    if not parts:
        return None
    subject, verb, rest = parts
    if not _AUXILIARY.match(f" {verb} "):
        rest = f" {lemmas(verb.lower())['VERB'][0]}{rest}"
        verb = "does"
    is_contracted = verb not in ("can", "will") and random.random() < 0.25
    return subject + " " + verb + ("n't" if is_contracted else " not") + rest


def less_specific(text: str, random: Random) -> str | None:
    """The text without one adjective, or without its last prepositional phrase."""
    options = []
    for match in _ADJECTIVE.finditer(text):
        determiner, adjective, noun = match.groups()
        is_noun = _can_be(noun, "NOUN") and not noun.endswith("ing") and noun not in PREPOSITIONS
        if _can_be(adjective, "ADJ") and adjective not in _UNSAFE_ADJECTIVES and is_noun:
            if determiner.lower() in ("a", "an"):
                determiner = determiner[0] + ("n" if noun[0] in "aeiou" else "")
            options.append(f"{text[: match.start()]}{determiner} {noun}{text[match.end() :]}")
    last_phrase = _LAST_PHRASE.search(text)
    kept = text[: last_phrase.start()].split() if last_phrase else []
    if last_phrase and len(kept) > 2:
        ends_well = kept[-1].endswith("ing") or (_can_be(kept[-1], "NOUN") and not _can_be(kept[-1], "ADV"))
        if ends_well:
            options.append(text[: last_phrase.start()] + text[last_phrase.end() :])
    return random.choice(options) if options else None
