"""Checks a shortcut's edit without using the edit's rules.

The edited rows should no longer show which of them had the shortcut, and should have no other shortcut.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.audit.forms import suspect_forms
from raydebias.audit.signs import AuditedRows, Occurrence, Sign, terms
from raydebias.audit.suspects import Suspect
from raydebias.audit.words import suspect_words
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, is_pattern, name_of, plain
from raydebias.data.shortcuts.edit_check import EditCheck, Leftover
from raydebias.data.shortcuts.editing import MAX_CHARACTERS, MAX_WORDS, REMOVED, Shortcut, rows_with
from raydebias.data.shortcuts.marks import is_punctuation
from raydebias.data.shortcuts.suspected import is_negation
from raydebias.data.word_breaks import is_word

_MOST_ROWS = 5000
_ROWS_FOR_A_SIGN = 200
_MOST_WIDENINGS = 3
_MOST_SPELLINGS = 20
_CLEAR_Z = 4
_TIMES_AS_OFTEN = 10
_LEAST_DISAGREEING_ROWS = 5
# A trace must be in this share of the rows that had the shortcut. Words also go with a topic, so they need more.
_SHARE_FOR_A_MARK = 0.1
_SHARE_FOR_AN_EDGE = 0.3
_SHARE_FOR_A_WORD = 0.5
_SHARE_FOR_VARYING_WORDS = 0.8
_NEARLY_SURE = 0.8  # the part of the way from a label's usual share to 1
_TELLING_CORRELATION = 0.15
_IS_A_TRACE = "still shows which rows had them"


def check_edit(words: Sequence[str], pairs: Pairs) -> EditCheck:
    """The check reads at most a fixed sample of the rows."""
    shortcut = Shortcut(words, splits.sample(pairs, _MOST_ROWS))
    leftovers = _leftovers(shortcut)
    return EditCheck(tuple(leftovers), _covering_words(shortcut, leftovers), _words_in_sentences(shortcut))


def _leftovers(shortcut: Shortcut) -> list[Leftover]:
    """Removes the shortcut, and lists the further shortcuts and the traces of this one that remain."""
    corpus = AuditedRows(shortcut.edited(shortcut.train, REMOVED))
    rows = len(shortcut.train)
    # A further tag changes a text's length and its first word too, so forms wait until there is none.
    suspects = _worth_following(suspect_words(corpus), rows) or _worth_following(suspect_forms(corpus.pairs), rows)
    leftovers = {}
    for suspect in suspects:
        name = suspect.form or f"“{suspect.text}”"
        cause = f"still points to {suspect.label} in {suspect.share:.0%} of its rows"
        leftovers[plain(name)] = Leftover(name, cause, (suspect.text,), suspect.editable)
    labels_pointed_to = [{shortcut.points_to[use.word] for use in uses} for uses in shortcut.training_uses]
    for label in sorted(set(shortcut.points_to.values())):
        had_shortcut = {row for row, labels in enumerate(labels_pointed_to) if label in labels}
        for trace in _traces(corpus, had_shortcut):
            if trace.words or not suspects:  # Otherwise the trace is only the lack of the further tag.
                leftovers.setdefault(plain(trace.name), trace)
    return list(leftovers.values())


def _worth_following(suspects: Sequence[Suspect], rows: int) -> list[Suspect]:
    """Keeps the starred suspects that are sure of their label, or tell much of it. A negation cannot be edited."""

    def is_strong(suspect: Suspect) -> bool:
        sureness = (suspect.share - suspect.usual_share) / (1 - suspect.usual_share)
        return sureness >= _NEARLY_SURE or suspect.correlation(rows) >= _TELLING_CORRELATION

    return [suspect for suspect in suspects if suspect.sign and is_strong(suspect) and not is_negation(suspect.text)]


@dataclass(frozen=True)
class _EditedRows:
    """Some of the edited rows, by number."""

    numbers: Sequence[int]
    labels: Sequence[str]  # of all rows
    had_shortcut: Collection[int]

    def are_given_away_by(self, with_feature: Collection[int], least_share: float, is_at_edge: bool = False) -> bool:
        """Says whether a feature is common in the rows that had the shortcut, and rare in the others of each label.

        Evidence goes with a shortcut only through the label, so the test is Mantel and Haenszel's. That needs rows in
        which the two disagree. Without them, only a feature at the edge of nearly all those rows counts.
        """
        counts = Counter((self.labels[row], row in self.had_shortcut, row in with_feature) for row in self.numbers)
        yes_no = (True, False)
        # The axes are the label, whether a row had the shortcut, and whether it has the feature.
        tables = np.array(
            [[[counts[label, had, has] for has in yes_no] for had in yes_no] for label in set(self.labels)]
        )
        share, share_of_others = tables.sum(axis=0)[:, 0] / np.maximum(1, tables.sum(axis=(0, 2)))
        if share < max(least_share, _TIMES_AS_OFTEN * share_of_others):
            return False
        by_shortcut = tables.sum(axis=2)
        by_feature = tables.sum(axis=1)
        sizes = np.maximum(2, tables.sum(axis=(1, 2)))
        if by_shortcut.min(axis=1).sum() < _LEAST_DISAGREEING_ROWS:
            return bool(is_at_edge and share >= _SHARE_FOR_VARYING_WORDS)
        excess = tables[:, 0, 0] - by_shortcut[:, 0] * by_feature[:, 0] / sizes
        variance = by_shortcut.prod(axis=1) / sizes * by_feature.prod(axis=1) / sizes / (sizes - 1)
        return bool(excess.sum() > _CLEAR_Z * math.sqrt(variance.sum()) > 0)

    def exclusive_terms(self, terms_by_row: Sequence[set[str]]) -> Counter[str]:
        """Counts the terms that are in several of the rows that had the shortcut, and in hardly any other."""
        rows_that_had = [row for row in self.numbers if row in self.had_shortcut]
        other_rows = [row for row in self.numbers if row not in self.had_shortcut]
        inside = Counter(term for row in rows_that_had for term in terms_by_row[row])
        outside = Counter(term for row in other_rows for term in terms_by_row[row])
        ratio = _TIMES_AS_OFTEN * len(rows_that_had) / max(1, len(other_rows))
        return Counter({term: inside[term] for term in sorted(inside) if inside[term] > max(1, ratio * outside[term])})


def _traces(corpus: AuditedRows, had_shortcut: set[int]) -> Iterator[Leftover]:
    """Yields the terms, forms and varying words that show which of the edited rows had the shortcut."""
    pairs = corpus.pairs
    rows = _EditedRows(range(len(pairs)), pairs.label, had_shortcut)
    exclusive = rows.exclusive_terms(corpus.terms)
    reported: set[str] = set()
    for term, count in exclusive.most_common():
        least_share = _SHARE_FOR_A_WORD if is_word(term) else _SHARE_FOR_A_MARK
        is_common = count >= least_share * len(had_shortcut)
        if is_common and rows.are_given_away_by(_rows_with_any({term}, corpus.terms), least_share):
            reported.add(term)
            yield Leftover(f"“{term}”", _IS_A_TRACE, (term,))

    for form, rows_with_form in corpus.rows_by_form.items():
        if rows.are_given_away_by(rows_with_form, _SHARE_FOR_AN_EDGE):
            yield Leftover(form.name, _IS_A_TRACE, (form.pattern,), form.is_editable)

    # A part that varies, such as a dateline's city, is learnt on half of the rows and tested on the others.
    halves = np.array_split(np.random.RandomState(0).permutation(len(pairs)), 2)
    learning, testing = (_EditedRows(half.tolist(), pairs.label, had_shortcut) for half in halves)
    places = {"a first word": corpus.first_words, "a last word": corpus.last_words, "a word": corpus.terms}
    for place, terms_by_row in places.items():
        is_at_edge = terms_by_row is not corpus.terms
        least_share = _SHARE_FOR_AN_EDGE if is_at_edge else _SHARE_FOR_VARYING_WORDS
        learnt = learning.exclusive_terms(terms_by_row).keys() - reported
        if testing.are_given_away_by(_rows_with_any(learnt, terms_by_row), least_share, is_at_edge):
            words = [term for term, _ in rows.exclusive_terms(terms_by_row).most_common() if term not in reported]
            reported.update(words)
            removable = tuple(word for word in words if word in exclusive)
            yield Leftover(f"{place} such as {_quoted(words)}", _IS_A_TRACE, removable)


def _rows_with_any(wanted: set[str], terms_by_row: Sequence[set[str]]) -> set[int]:
    return {row for row, row_terms in enumerate(terms_by_row) if not wanted.isdisjoint(row_terms)}


def _quoted(words: Sequence[str]) -> str:
    return ", ".join(f"“{word}”" for word in words[:3]) + (" or the like" if words[3:] else "")


def _covering_words(shortcut: Shortcut, leftovers: list[Leftover]) -> tuple[str, ...]:
    """Widens the shortcut until no leftover remains that an edit can remove. Returns () if it stays as it was."""
    original_words = shortcut.words
    pairs = shortcut.train
    if leftovers and (spelt_out := _with_patterns_spelt_out(shortcut)) != list(original_words):
        as_words = Shortcut(spelt_out, pairs)
        leftovers_of_words = _leftovers(as_words)
        if len(leftovers_of_words) < len(leftovers):
            shortcut = as_words
            leftovers = leftovers_of_words
    for _ in range(_MOST_WIDENINGS):
        additions = _words_to_add(shortcut, leftovers)
        if not additions or len(shortcut.words) == MAX_WORDS:
            break
        shortcut = Shortcut([*shortcut.words, *additions][:MAX_WORDS], pairs)
        leftovers = _leftovers(shortcut)
    return () if shortcut.words == original_words else shortcut.words


def _words_to_add(shortcut: Shortcut, leftovers: Sequence[Leftover]) -> list[str]:
    """Further shortcuts come before traces, since removing one often removes the traces too."""
    editable = [leftover for leftover in leftovers if leftover.is_editable]
    further_shortcuts = [leftover for leftover in editable if leftover.cause != _IS_A_TRACE]
    words = dict.fromkeys(word for leftover in further_shortcuts or editable for word in leftover.words)
    new_words = [word for word in words if word not in shortcut.words and not is_punctuation(word)]
    counts = rows_with(new_words, shortcut.train) if new_words else {}
    return [word for word, count in counts.items() if 0 < count < len(shortcut.train) and len(word) <= MAX_CHARACTERS]


def _with_patterns_spelt_out(shortcut: Shortcut) -> list[str]:
    """Replaces each pattern that matches only a few texts by those texts, since a word's span grows."""
    words = []
    for word in shortcut.words:
        phrases = Phrases([word])
        texts = (*shortcut.train.premise, *shortcut.train.hypothesis) if is_pattern(word) else ()
        spellings = sorted({plain(text[start:end]) for text in texts for _, start, end in phrases.find(text)})
        are_few = 0 < len(spellings) <= _MOST_SPELLINGS and all(0 < len(text) <= MAX_CHARACTERS for text in spellings)
        words += spellings if are_few else [word]
    return words


def _words_in_sentences(shortcut: Shortcut) -> tuple[str, ...]:
    """Returns the shortcut's words that show no sign of being mere marks, and so may carry meaning."""
    corpus = AuditedRows(shortcut.train)
    occurrences: dict[str, dict[int, list[Occurrence]]] = defaultdict(dict)  # by word, and then by row
    for row, texts in enumerate(shortcut.train.texts()):
        for text in texts:
            for span in shortcut.spans.find(text):
                occurrences[span.match.name].setdefault(row, []).append((text, span))
    signs = {name: corpus.sign(list(by_row.values())[:_ROWS_FOR_A_SIGN]) for name, by_row in occurrences.items()}
    terms_of_marks = {term for name, sign in signs.items() if sign for term in terms(name)}

    def is_mark(name: str) -> bool:
        if signs[name] in (None, Sign.MARKUP) or name not in shortcut.points_to:
            return bool(signs[name])
        return not corpus.carries_meaning(occurrences[name], shortcut.points_to[name], terms_of_marks)

    return tuple(word for word in shortcut.words if name_of(word) in signs and not is_mark(name_of(word)))
