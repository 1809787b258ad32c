"""A file's other columns: those that restate the label, and the values of the rest that give it away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from raydebias.audit.suspects import Suspect, strongest, suspect_of
from raydebias.data.artifacts import word_test
from raydebias.data.labels import canonical, label_key
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases
from raydebias.data.shortcuts.suspected import is_in_text

_MOST_VALUES, _LEAST_ROWS = 6, 5
_ALL = 0.99
Columns = Mapping[str, Sequence[str]]


def _decides(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether each value has one label. The values of an id are too rare to count."""
    by_value = defaultdict[str, Counter[str]](Counter)
    for cell, label in zip(cells, labels, strict=True):
        by_value[canonical(cell)][label] += 1
    common = [counts for counts in by_value.values() if counts.total() >= _LEAST_ROWS]
    rows = sum(counts.total() for counts in common)
    return 2 * rows > len(cells) and sum(max(counts.values()) for counts in common) >= _ALL * rows


def leaks(pairs: Pairs, label_names: Collection[str] = ()) -> list[str]:
    """The columns that hold labels, as a rater's does, or that decide the label, as a finer label does."""
    spelt, leaking = set(map(label_key, (*pairs.label_set(), *label_names))), []
    for name, cells in pairs.other_columns().items():
        filled = [label_key(cell) for cell in cells if cell]
        holds_labels = 2 * sum(cell in spelt for cell in filled) > len(filled) and len(set(filled)) > 1
        agrees = holds_labels and strongest(word_test(pairs, contents=({canonical(cell)} for cell in cells)))
        if agrees or (_decides(cells, pairs.label) and not is_in_text(cells, pairs)):
            leaking.append(name)
    return leaking


def suspect_values(pairs: Pairs, columns: Columns) -> list[Suspect]:
    """One test covers all the columns' values, so an id or a column of noise gives none."""
    keys = [[f"{number} {canonical(cell)}" for cell in cells] for number, cells in enumerate(columns.values())]
    if not keys:
        return []
    test, names, suspects = word_test(pairs, contents=map(set, zip(*keys, strict=True))), list(columns), []
    for value in strongest(test)[:_MOST_VALUES]:
        number = int(test.words[value].partition(" ")[0])
        cells = columns[names[number]]
        cell = cells[keys[number].index(test.words[value])]
        editable = bool(cell) and is_in_text(cells, pairs)
        sign = "a column beside the text gives the label away"
        suspects.append(replace(suspect_of(test, value, cell), column=names[number], editable=editable, sign=sign))
    return suspects


def is_vocabulary(word: str, pairs: Pairs, columns: Columns) -> bool:
    """Whether it is only a part of one value's vocabulary, as a site's slang is."""
    phrases = Phrases([word])
    having = [row for row, texts in enumerate(pairs.texts()) if any(map(phrases.is_in, texts))]
    for cells in columns.values():
        value, count = Counter(cells[row] for row in having).most_common(1)[0]
        if count >= _ALL * len(having) and 2 * count < cells.count(value):
            return True
    return False
