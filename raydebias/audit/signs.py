"""Tells whether a word is a mark that was added to the text, or a part of its sentences. Strength plays no part."""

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

_ROWS_FOR_GRAMMAR = 2000
_LEAST_ROWS = 10
_CONTEXT_CHARACTERS = 80
_AS_WELL = 0.5  # the share of the usual fit between neighbours that a closed gap must have
_SOME_GRAMMAR = 0.2  # Below this usual fit, the order of a set's words says too little to judge by.
_LESS_EVIDENCE = 0.3  # in standard deviations
_CLEAR_Z = 3
_BREAK = ""  # stands between sentences, and at each end of a text
Occurrence = tuple[str, Span]  # a text, and a span in it


class Sign(StrEnum):
    MARKUP = "marks set it off from the text"
    STARTS = "it nearly always starts the text, and stands outside the sentence"
    ENDS = "it nearly always ends the text, and stands outside the sentence"
    SENTENCE = "it is a fixed sentence of its own"
    INSERTED = "it has no place in its sentences, which read as usual without it"


def terms(text: str) -> set[str]:
    """Returns a text's words and emoji, and its runs of other marks, such as :)."""
    cut = tokens(text)
    text_terms = set(cut.keys)
    run_of_marks = ""
    for place, key in enumerate(cut.keys):
        is_mark = len(key) == 1 and key.isascii() and not key.isalnum()
        if is_mark and (run_of_marks or not is_full_stop(key)):
            run_of_marks += key
            if place + 1 < len(cut.keys) and cut.touch(place, place + 1):
                continue
        if run_of_marks:
            text_terms.add(run_of_marks)
        run_of_marks = ""
    return text_terms


def terms_of(pairs: Pairs) -> list[set[str]]:
    return [terms(premise) | terms(hypothesis) for premise, hypothesis in pairs.texts()]


def _keys(text: str) -> list[str]:
    return [_BREAK if is_full_stop(key) else key for key in tokens(text).keys]


