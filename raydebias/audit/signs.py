"""Whether a word is a mark that was added to the text, or a part of its sentences. Strength plays no part here."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import StrEnum
from functools import cached_property

import numpy as np

from raydebias.audit.forms import CASE_AND_SPACING, Form
from raydebias.data.artifacts import WordTest, word_test
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import plain
from raydebias.data.shortcuts.marks import is_enclosed, is_full_stop, is_punctuation, starts_clause
from raydebias.data.shortcuts.spans import Span
from raydebias.data.shortcuts.surroundings import NEARLY_ALL
from raydebias.data.word_breaks import is_word, tokens

_ROWS_FOR_GRAMMAR, _LEAST_ROWS = 2000, 10
_AS_WELL, _SOME_GRAMMAR = 0.5, 0.2
_LESS_EVIDENCE, _CLEAR_Z = 0.3, 3  # the first is in standard deviations
_BREAK = ""  # between sentences, and at each end of a text
Occurrence = tuple[str, Span]  # with its text


class Sign(StrEnum):
    MARKUP = "marks set it off from the text"
    STARTS = "it nearly always starts the text, and stands outside the sentence"
    ENDS = "it nearly always ends the text, and stands outside the sentence"
    SENTENCE = "it is a fixed sentence of its own"
    INSERTED = "it has no place in its sentences, which read as usual without it"


def terms(text: str) -> set[str]:
    """A text's words and emoji, and its runs of other marks, such as :)."""
    cut = tokens(text)
    held, run = set(cut.keys), ""
    for place, key in enumerate(cut.keys):
        if len(key) == 1 and key.isascii() and not key.isalnum() and (run or not is_full_stop(key)):
            run += key
            if place + 1 < len(cut.keys) and cut.touch(place, place + 1):
                continue
        if run:
            held.add(run)
        run = ""
    return held


def terms_of(pairs: Pairs) -> list[set[str]]:
    return [terms(premise) | terms(hypothesis) for premise, hypothesis in pairs.texts()]


def _keys(text: str) -> list[str]:
    return [_BREAK if is_full_stop(key) else key for key in tokens(text).keys]


