"""The words, phrases and column values that say most about the label, and which of them look out of place."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.data.artifacts import WordTest, word_test
from raydebias.data.labels import canonical
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import TOKEN, Phrases, is_bracketed, plain
from raydebias.data.shortcut import MAX_CHARACTERS, Shortcut
from raydebias.data.suspected import is_in_text

MOST_WORDS, _MOST_VALUES = 12, 6
_NEARLY_ALL = 0.9
_LONGEST_PHRASE, _ROWS_FOR_PHRASE = 8, 500
# Real evidence is spread over many words, so a word that stands alone is suspect: see docs/methods.md.
_STRONG, _TIMES_THE_USUAL, _USUAL_RANK = 0.3, 1.75, 8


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

    @property
    def name(self) -> str:
        return f"{self.column} = {self.text}" if self.column else self.text


def tokens_of(pairs: Pairs) -> list[set[str]]:
    return [set(TOKEN.findall(plain(" ".join(texts)))) for texts in pairs.texts()]


def _strongest(test: WordTest) -> list[int]:
    z = test.z.max(axis=1)
    return [word for word in np.argsort(-z, kind="stable").tolist() if z[word] > test.threshold]


def _phrase_around(word: str, texts: Sequence[str]) -> str:
    """The word, with the neighbours that nearly always come with it."""
    phrase = word
    for _ in range(_LONGEST_PHRASE):
        finder, longer = Phrases([phrase]), Counter[str]()
        for text in texts:
            around, tokens = set(), [token.span() for token in TOKEN.finditer(text)]
            for _, start, end in finder.find(text):
                if is_bracketed(text[start:end]):  # it is whole
                    continue
                around |= {text[left:end] for left, _ in [span for span in tokens if span[1] <= start][-1:]}
                around |= {text[start:right] for _, right in [span for span in tokens if span[0] >= end][:1]}
            longer.update({plain(own) for own in around if "," not in own and len(own) <= MAX_CHARACTERS})
        usual = sorted(own for own, count in longer.items() if count >= _NEARLY_ALL * len(texts))
        if not usual:
            break
        phrase = usual[0]
    return word if phrase.strip(".!?:;| ") == word else phrase.strip(".:;| ") or word


def _fixed_place(phrase: str, pairs: Pairs) -> str | None:
    shortcut = Shortcut([phrase], pairs)
    places = [{use.place for use in shortcut.uses(texts)} for texts in pairs.texts()]
    for place, words in {0: "it nearly always starts the text", 1: "it nearly always ends the text"}.items():
        if sum(place in own for own in places) >= _NEARLY_ALL * max(1, sum(map(bool, places))):
            return words
    return None


def _is_set_off(phrase: str, pairs: Pairs) -> bool:
    """Whether it mostly stands outside the sentence, as a tag does and the "There" of "There is" does not."""
    finder, apart = Phrases([phrase]), []
    for text in (*pairs.premise, *pairs.hypothesis):
        for _, start, end in finder.find(text):
            is_joined = text[:start].rstrip()[-1:].isalnum() or (not start and text[end:].lstrip()[:1].islower())
            apart.append(is_bracketed(text[start:end]) or not is_joined)
    return 2 * sum(apart) > len(apart)


def _suspect(test: WordTest, word: int, text: str, column: str | None, editable: bool, sign: str | None) -> Suspect:
    label = int(test.z[word].argmax())
    shares = float(test.p[word, label]), float(test.p0[label]), float(test.z[word, label])
    return Suspect(text, column, editable, int(test.n[word]), test.labels[label], *shares, sign)


def _correlation(test: WordTest, word: int, rows: int) -> float:
    return float(test.z[word].max() / np.sqrt(max(1, rows - test.n[word])))


def suspect_words(pairs: Pairs, asked: Sequence[str] = ()) -> list[Suspect]:
    """Strongest first. Those that were `asked` for are listed whatever their strength."""
    contents = tokens_of(pairs)
    test, examples = word_test(pairs, contents=contents), dict[str, Pairs]()
    for word in (test.words[number] for number in _strongest(test)):
        if len(examples) == MOST_WORDS:
            break
        rows = [row for row, held in enumerate(contents) if word in held]
        own = pairs.take(rows[:: 1 + len(rows) // _ROWS_FOR_PHRASE])
        if len(word) <= MAX_CHARACTERS and "," not in word:
            examples.setdefault(_phrase_around(word, ["\n".join(texts) for texts in own.texts()]), own)
    examples |= {plain(word): pairs for word in asked}
    if not examples:
        return []
    finders = {phrase: Phrases([phrase]) for phrase in examples}
    texts = map("\n".join, pairs.texts())
    found = word_test(pairs, contents=({own for own in finders if finders[own].is_in(text)} for text in texts))
    z = found.z.max(axis=1)
    usual = max([test.threshold, *np.sort(z)[::-1][_USUAL_RANK - 1 : _USUAL_RANK]])

    places = [_fixed_place(phrase, examples[phrase]) for phrase in found.words]
    ordinary = max((own for own, place in zip(z, places, strict=True) if not place), default=0)

    def sign(word: int) -> str | None:
        phrase = found.words[word]
        is_alone = _correlation(found, word, len(pairs)) > _STRONG and z[word] > _TIMES_THE_USUAL * usual
        # Grammar alone fixes some words' place, so one inside a sentence must also beat all ordinary evidence.
        stands_out = z[word] > test.threshold and (z[word] > ordinary or _is_set_off(phrase, examples[phrase]))
        place = places[word] if stands_out else None
        return place or ("it says far more about the label than other words do" if is_alone else None)

    return [_suspect(found, word, found.words[word], None, True, sign(word)) for word in np.argsort(-z).tolist()]


def suspect_values(pairs: Pairs, columns: Mapping[str, Sequence[str]]) -> list[Suspect]:
    """One test covers all the columns' values, so an id or a column of noise gives none."""
    keys = [[f"{number} {canonical(cell)}" for cell in cells] for number, cells in enumerate(columns.values())]
    if not keys:
        return []
    test, names, found = word_test(pairs, contents=map(set, zip(*keys, strict=True))), list(columns), []
    for value in _strongest(test)[:_MOST_VALUES]:
        number = int(test.words[value].partition(" ")[0])
        cells = columns[names[number]]
        cell = cells[keys[number].index(test.words[value])]
        editable = bool(cell) and is_in_text(cells, pairs)
        found.append(
            _suspect(test, value, cell, names[number], editable, "a column beside the text gives the label away")
        )
    return found
