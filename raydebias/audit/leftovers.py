"""Checks an edit without its rules: whether the edited rows still show which had the shortcut, or have another."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.audit.signs import AuditedRows, Occurrence, Sign, terms
from raydebias.audit.suspects import Suspect, correlation_of, suspect_forms, suspect_words
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, is_pattern, name_of, plain
from raydebias.data.shortcuts.edit_check import EditCheck, Leftover
from raydebias.data.shortcuts.editing import MAX_CHARACTERS, MAX_WORDS, REMOVED, Shortcut, rows_with
from raydebias.data.shortcuts.marks import is_punctuation
from raydebias.data.shortcuts.suspected import is_negation
from raydebias.data.word_breaks import is_word

_ROWS, _ROUNDS, _MOST_SPELLINGS = 5000, 3, 20
_CLEAR_Z, _TIMES_AS_OFTEN, _LEAST_DISAGREEING = 4, 10, 5
# The share of the rows that had the shortcut in which a trace must be. Words also go with a topic, so they need more.
_OF_MARKS, _OF_EDGES, _OF_A_WORD, _OF_ANY_WORDS = 0.1, 0.3, 0.5, 0.8
_NEARLY_SURE, _TELLING = 0.8, 0.15  # the part of the way from a label's usual share to 1; a correlation
_BOTH = True, False
_SHOWS = "still shows which rows had them"


@dataclass(frozen=True)
class _Rows:
    """Some of the edited rows, by number."""

    numbers: Sequence[int]
    labels: Sequence[str]  # of all rows
    had: Collection[int]  # the shortcut

    def are_told_by(self, having: Collection[int], least: float, at_edge: bool = False) -> bool:
        """Whether a feature is common in the rows that had the shortcut, and rare in the others of each label.

        Evidence goes with a shortcut only through the label, so the test is Mantel and Haenszel's. That needs rows in
        which the two disagree. Without them, only a feature `at_edge` of nearly all those rows counts.
        """
        cells = Counter((self.labels[row], row in self.had, row in having) for row in self.numbers)
        tables = np.array([[[cells[label, had, has] for has in _BOTH] for had in _BOTH] for label in set(self.labels)])
        share, usual = tables.sum(axis=0)[:, 0] / np.maximum(1, tables.sum(axis=(0, 2)))
        if share < max(least, _TIMES_AS_OFTEN * usual):
            return False
        by_had, by_feature, sizes = tables.sum(axis=2), tables.sum(axis=1), np.maximum(2, tables.sum(axis=(1, 2)))
        if by_had.min(axis=1).sum() < _LEAST_DISAGREEING:
            return bool(at_edge and share >= _OF_ANY_WORDS)
        excess = tables[:, 0, 0] - by_had[:, 0] * by_feature[:, 0] / sizes
        variance = by_had.prod(axis=1) / sizes * by_feature.prod(axis=1) / sizes / (sizes - 1)
        return bool(excess.sum() > _CLEAR_Z * math.sqrt(variance.sum()) > 0)

    def exclusive(self, contents: Sequence[set[str]]) -> Counter[str]:
        """The terms that several of the rows that had the shortcut have, and hardly any other."""
        with_it = [row for row in self.numbers if row in self.had]
        inside = Counter(term for row in with_it for term in contents[row])
        outside = Counter(term for row in self.numbers if row not in self.had for term in contents[row])
        ratio = _TIMES_AS_OFTEN * len(with_it) / max(1, len(self.numbers) - len(with_it))
        return Counter({term: inside[term] for term in sorted(inside) if inside[term] > max(1, ratio * outside[term])})


def _quoted(words: Sequence[str]) -> str:
    return ", ".join(f"“{word}”" for word in words[:3]) + (" or the like" if words[3:] else "")


def _traces(corpus: AuditedRows, had: set[int]) -> Iterator[Leftover]:
    pairs, named = corpus.pairs, set[str]()
    rows = _Rows(range(len(pairs)), pairs.label, had)
    exclusive = rows.exclusive(corpus.terms)
    for term, count in exclusive.most_common():
        least = _OF_A_WORD if is_word(term) else _OF_MARKS
        if count >= least * len(had) and rows.are_told_by(_having({term}, corpus.terms), least):
            named.add(term)
            yield Leftover(f"“{term}”", _SHOWS, (term,))
    for form, having in corpus.with_form.items():
        if rows.are_told_by(having, _OF_EDGES):
            yield Leftover(form.name, _SHOWS, (form.pattern,), form.is_editable)
    # A part that varies is learnt on half of the rows, and tested on the others.
    halves = np.array_split(np.random.RandomState(0).permutation(len(pairs)), 2)
    learning, testing = (_Rows(half.tolist(), pairs.label, had) for half in halves)
    families = {"a first word": corpus.first_words, "a last word": corpus.last_words, "a word": corpus.terms}
    for family, contents in families.items():
        at_edge, learnt = contents is not corpus.terms, learning.exclusive(contents).keys() - named
        if testing.are_told_by(_having(learnt, contents), _OF_EDGES if at_edge else _OF_ANY_WORDS, at_edge):
            words = [term for term, _ in rows.exclusive(contents).most_common() if term not in named]
            named.update(words)
            yield Leftover(f"{family} such as {_quoted(words)}", _SHOWS, tuple(filter(exclusive.get, words)))


def _having(wanted: set[str], contents: Sequence[set[str]]) -> set[int]:
    return {row for row, held in enumerate(contents) if not wanted.isdisjoint(held)}


def _worth_following(suspects: Sequence[Suspect], rows: int) -> list[Suspect]:
    """The starred ones that are sure of their label, or tell much of it. A negation cannot be edited."""

    def is_strong(suspect: Suspect) -> bool:
        gain = (suspect.share - suspect.usual_share) / (1 - suspect.usual_share)
        return gain >= _NEARLY_SURE or correlation_of(suspect, rows) >= _TELLING

    return [suspect for suspect in suspects if suspect.sign and is_strong(suspect) and not is_negation(suspect.text)]


def _leftovers(shortcut: Shortcut) -> list[Leftover]:
    corpus, rows = AuditedRows(shortcut.edited(shortcut.train, REMOVED)), len(shortcut.train)
    # A further tag changes a text's length and its first word too, so forms wait until there is none.
    suspects = _worth_following(suspect_words(corpus), rows) or _worth_following(suspect_forms(corpus.pairs), rows)
    leftovers = {}
    for suspect in suspects:
        name = suspect.form or f"“{suspect.text}”"
        cause = f"still points to {suspect.label} in {suspect.share:.0%} of its rows"
        leftovers[plain(name)] = Leftover(name, cause, (suspect.text,), suspect.editable)
    towards = [{shortcut.points_to[use.word] for use in uses} for uses in shortcut.training_uses]
    for label in sorted(set(shortcut.points_to.values())):
        for trace in _traces(corpus, {row for row, labels in enumerate(towards) if label in labels}):
            if trace.words or not suspects:  # otherwise it is only the lack of the further tag
                leftovers.setdefault(plain(trace.name), trace)
    return list(leftovers.values())


def _as_words(shortcut: Shortcut) -> list[str]:
    """The shortcut, with each pattern that matches only a few texts as those words, whose spans then grow."""
    words = []
    for word in shortcut.words:
        phrases = Phrases([word])
        texts = (*shortcut.train.premise, *shortcut.train.hypothesis) if is_pattern(word) else ()
        spellings = sorted({plain(text[start:end]) for text in texts for _, start, end in phrases.find(text)})
        is_few = 0 < len(spellings) <= _MOST_SPELLINGS and all(0 < len(text) <= MAX_CHARACTERS for text in spellings)
        words += spellings if is_few else [word]
    return words


def _covering(shortcut: Shortcut, leftovers: list[Leftover]) -> tuple[str, ...]:
    """It is widened until nothing more is left that an edit can remove."""
    first, pairs = shortcut.words, shortcut.train
    if leftovers and (words := _as_words(shortcut)) != list(first):
        grown = Shortcut(words, pairs)
        if len(still_left := _leftovers(grown)) < len(leftovers):
            shortcut, leftovers = grown, still_left
    for _ in range(_ROUNDS):
        starred = [leftover for leftover in leftovers if leftover.is_editable and leftover.cause != _SHOWS]
        wanted = [word for leftover in starred or leftovers if leftover.is_editable for word in leftover.words]
        wanted = [word for word in dict.fromkeys(wanted) if word not in shortcut.words and not is_punctuation(word)]
        counts = rows_with(wanted, pairs) if wanted else {}
        usable = [word for word, count in counts.items() if 0 < count < len(pairs) and len(word) <= MAX_CHARACTERS]
        if not usable or len(shortcut.words) == MAX_WORDS:
            break
        shortcut = Shortcut([*shortcut.words, *usable][:MAX_WORDS], pairs)
        leftovers = _leftovers(shortcut)
    return () if shortcut.words == first else shortcut.words


def _in_sentences(shortcut: Shortcut) -> tuple[str, ...]:
    corpus = AuditedRows(shortcut.train)
    rows: dict[str, dict[int, list[Occurrence]]] = {}
    for row, texts in enumerate(shortcut.train.texts()):
        for text in texts:
            for span in shortcut.spans.find(text):
                rows.setdefault(span.match.name, {}).setdefault(row, []).append((text, span))
    signs = {name: corpus.sign(list(having.values())[:200]) for name, having in rows.items()}
    marks = {term for name in rows if signs[name] for term in terms(name)}

    def is_mark(name: str) -> bool:
        if signs[name] in (None, Sign.MARKUP) or name not in shortcut.points_to:
            return bool(signs[name])
        return not corpus.carries_meaning(rows[name], shortcut.points_to[name], marks)

    return tuple(word for word in shortcut.words if name_of(word) in rows and not is_mark(name_of(word)))


def check_edit(words: Sequence[str], pairs: Pairs) -> EditCheck:
    """The check reads at most a fixed sample of the rows."""
    shortcut = Shortcut(words, splits.sample(pairs, _ROWS))
    leftovers = _leftovers(shortcut)
    return EditCheck(tuple(leftovers), _covering(shortcut, leftovers), _in_sentences(shortcut))
