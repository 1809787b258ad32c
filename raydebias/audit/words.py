"""Finds the words and phrases that say most about the label, and stars those that look out of place."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, takewhile

import numpy as np

from raydebias.audit.signs import AuditedRows, Occurrence, Sign, starts_text, terms
from raydebias.audit.stamps import stamp_pattern
from raydebias.audit.suspects import STRONG_CORRELATION, Suspect, strongest, suspect_of
from raydebias.data.artifacts import word_test
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, is_pattern, name_of, plain
from raydebias.data.shortcuts.editing import MAX_CHARACTERS
from raydebias.data.shortcuts.spans import Span, Spans
from raydebias.data.shortcuts.surroundings import NEARLY_ALL
from raydebias.data.word_breaks import characters, is_word, tokens

_MOST_UNSTARRED = 12
_MOST_WORDS_TRIED = 40
_MOST_MARKS_TRIED = 10
_ROWS_WITH_WORD = 200  # A word's span is learnt from this many rows that have it, and from some that do not.
_ROWS_WITHOUT_WORD = 300
# Many ordinary words, such as "very", can be left out of a sentence. So such a word must also be some times as strong
# as the ordinary word of this rank.
_TIMES_AS_STRONG = 1.75
_ORDINARY_RANK = 8
_NEARLY_THE_LABEL = 0.6  # a correlation


@dataclass(frozen=True)
class _Candidate:
    phrase: str
    rows: list[list[Occurrence]]  # the occurrences in each of a sample of the rows that have the phrase
    all_rows: int  # that the sample was drawn from

    def term_counts(self) -> Counter[str]:
        """Counts the rows in which the phrase's spans hold each term."""
        terms_by_row = (set().union(*(_terms_in(text, span) for text, span in row)) for row in self.rows)
        return Counter(term for row_terms in terms_by_row for term in row_terms)

    def rows_covered(self) -> dict[str, float]:
        """Estimates those counts for all the rows, from the sample."""
        return {term: count * self.all_rows / len(self.rows) for term, count in self.term_counts().items()}


def suspect_words(corpus: AuditedRows, asked: Sequence[str] = ()) -> list[Suspect]:
    """Lists suspects, strongest first. Words that the user `asked` for are listed whatever their strength."""
    candidates = {name_of(candidate.phrase): candidate for candidate in _candidates(corpus)}
    phrases = {name_of(word): word for word in asked}
    phrases |= {name: candidate.phrase for name, candidate in candidates.items()}
    if not phrases:
        return []
    phrases_by_row = _phrases_by_row(list(phrases.values()), corpus.pairs)
    test = word_test(corpus.pairs, contents=phrases_by_row)
    suspects = {name: suspect_of(test, index, phrases[name]) for index, name in enumerate(test.words)}
    signs = {name: corpus.sign(candidates[name].rows) for name in suspects if name in candidates}
    z_without_sign = sorted((suspects[name].z for name, sign in signs.items() if not sign), reverse=True)
    ordinary_z = max([corpus.test.threshold, *z_without_sign[_ORDINARY_RANK - 1 : _ORDINARY_RANK]])
    terms_of_marks = {term for name, sign in signs.items() if sign for term in candidates[name].term_counts()}

    def reason_for_star(name: str) -> str | None:
        suspect = suspects[name]
        sign = signs[name]
        correlation = suspect.correlation(len(corpus.pairs))
        if not sign:
            # Where every row starts with a tag, no row shows how a text starts without one.
            starts_its_rows = np.mean([any(map(starts_text, row)) for row in candidates[name].rows]) >= NEARLY_ALL
            is_tag = starts_its_rows and correlation > _NEARLY_THE_LABEL and corpus.always_starts_with(suspects.keys())
            return "every text starts with one of a few such words" if is_tag else None
        stands_out = correlation > STRONG_CORRELATION and suspect.z > _TIMES_AS_STRONG * ordinary_z
        if sign == Sign.INSERTED and not stands_out:
            return None
        rows_with_it = {row for row, names in enumerate(phrases_by_row) if name in names}
        is_evidence = sign != Sign.MARKUP and corpus.carries_meaning(rows_with_it, suspect.label, terms_of_marks)
        return None if is_evidence or suspect.z <= corpus.test.threshold else sign.value

    suspects |= {name: replace(suspects[name], sign=reason_for_star(name)) for name in signs}
    strongest_first = sorted(suspects, key=lambda name: -suspects[name].z)
    unstarred = [name for name in strongest_first if not suspects[name].sign]
    listed_without_star = {*map(name_of, asked), *unstarred[:_MOST_UNSTARRED]}
    return [suspects[name] for name in strongest_first if suspects[name].sign or name in listed_without_star]


def _phrases_by_row(phrases: Sequence[str], pairs: Pairs) -> list[set[str]]:
    finder = Phrases(phrases)
    return [{match.name for text in texts for match in finder.find(text)} for texts in pairs.texts()]