class AuditedRows:
    """A set's rows, with what is usual in them."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, self.terms = pairs, terms_of(pairs)

    @cached_property
    def test(self) -> WordTest:
        return word_test(self.pairs, contents=self.terms)

    @cached_property
    def rows_with(self) -> dict[str, int]:
        return dict(zip(self.test.words, self.test.n.tolist(), strict=True))

    def _outer_words(self, order: Callable[[list[str]], Iterable[str]]) -> list[set[str]]:
        def outer(text: str) -> Iterable[str]:
            return itertools.islice(filter(is_word, order(tokens(text).keys)), 1)

        return [{word for text in texts for word in outer(text)} for texts in self.pairs.texts()]

    @cached_property
    def first_words(self) -> list[set[str]]:
        return self._outer_words(iter)

    @cached_property
    def last_words(self) -> list[set[str]]:
        return self._outer_words(reversed)

    @cached_property
    def with_form(self) -> dict[Form, set[int]]:
        """The rows that have each kind of letter case and spacing."""
        return {form: set(np.flatnonzero(form.rows(self.pairs.hypothesis)).tolist()) for form in CASE_AND_SPACING}

    def always_starts_with(self, phrases: Collection[str]) -> bool:
        """Whether nearly every single text or hypothesis starts with one of these."""
        starts = tuple(phrases)
        count = sum(plain(text[:200]).startswith(starts) for text in self.pairs.hypothesis)
        return count >= NEARLY_ALL * len(self.pairs)

    @cached_property
    def _neighbours(self) -> Counter[tuple[str, str]]:
        rows = self.pairs.texts()[:: 1 + len(self.pairs) // _ROWS_FOR_GRAMMAR]
        pairs = (pair for row in rows for text in row for pair in itertools.pairwise([_BREAK, *_keys(text), _BREAK]))
        return Counter(filter(any, pairs))

    @cached_property
    def _shares(self) -> dict[str, float]:
        counts = Counter[str]()
        for (first, _), count in self._neighbours.items():
            counts[first] += count
        return {key: count / math.sqrt(counts.total()) for key, count in counts.items()}

    def _fit(self, first: str, second: str, count: int) -> float:
        """The smoothed mutual information of two neighbours."""
        return math.log((count + 0.5) / (self._shares.get(first, 0) * self._shares.get(second, 0) + 0.5))

    @cached_property
    def _usual_fit(self) -> float:
        """Each pair of neighbours is left out of its own count."""
        total = sum(count * self._fit(*pair, count - 1) for pair, count in self._neighbours.items())
        return total / max(1, self._neighbours.total())

    def _closes_up(self, occurrences: Sequence[Occurrence]) -> bool:
        """Whether the words on each side of it fit together as well as neighbours usually do."""
        gaps = [
            ([_BREAK, *_keys(text[: span.start][-80:])][-1], [*_keys(text[span.end :][:80]), _BREAK][0])
            for text, span in occurrences
        ]
        fits = [self._fit(*gap, self._neighbours[gap]) if any(gap) else self._usual_fit for gap in gaps]
        return self._usual_fit > _SOME_GRAMMAR and bool(np.mean(fits) >= _AS_WELL * self._usual_fit)

    def sign(self, rows: Sequence[Sequence[Occurrence]]) -> Sign | None:
        """`rows` has a word's occurrences in each row that has any."""

        def usually(holds: Collection[Occurrence], share: float = NEARLY_ALL) -> bool:
            return sum(any(occurrence in holds for occurrence in row) for row in rows) >= share * len(rows)

        every = [occurrence for row in rows for occurrence in row]
        if all(is_punctuation(text[span.start : span.end]) for text, span in every):
            return None
        if usually(set(filter(_has_markup, every)), 0.5):
            return Sign.MARKUP
        if len(rows) < _LEAST_ROWS:
            return None
        for sign, is_there in {Sign.STARTS: starts_text, Sign.ENDS: _ends_text}.items():
            there = list(filter(is_there, every))
            if usually(set(there)) and (usually(set(filter(_is_clause, there))) or self._closes_up(there)):
                return sign
        if usually(set(filter(_is_sentence, every))):
            return Sign.SENTENCE
        return Sign.INSERTED if self._closes_up(every) else None

    def carries_meaning(self, having: Collection[int], label: str, marks: Collection[str]) -> bool:
        """Whether the label's rows that have a word show less other evidence than its other rows, and so need the word.

        `marks` has the terms that are no evidence.
        """
        test, column = self.test, self.test.labels.index(label)
        evidence = {
            test.words[word]: test.p[word, column] - test.p0[column]
            for word in np.flatnonzero(test.z.max(axis=1) > test.threshold)
            if test.words[word] not in marks
        }
        sides: dict[bool, list[float]] = {True: [], False: []}
        for row, held in enumerate(self.terms):
            if self.pairs.label[row] == label:
                sides[row in having].append(sum(evidence[term] for term in held if term in evidence))
        with_word, without = map(np.array, sides.values())
        if min(len(with_word), len(without)) < _LEAST_ROWS:
            return False
        error = np.sqrt(with_word.var() / len(with_word) + without.var() / len(without))
        return bool(without.mean() - with_word.mean() > max(_CLEAR_Z * error, _LESS_EVIDENCE * without.std(), 1e-9))


def _has_markup(occurrence: Occurrence) -> bool:
    text, span = occurrence
    if is_enclosed(text[span.match.start : span.match.end]) or text[span.start : span.end].isspace():
        return True
    around = tokens(f"{text[span.start : span.match.start]} {text[span.match.end : span.end]}").keys
    return any(not (is_word(key) or is_punctuation(key) or key in "-'\"“”") for key in around)


def starts_text(occurrence: Occurrence) -> bool:
    text, span = occurrence
    return not is_word(text[: span.start])


def _ends_text(occurrence: Occurrence) -> bool:
    text, span = occurrence
    return not is_word(text[span.end :])


def _is_clause(occurrence: Occurrence) -> bool:
    text, span = occurrence
    is_closed = not text[span.end - 1].isalnum() or _ends_text(occurrence)
    return starts_clause(text[: span.start]) and is_closed


def _is_sentence(occurrence: Occurrence) -> bool:
    text, span = occurrence
    before = text[: span.start].rstrip()
    is_closed = is_full_stop(text[span.end - 1]) or _ends_text(occurrence)
    return (not before or is_full_stop(before[-1])) and is_closed
