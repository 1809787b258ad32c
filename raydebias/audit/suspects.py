"""The words and forms that say most about the label, and which of them look out of place."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, takewhile

import numpy as np

from raydebias.audit import forms
from raydebias.audit.signs import AuditedRows, Occurrence, Sign, starts_text, terms
from raydebias.data.artifacts import WordTest, word_test
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, name_of, plain
from raydebias.data.shortcuts.editing import MAX_CHARACTERS
from raydebias.data.shortcuts.spans import Span, Spans
from raydebias.data.shortcuts.surroundings import NEARLY_ALL
from raydebias.data.word_breaks import characters, is_word, tokens

MOST_WORDS, _MOST_TRIED = 12, 40  # the first is of those without a star
_ROWS_WITH, _ROWS_WITHOUT = 200, 300
# Many ordinary words, such as "very", can be left out of a sentence. So such a word must also stand alone in strength.
_STRONG, _TIMES_THE_USUAL, _USUAL_RANK = 0.3, 1.75, 8
_NEARLY_THE_LABEL, _TELLING_LENGTH, _ALIKE = 0.6, 0.5, 0.5  # correlations
_TIMES_AS_LONG = 1.3


@dataclass(frozen=True)
class Suspect:
    text: str
    column: str | None  # of which it is a value
    editable: bool  # it is in the text
    rows: int
    label: str  # that it points to
    share: float  # of its rows that have that label
    usual_share: float  # of all rows
    z: float
    sign: str | None  # why it looks like a shortcut, and not like evidence
    form: str | None = None  # what its text, which is then a pattern, stands for

    @property
    def name(self) -> str:
        return self.form or (f"{self.column} = {self.text}" if self.column else self.text)


def strongest(test: WordTest) -> list[int]:
    z = test.z.max(axis=1)
    return [word for word in np.argsort(-z, kind="stable").tolist() if z[word] > test.threshold]


def suspect_of(test: WordTest, word: int, text: str) -> Suspect:
    label = int(test.z[word].argmax())
    shares = float(test.p[word, label]), float(test.p0[label]), float(test.z[word, label])
    return Suspect(text, None, True, int(test.n[word]), test.labels[label], *shares, None)


def correlation_of(suspect: Suspect, rows: int) -> float:
    return suspect.z / math.sqrt(max(1, rows - suspect.rows))


@dataclass(frozen=True)
class _Candidate:
    phrase: str
    rows: list[list[Occurrence]]  # a sample of those that have it

    @property
    def terms(self) -> Counter[str]:
        """The number of its rows in which its spans hold each."""
        held = (set().union(*(_terms_in(*occurrence) for occurrence in row)) for row in self.rows)
        return Counter(term for row in held for term in row)


def _terms_in(text: str, span: Span) -> set[str]:
    cut = tokens(text)
    overlapping = cut.keys[bisect.bisect_right(cut.ends, span.start) : bisect.bisect_left(cut.starts, span.end)]
    return terms(text[span.start : span.end]).union(overlapping)


def _occurrences(word: str, having: Sequence[int], pairs: Pairs) -> list[list[Occurrence]]:
    def texts(row: int) -> tuple[str, str]:
        return pairs.premise[row], pairs.hypothesis[row]

    sample, known = having[:: 1 + len(having) // _ROWS_WITH], set(having)
    others = islice((row for row in range(len(pairs)) if row not in known), _ROWS_WITHOUT)
    spans = Spans([word], (text for row in (*sample, *others) for text in texts(row)))
    rows = ([(text, span) for text in texts(row) for span in spans.find(text)] for row in sample)
    return list(filter(None, rows))


def _phrase(rows: Sequence[Sequence[Occurrence]]) -> str:
    """The word, with the words beside it that its span nearly always has. Marks come back with the span."""
    counts, spellings = Counter[str](), dict[str, str]()
    for row in rows:
        longer = {plain(text): text for occurrence in row for text in _extensions(*occurrence)}
        counts.update(longer.keys())
        spellings = longer | spellings
    usual = [key for key, count in counts.items() if count >= NEARLY_ALL * len(rows) and len(key) <= MAX_CHARACTERS]
    written = " ".join(spellings[max(usual or [counts.most_common(1)[0][0]], key=len)].split())
    return written.lower() if len(written.lower()) == len(written) else written  # İ has no lower case of one letter


def _extensions(text: str, span: Span) -> Iterator[str]:
    cut, match = tokens(text), span.match
    before = [place for place in range(len(cut.keys)) if span.start <= cut.starts[place] < match.start][::-1]
    after = [place for place in range(len(cut.keys)) if match.end < cut.ends[place] <= span.end]
    starts = [match.start, *(cut.starts[place] for place in takewhile(lambda at: is_word(cut.keys[at]), before))]
    ends = [match.end, *(cut.ends[place] for place in takewhile(lambda at: is_word(cut.keys[at]), after))]
    if len(ends) > 1 and cut.starts[after[0]] == match.end:  # ICU may have joined the end of a name to the next word
        letters = list(accumulate(map(len, characters(text[ends[-1] :][:12])), initial=ends[-1]))
        ends += [end for end in letters[1:] if is_word(text[end - 2 : end]) and " " not in text[ends[-1] : end]]
    return (text[start:end] for start in starts for end in ends)


def _candidates(corpus: AuditedRows) -> list[_Candidate]:
    """The strongest terms, without those that lie in a stronger one's span."""
    test, candidates, covered = corpus.test, list[_Candidate](), set[str]()
    z = test.z.max(axis=1).round(6)
    # A tag's brackets can be as strong as its word, or stronger, so words come first.
    order = sorted(strongest(test), key=lambda word: (-z[word], -len(test.words[word])))
    kinds = [[word for word in order if is_word(test.words[word]) == wanted] for wanted in (True, False)]
    for kind, most in zip(kinds, (_MOST_TRIED, _MOST_TRIED // 4), strict=True):
        usable = (word for word in kind if test.words[word] not in covered and len(test.words[word]) <= MAX_CHARACTERS)
        for word in islice(usable, most):
            having = [row for row, held in enumerate(corpus.terms) if test.words[word] in held]
            if not (rows := _occurrences(test.words[word], having, corpus.pairs)):
                continue
            phrase = _phrase(rows)
            if plain(phrase) != test.words[word]:
                rows = _occurrences(phrase, having, corpus.pairs) or rows
            candidate = _Candidate(phrase, rows)
            candidates.append(candidate)
            in_rows = {term: count * len(having) / len(rows) for term, count in candidate.terms.items()}
            covered.update(term for term, count in in_rows.items() if 2 * count > corpus.rows_with.get(term, 0))
    return candidates


def suspect_words(corpus: AuditedRows, asked: Sequence[str] = ()) -> list[Suspect]:
    """Strongest first. Those that were `asked` for are listed whatever their strength, if any row has them."""
    pairs, candidates = corpus.pairs, {name_of(candidate.phrase): candidate for candidate in _candidates(corpus)}
    phrases = {name_of(word): word for word in asked}
    phrases |= {name: candidate.phrase for name, candidate in candidates.items()}
    if not phrases:
        return []
    finder = Phrases(list(phrases.values()))
    contents = [{match.name for text in texts for match in finder.find(text)} for texts in pairs.texts()]
    test = word_test(pairs, contents=contents)
    suspects = {name: suspect_of(test, word, phrases[name]) for word, name in enumerate(test.words)}
    signs = {name: corpus.sign(candidates[name].rows) for name in suspects if name in candidates}
    ordinary = sorted((suspects[name].z for name, sign in signs.items() if not sign), reverse=True)
    usual = max([corpus.test.threshold, *ordinary[_USUAL_RANK - 1 : _USUAL_RANK]])
    marks = {term for name, sign in signs.items() if sign for term in candidates[name].terms}

    def star(name: str) -> str | None:
        suspect, sign, correlation = suspects[name], signs[name], correlation_of(suspects[name], len(pairs))
        if not sign:  # where every row starts with a tag, no row shows how a text starts without one
            starts = np.mean([any(map(starts_text, row)) for row in candidates[name].rows]) >= NEARLY_ALL
            is_tag = starts and correlation > _NEARLY_THE_LABEL and corpus.always_starts_with(suspects.keys())
            return "every text starts with one of a few such words" if is_tag else None
        if sign == Sign.INSERTED and not (correlation > _STRONG and suspect.z > _TIMES_THE_USUAL * usual):
            return None
        having = {row for row, held in enumerate(contents) if name in held}
        is_evidence = sign != Sign.MARKUP and corpus.carries_meaning(having, suspect.label, marks)
        return None if is_evidence or suspect.z <= corpus.test.threshold else sign.value

    suspects |= {name: replace(suspects[name], sign=star(name)) for name in signs}
    ranked = sorted(suspects, key=lambda name: -suspects[name].z)
    shown = {*map(name_of, asked), *[name for name in ranked if not suspects[name].sign][:MOST_WORDS]}
    return [suspects[name] for name in ranked if suspects[name].sign or name in shown]


def _is_far_longer(pairs: Pairs, label: str) -> bool:
    """A few characters more may only be a label's longer words."""
    lengths, has_label = np.array(list(map(len, pairs.hypothesis))), np.array(pairs.label) == label
    return bool(np.median(lengths[has_label]) >= _TIMES_AS_LONG * np.median(lengths[~has_label]))


def suspect_forms(pairs: Pairs) -> list[Suspect]:
    """The letter case, spacing and length of the single text or the hypothesis, where they tell much of the label."""
    by_length = forms.lengths(pairs.hypothesis)
    tried = {form.name: form for form in (*forms.CASE_AND_SPACING, *by_length)}
    having = {name: form.rows(pairs.hypothesis) for name, form in tried.items()}
    test = word_test(pairs, contents=({name for name in tried if having[name][row]} for row in range(len(pairs))))
    telling = dict[str, Suspect]()
    for word in strongest(test):
        form, suspect = tried[test.words[word]], suspect_of(test, word, tried[test.words[word]].pattern)
        has_length = any(tried[name] in by_length for name in telling)
        if form in by_length and (has_length or not _is_far_longer(pairs, suspect.label)):
            continue
        if correlation_of(suspect, len(pairs)) > (_TELLING_LENGTH if form in by_length else _STRONG):
            sign = "a text's form is not what it says"
            telling[form.name] = replace(suspect, editable=form.is_editable, sign=sign, form=form.name)
    distinct = list[str]()
    for name in (name for name in tried if name in telling):
        if all(abs(np.corrcoef(having[name], having[other])[0, 1]) < _ALIKE for other in distinct):
            distinct.append(name)
    return [telling[name] for name in distinct]
