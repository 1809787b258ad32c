"""Audits a file's other columns: those that restate the label, and the values of the rest that give it away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from raydebias.audit.suspects import Suspect, strongest, suspect_of
from raydebias.data.artifacts import word_test
from raydebias.data.labels import canonical, label_key
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases
from raydebias.data.shortcuts.suspected import is_in_text

_MOST_SUSPECT_VALUES = 6
_LEAST_ROWS_A_VALUE = 5
_PRACTICALLY_ALL = 0.99
Columns = Mapping[str, Sequence[str]]


def leaks(pairs: Pairs, label_names: Collection[str] = ()) -> list[str]:
    """Names the columns that hold labels, as a rater's does, or that decide the label, as a finer label does."""
    label_keys = set(map(label_key, (*pairs.label_set(), *label_names)))
    return [
        name
        for name, cells in pairs.other_columns().items()
        if _is_a_rating(cells, label_keys, pairs) or (_decides_label(cells, pairs) and not is_in_text(cells, pairs))
    ]


def _is_a_rating(cells: Sequence[str], label_keys: Collection[str], pairs: Pairs) -> bool:
    """Says whether most cells are names of labels, and predict the true label."""
    filled = [label_key(cell) for cell in cells if cell]
    holds_labels = 2 * sum(cell in label_keys for cell in filled) > len(filled) and len(set(filled)) > 1
    return holds_labels and bool(strongest(word_test(pairs, contents=({canonical(cell)} for cell in cells))))


def _decides_label(cells: Sequence[str], pairs: Pairs) -> bool:
    """Says whether each value has one label. The values of an id column are too rare to count."""
    labels_by_value = defaultdict[str, Counter[str]](Counter)
    for cell, label in zip(cells, pairs.label, strict=True):
        labels_by_value[canonical(cell)][label] += 1
    of_common_values = [labels for labels in labels_by_value.values() if labels.total() >= _LEAST_ROWS_A_VALUE]
    rows = sum(labels.total() for labels in of_common_values)
    rows_with_usual_label = sum(max(labels.values()) for labels in of_common_values)
    return 2 * rows > len(cells) and rows_with_usual_label >= _PRACTICALLY_ALL * rows


def suspect_values(pairs: Pairs, columns: Columns) -> list[Suspect]:
    """One test covers the values of all the columns, so that an id or a column of noise gives no suspect."""
    if not columns:
        return []
    # A value is tested as if it were a word. Its column's number keeps it apart from the same value elsewhere.
    words_by_column = [
        [f"{number} {canonical(cell)}" for cell in cells] for number, cells in enumerate(columns.values())
    ]
    test = word_test(pairs, contents=map(set, zip(*words_by_column, strict=True)))
    suspects = []
    for index in strongest(test)[:_MOST_SUSPECT_VALUES]:
        column_number = int(test.words[index].partition(" ")[0])
        column = list(columns)[column_number]
        first_row = words_by_column[column_number].index(test.words[index])
        value = columns[column][first_row]
        editable = bool(value) and is_in_text(columns[column], pairs)
        sign = "a column beside the text gives the label away"
        suspects.append(replace(suspect_of(test, index, value), column=column, editable=editable, sign=sign))
    return suspects


def is_vocabulary(word: str, pairs: Pairs, columns: Columns) -> bool:
    """Says whether the word is only a part of the vocabulary of one column's value, as a site's slang is."""
    phrases = Phrases([word])
    rows_with_word = [row for row, texts in enumerate(pairs.texts()) if any(map(phrases.is_in, texts))]
    for cells in columns.values():
        value, count = Counter(cells[row] for row in rows_with_word).most_common(1)[0]
        if count >= _PRACTICALLY_ALL * len(rows_with_word) and 2 * count < cells.count(value):
            return True
    return False
