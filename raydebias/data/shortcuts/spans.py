"""Finds where a shortcut lies in a text: its words, with what the training rows show to come with them."""

import bisect
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from raydebias.data.phrases import Match, Phrases, is_pattern
from raydebias.data.shortcuts.marks import closed_up, with_closing, with_markup
from raydebias.data.shortcuts.surroundings import LEFT, RIGHT, OtherRows, Reach, SideLearner, Stride, TokenIndex, grown
from raydebias.data.word_breaks import Tokens, tokens

_MOST_ROWS_A_WORD = 300
_MOST_ROWS_WITHOUT = 1000
_ENOUGH_ROWS_WITHOUT = 50


class Span(NamedTuple):
    match: Match  # the first of the shortcut's words in it
    start: int
    end: int


def _outermost_token(text: Tokens, match: Match, side: int) -> int | None:
    """The place of the match's token on that side, or None if the match ends inside a token."""
    token_edges = text.starts if side == LEFT else text.ends
    match_edge = match.start if side == LEFT else match.end
    place = bisect.bisect_left(token_edges, match_edge)
    return place if place < len(token_edges) and token_edges[place] == match_edge else None


class Spans:
    """Finds the spans of these words, whose surroundings it learns from `texts`.

    A pattern names its span exactly, unless `grows_patterns` is set.
    """

    def __init__(self, words: Sequence[str], texts: Iterable[str], grows_patterns: bool = False) -> None:
        self.phrases = Phrases(words)
        self.grows_patterns = grows_patterns
        self._spans_in: dict[str, list[Span]] = {}
        self._strides: dict[tuple[str, int], tuple[Stride, ...]] = {}  # by word and side
        self._index = TokenIndex()
        # The texts are shuffled by their content, so that the order of a file's rows changes nothing.
        shuffled = sorted(filter(None, set(texts)), key=lambda text: (zlib.crc32(text.encode(errors="replace")), text))
        self._matches_in = {text: self.phrases.find(text) for text in shuffled}
        self._texts_with = defaultdict[str, list[str]](list)
        for text, matches in self._matches_in.items():
            for name in {match.name for match in matches}:
                self._texts_with[name].append(text)
        without_any = list(islice((text for text in shuffled if not self._matches_in[text]), _MOST_ROWS_WITHOUT))
        are_enough = len(without_any) >= min(_ENOUGH_ROWS_WITHOUT, len(shuffled) / 10)
        self._rows_without_any = OtherRows(without_any, self._index) if are_enough else None
        usual_texts = without_any or shuffled[:_MOST_ROWS_WITHOUT]
        self.has_spaces = 10 * sum(" " in text for text in usual_texts) > len(usual_texts)

    def find(self, text: str) -> list[Span]:
        """The text's spans, in order. Spans that overlap become one."""
        if text not in self._spans_in:
            matches = self._matches_in[text] if text in self._matches_in else self.phrases.find(text)
            spans: list[Span] = []
            for span in sorted((self._span(text, match) for match in matches), key=lambda span: span.start):
                if spans and span.start < spans[-1].end:
                    spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
                else:
                    spans.append(span)
            self._spans_in[text] = spans
        return self._spans_in[text]

    def removed(self, text: str) -> str:
        for _, start, end in reversed(self.find(text)):
            if text[start:end].isspace():
                text = text[:start] + text[end:]
            else:
                text = closed_up(text[:start], text[end:], self.has_spaces)
        return text

    def _span(self, text: str, match: Match) -> Span:
        if is_pattern(match.name) and not self.grows_patterns:
            return Span(match, match.start, match.end)
        if (match.name, LEFT) not in self._strides:
            self._learn(match.name)
        start, end = with_markup(text, self._grown_edge(text, match, LEFT), self._grown_edge(text, match, RIGHT))
        return Span(match, start, with_closing(text, start, end))

    def _grown_edge(self, text: str, match: Match, side: int) -> int:
        """The offset in the text at which the match's surroundings end on that side."""
        strides = self._strides[match.name, side]
        place = _outermost_token(tokens(text), match, side) if strides else None
        if place is None:
            return match.start if side == LEFT else match.end
        tokenized = tokens(text)
        offsets = tokenized.starts if side == LEFT else tokenized.ends
        return offsets[grown(strides, tokenized, place, side)]

    def _learn(self, name: str) -> None:
        occurrences = [
            (tokenized, match)
            for tokenized in map(tokens, self._texts_with[name][:_MOST_ROWS_A_WORD])
            for match in self._matches_in[tokenized.text]
            if match.name == name
        ]
        others = self._rows_to_compare_with(name)
        for side in (LEFT, RIGHT):
            reaches = []
            for tokenized, match in occurrences:
                place = _outermost_token(tokenized, match, side)
                if place is not None:
                    reaches.append(Reach(tokenized, place, place))
            self._strides[name, side] = SideLearner(side, others).strides(reaches)

    def _rows_to_compare_with(self, name: str) -> OtherRows:
        """The texts with none of the words or, where nearly every text has one, those that lack this word."""
        if self._rows_without_any:
            return self._rows_without_any
        having = set(self._texts_with[name])
        lacking = (text for text in self._matches_in if text not in having)
        return OtherRows(islice(lacking, _MOST_ROWS_A_WORD), self._index)