def _candidates(corpus: AuditedRows) -> list[_Candidate]:
    """Grows the strongest terms into phrases, and leaves out the terms that mostly lie in stronger ones' spans."""
    test = corpus.test
    z = test.z.max(axis=1).round(6)
    indices = sorted(strongest(test), key=lambda index: (-z[index], -len(test.words[index])))
    strong_terms = [test.words[index] for index in indices if len(test.words[index]) <= MAX_CHARACTERS]
    words = [term for term in strong_terms if is_word(term)]
    marks = [term for term in strong_terms if not is_word(term)]
    candidates = []
    rows_covered = defaultdict[str, float](float)  # in which a term lies in a candidate's span, as estimated

    def is_uncovered(term: str) -> bool:
        return 2 * rows_covered[term] <= corpus.row_counts[term]

    # A tag's brackets can be as strong as its word, or stronger, so words come first.
    for kind, most in ((words, _MOST_WORDS_TRIED), (marks, _MOST_MARKS_TRIED)):
        for term in islice(filter(is_uncovered, kind), most):
            rows_with_term = [row for row, row_terms in enumerate(corpus.terms) if term in row_terms]
            candidate = _candidate_from(term, rows_with_term, corpus)
            if candidate:
                candidates.append(candidate)
                for covered_term, count in candidate.rows_covered().items():
                    rows_covered[covered_term] += count
    # A number can come before its stamp's pattern, if its own spans were too few to show the stamp's shape.
    parts_of_stamps = {
        term
        for candidate in candidates
        if is_pattern(candidate.phrase)
        for term, count in candidate.rows_covered().items()
        if 2 * count > corpus.row_counts.get(term, 0)
    }
    return [candidate for candidate in candidates if candidate.phrase not in parts_of_stamps]


def _candidate_from(term: str, rows_with_term: Sequence[int], corpus: AuditedRows) -> _Candidate | None:
    rows = _occurrences(term, rows_with_term, corpus.pairs)
    if not rows:
        return None
    phrase = _phrase(rows)
    if stamp := _as_stamp(term, rows, corpus):
        return stamp
    if plain(phrase) != term:
        rows = _occurrences(phrase, rows_with_term, corpus.pairs) or rows
    return _Candidate(phrase, rows, len(rows_with_term))


def _as_stamp(term: str, rows: Sequence[Sequence[Occurrence]], corpus: AuditedRows) -> _Candidate | None:
    """Returns the pattern of the stamps that a term is part of, unless the term tells more, as a year can."""
    pattern = stamp_pattern([text[span.start : span.end] for row in rows for text, span in row])
    if not pattern:
        return None
    matches_by_row = _phrases_by_row([pattern], corpus.pairs)
    pattern_z = word_test(corpus.pairs, contents=matches_by_row).z.max()
    term_z = corpus.test.z[corpus.test.words.index(term)].max()
    if pattern_z < NEARLY_ALL * term_z:
        return None
    rows_with_stamp = [row for row, matches in enumerate(matches_by_row) if matches]
    return _Candidate(pattern, _occurrences(pattern, rows_with_stamp, corpus.pairs), len(rows_with_stamp))


def _occurrences(phrase: str, rows_with_it: Sequence[int], pairs: Pairs) -> list[list[Occurrence]]:
    """Finds the phrase's spans in a sample of the rows that have it."""

    def texts(row: int) -> tuple[str, str]:
        return pairs.premise[row], pairs.hypothesis[row]

    sampled_rows = rows_with_it[:: 1 + len(rows_with_it) // _ROWS_WITH_WORD]
    other_rows = _first_rows_outside(set(rows_with_it), len(pairs))
    spans = Spans([phrase], (text for row in (*sampled_rows, *other_rows) for text in texts(row)))
    by_row = ([(text, span) for text in texts(row) for span in spans.find(text)] for row in sampled_rows)
    return [occurrences for occurrences in by_row if occurrences]


def _first_rows_outside(excluded: Collection[int], all_rows: int) -> Iterator[int]:
    return islice((row for row in range(all_rows) if row not in excluded), _ROWS_WITHOUT_WORD)


def _terms_in(text: str, span: Span) -> set[str]:
    cut = tokens(text)
    overlapping = cut.keys[bisect.bisect_right(cut.ends, span.start) : bisect.bisect_left(cut.starts, span.end)]
    return terms(text[span.start : span.end]).union(overlapping)


def _phrase(rows: Sequence[Sequence[Occurrence]]) -> str:
    """Returns the word with the words beside it that its span nearly always has. Marks come back with the span."""
    counts = Counter[str]()
    first_spellings: dict[str, str] = {}
    for row in rows:
        in_row = {plain(phrase): phrase for text, span in row for phrase in _extensions(text, span)}
        counts.update(in_row.keys())
        first_spellings = in_row | first_spellings
    usual = [key for key, count in counts.items() if count >= NEARLY_ALL * len(rows) and len(key) <= MAX_CHARACTERS]
    longest = max(usual, key=len) if usual else counts.most_common(1)[0][0]
    written = " ".join(first_spellings[longest].split())
    return written.lower() if len(written.lower()) == len(written) else written  # İ has no lower case of one letter


def _extensions(text: str, span: Span) -> Iterator[str]:
    """Yields each run of words in the span that includes the span's own word."""
    cut = tokens(text)
    match = span.match

    def nearest_words(places: Sequence[int]) -> Iterator[int]:
        return takewhile(lambda place: is_word(cut.keys[place]), places)

    before = [place for place in range(len(cut.keys)) if span.start <= cut.starts[place] < match.start]
    after = [place for place in range(len(cut.keys)) if match.end < cut.ends[place] <= span.end]
    starts = [match.start, *(cut.starts[place] for place in nearest_words(before[::-1]))]
    ends = [match.end, *(cut.ends[place] for place in nearest_words(after))]
    if len(ends) > 1 and cut.starts[after[0]] == match.end:
        # In a script without spaces, ICU may have joined the end of a name to the next word.
        last_end = ends[-1]
        letter_ends = list(accumulate(map(len, characters(text[last_end:][:12])), initial=last_end))[1:]
        ends += [end for end in letter_ends if is_word(text[end - 2 : end]) and " " not in text[last_end:end]]
    return (text[start:end] for start in starts for end in ends)