class _Grammar:
    """How well two words fit as neighbours, going by a sample of a set's rows."""

    def __init__(self, pairs: Pairs) -> None:
        rows = pairs.texts()[:: 1 + len(pairs) // _ROWS_FOR_GRAMMAR]
        bigrams = (pair for row in rows for text in row for pair in itertools.pairwise([_BREAK, *_keys(text), _BREAK]))
        self._bigram_counts = Counter(filter(any, bigrams))
        word_counts = Counter[str]()
        for (first, _), count in self._bigram_counts.items():
            word_counts[first] += count
        # The product of two words' weights is how often chance would make them neighbours.
        root_of_total = math.sqrt(word_counts.total())
        self._weights = {word: count / root_of_total for word, count in word_counts.items()}
        self._total_fit = self._summed_fit(self._bigram_counts)

    def _fit(self, first: str, second: str, count: int) -> float:
        """Returns the smoothed mutual information of two words that were neighbours `count` times."""
        return math.log((count + 0.5) / (self._weights.get(first, 0) * self._weights.get(second, 0) + 0.5))

    def _summed_fit(self, bigrams: Iterable[tuple[str, str]]) -> float:
        """Each occurrence of a bigram is left out of its own count."""
        counts = self._bigram_counts
        return sum(counts[bigram] * self._fit(*bigram, counts[bigram] - 1) for bigram in bigrams)

    def _usual_fit(self, occurrences: Sequence[Occurrence]) -> float:
        """Returns the mean fit of neighbours, other than the pieces of the word that is being judged.

        Those pieces fit each other perfectly, so a common word that ICU cuts up would raise its own bar.
        """
        spellings = {text[span.match.start : span.match.end] for text, span in occurrences}
        inner = {bigram for spelling in spellings for bigram in itertools.pairwise(_keys(spelling))}
        counted = sorted(inner & self._bigram_counts.keys())
        other_bigrams = self._bigram_counts.total() - sum(self._bigram_counts[bigram] for bigram in counted)
        return (self._total_fit - self._summed_fit(counted)) / max(1, other_bigrams)

    def closes_up(self, occurrences: Sequence[Occurrence]) -> bool:
        """Says whether the words on each side of the spans fit together about as well as neighbours usually do."""
        usual_fit = self._usual_fit(occurrences)
        fits = []
        for text, span in occurrences:
            before = [_BREAK, *_keys(text[: span.start][-_CONTEXT_CHARACTERS:])][-1]
            after = [*_keys(text[span.end :][:_CONTEXT_CHARACTERS]), _BREAK][0]
            is_whole_sentence = before == after == _BREAK
            fits.append(
                usual_fit if is_whole_sentence else self._fit(before, after, self._bigram_counts[before, after])
            )
        return usual_fit > _SOME_GRAMMAR and bool(np.mean(fits) >= _AS_WELL * usual_fit)


class AuditedRows:
    """A set's rows, with what is usual in them."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self.terms = terms_of(pairs)

    @cached_property
    def test(self) -> WordTest:
        return word_test(self.pairs, contents=self.terms)

    @cached_property
    def row_counts(self) -> dict[str, int]:
        """The number of rows that have each term."""
        return dict(zip(self.test.words, self.test.n.tolist(), strict=True))

    @cached_property
    def first_words(self) -> list[set[str]]:
        return self._outer_words(iter)

    @cached_property
    def last_words(self) -> list[set[str]]:
        return self._outer_words(reversed)

    def _outer_words(self, in_order: Callable[[list[str]], Iterable[str]]) -> list[set[str]]:
        def outer_word(text: str) -> Iterable[str]:
            return itertools.islice(filter(is_word, in_order(tokens(text).keys)), 1)

        return [{word for text in texts for word in outer_word(text)} for texts in self.pairs.texts()]

    @cached_property
    def rows_by_form(self) -> dict[Form, set[int]]:
        """The rows that have each kind of letter case and spacing."""
        texts = self.pairs.hypothesis
        return {form: set(np.flatnonzero(form.is_in_each(texts)).tolist()) for form in CASE_AND_SPACING}

    @cached_property
    def _grammar(self) -> _Grammar:
        return _Grammar(self.pairs)

    def always_starts_with(self, phrases: Collection[str]) -> bool:
        """Says whether nearly every single text or hypothesis starts with one of these."""
        beginnings = tuple(phrases)
        count = sum(plain(text[:200]).startswith(beginnings) for text in self.pairs.hypothesis)
        return count >= NEARLY_ALL * len(self.pairs)

    def sign(self, rows: Sequence[Sequence[Occurrence]]) -> Sign | None:
        """Finds a sign that a word is a mark. `rows` has the word's occurrences in each row that has any."""

        def cover_the_rows(chosen: Iterable[Occurrence], share: float = NEARLY_ALL) -> bool:
            chosen_set = set(chosen)
            return sum(not chosen_set.isdisjoint(row) for row in rows) >= share * len(rows)

        occurrences = [occurrence for row in rows for occurrence in row]
        if all(is_punctuation(text[span.start : span.end]) for text, span in occurrences):
            return None
        if cover_the_rows(filter(_has_markup, occurrences), share=0.5):
            return Sign.MARKUP
        if len(rows) < _LEAST_ROWS:
            return None
        for sign, is_at_edge in {Sign.STARTS: starts_text, Sign.ENDS: _ends_text}.items():
            at_edge = list(filter(is_at_edge, occurrences))
            if not cover_the_rows(at_edge):
                continue
            if cover_the_rows(filter(_is_clause, at_edge)) or self._grammar.closes_up(at_edge):
                return sign
        if cover_the_rows(filter(_is_sentence, occurrences)):
            return Sign.SENTENCE
        return Sign.INSERTED if self._grammar.closes_up(occurrences) else None

    def carries_meaning(self, rows_with_word: Collection[int], label: str, marks: Collection[str]) -> bool:
        """Says whether a label's rows that have a word show less other evidence than its other rows, and so need it.

        `marks` has the terms that are no evidence.
        """
        test = self.test
        label_index = test.labels.index(label)
        weights = {
            test.words[index]: test.p[index, label_index] - test.p0[label_index]
            for index in np.flatnonzero(test.z.max(axis=1) > test.threshold)
            if test.words[index] not in marks
        }
        evidence: dict[bool, list[float]] = {True: [], False: []}
        for row, row_terms in enumerate(self.terms):
            if self.pairs.label[row] == label:
                evidence[row in rows_with_word].append(sum(weights[term] for term in row_terms if term in weights))
        with_word = np.array(evidence[True])
        without = np.array(evidence[False])
        if min(len(with_word), len(without)) < _LEAST_ROWS:
            return False
        standard_error = np.sqrt(with_word.var() / len(with_word) + without.var() / len(without))
        least_gap = max(_CLEAR_Z * standard_error, _LESS_EVIDENCE * without.std(), 1e-9)
        return bool(without.mean() - with_word.mean() > least_gap)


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
