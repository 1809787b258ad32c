"""Finds simple clauses in sentences by rule, and says them again in any tense or voice."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

TENSES = ("present progressive", "present", "past progressive", "past")

_ARTICLES = ("a", "an", "the", "some")
COUNTS = ("two", "three", "four", "five", "six")
PREPOSITIONS = (
    "in", "on", "at", "with", "near", "inside", "outside", "through", "across", "along", "around", "under", "into",
    "from", "behind", "during",
)  # fmt: skip
_PHRASE = rf"(?:(?:{'|'.join(_ARTICLES)}) (?:\w+ ){{0,2}}?\w+|(?:{'|'.join(COUNTS)}) (?:\w+ ){{0,2}}?\w+)"
_SENTENCE = re.compile(rf"({_PHRASE}) (is|are|was|were) (\w+ing)((?: [a-z]+){{0,8}})\.?", re.ASCII)
_OBJECT = re.compile(rf"({_PHRASE})(?: ((?:{'|'.join(PREPOSITIONS)}) \w+.*))?")
# With these, a predicate changes its meaning under another subject, or holds a second clause.
_UNSAFE = re.compile(
    r"\b(he|she|it|they|him|his|her|its|them|their|\w+sel(f|ves)|each|other|another|together|alone"
    r"|no|not|nothing|and|or|but|while|as|because|when|that|who|is|are|was|were|\w+ing)\b"
)
_NOT_IN_A_PHRASE = {*PREPOSITIONS, *_ARTICLES, "of", "to", "for", "by", "up", "down", "out", "off", "over"}
_COLLECTIVE = {"group", "couple", "crowd", "pair", "lot", "bunch", "family", "workers", "band"}


@dataclass(frozen=True)
class Phrase:
    """A noun phrase. It is always said with "the", so that two of them name two different things."""

    modifiers: tuple[str, ...]
    noun: str
    plural: bool
    counted: bool  # whether it was met with "a" or a number, as "the sun" and "the snow" are not

    def __str__(self) -> str:
        return " ".join(["the", *self.modifiers, self.noun])

    def bare(self) -> "Phrase":
        return replace(self, modifiers=())


@dataclass(frozen=True)
class Clause:
    """A subject, its verb, any object, and the words after those."""

    subject: Phrase
    verb: str  # its dictionary form
    object: Phrase | None = None
    rest: str = ""

    def predicate(self, tense: str) -> str:
        return _join(finite(self.verb, tense, self.subject.plural), self.object, self.rest)

    def active(self, tense: str) -> str:
        return _join(self.subject, self.predicate(tense))

    def passive(self, tense: str) -> str:
        assert self.object
        being = "being" if tense.endswith("progressive") else ""
        return _join(
            self.object, _be(tense, self.object.plural), being, inflect(self.verb, "VBN"), "by", self.subject, self.rest
        )

    def inverted(self) -> "Clause":
        assert self.object
        return replace(self, subject=self.object, object=self.subject)


def _join(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)


def _be(tense: str, plural: bool) -> str:
    if tense.startswith("past"):
        return "were" if plural else "was"
    return "are" if plural else "is"


def finite(verb: str, tense: str, plural: bool) -> str:
    if tense.endswith("progressive"):
        return f"{_be(tense, plural)} {inflect(verb, 'VBG')}"
    if tense == "past":
        return inflect(verb, "VBD")
    return inflect(verb, "VBP" if plural else "VBZ")


@functools.cache
def inflect(verb: str, tag: str) -> str:
    """The form of a verb that a Penn Treebank tag names, such as VBG for "holding"."""
    import lemminflect

    return lemminflect.getInflection(verb, tag)[0]


@functools.cache
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """A word's dictionary forms, for each part of speech that it can be."""
    import lemminflect

    return lemminflect.getAllLemmas(word)


def lemma(noun: str) -> str:
    return "person" if noun == "people" else lemmas(noun)["NOUN"][-1]


def _phrase(text: str) -> Phrase | None:
    words = text.split()
    *modifiers, noun = words[1:] if words[0] in _ARTICLES else words
    if "NOUN" not in lemmas(noun) or "ADV" in lemmas(noun) or not _NOT_IN_A_PHRASE.isdisjoint([*modifiers, noun]):
        return None
    if not all(lemmas(word).keys() & {"ADJ", "NOUN"} for word in modifiers):
        return None
    return Phrase(tuple(modifiers), noun, plural=lemma(noun) != noun, counted=not text.startswith(("the ", "some ")))


def parse(sentence: str) -> Clause | None:
    """Reads "A man is holding a dog in a park", and gives up on anything much harder."""
    match = _SENTENCE.fullmatch(sentence.lower())
    if not match:
        return None
    subject_text, auxiliary, participle, rest = match.groups()
    subject = _phrase(subject_text)
    verbs = lemmas(participle).get("VERB")
    rest = rest.strip()
    if not (subject and verbs) or verbs[0] in ("be", participle) or _UNSAFE.search(rest):
        return None
    if subject.plural != (auxiliary in ("are", "were")) or lemma(subject.noun) in _COLLECTIVE:
        return None
    object_match = _OBJECT.fullmatch(rest)
    if object_match and (direct_object := _phrase(object_match[1])):
        return Clause(subject, verbs[0], direct_object, object_match[2] or "")
    return Clause(subject, verbs[0], None, rest)


def find_clauses(sentences: Iterable[str]) -> list[Clause]:
    return list(dict.fromkeys(filter(None, map(parse, dict.fromkeys(sentences)))))
