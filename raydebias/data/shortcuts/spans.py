"""Where a shortcut lies in a text: its words, with what the training rows show to come with them."""

import bisect
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from raydebias.data.phrases import Match, Phrases, is_pattern
from raydebias.data.shortcuts.marks import closed_up, with_closing, with_markup
from raydebias.data.shortcuts.surroundings import LEFT, RIGHT, OtherRows, Reach, SideLearner, Stride, grown
from raydebias.data.word_breaks import Tokens, tokens

_ROWS_A_WORD, _OTHER_ROWS, _ENOUGH_ROWS = 300, 1000, 50


class Span(NamedTuple):
    match: Match  # its first word
    start: int
    end: int


def _outermost(cut: Tokens, match: Match, side: int) -> int | None:
    """The match's token on that side, unless the match ends inside it."""
    edges, edge = (cut.starts, match.start) if side == LEFT else (cut.ends, match.end)
    place = bisect.bisect_left(edges, edge)
    return place if place < len(edges) and edges[place] == edge else None


class Spans:
    """A pattern names its span exactly, unless `grows_patterns`."""

    def __init__(self, words: Sequence[str], texts: Iterable[str], grows_patterns: bool = False) -> None:
        self.phrases, self.grows_patterns = Phrases(words), grows_patterns
        self._known: dict[str, list[Span]] = {}
        # They are shuffled by their content, so that the order of a file's rows changes nothing.
        ordered = sorted(filter(None, set(texts)), key=lambda text: (zlib.crc32(text.encode(errors="replace")), text))
        self._matches = {text: self.phrases.find(text) for text in ordered}
        self._texts_with = defaultdict[str, list[str]](list)
        for text, matches in self._matches.items():
            for name in {match.name for match in matches}:
                self._texts_with[name].append(text)
        without = list(islice((text for text in ordered if not self._matches[text]), _OTHER_ROWS))
        are_enough = len(without) >= min(_ENOUGH_ROWS, len(ordered) / 10)
        self._without_any = OtherRows(list(map(tokens, without))) if are_enough else None
        self._steps: dict[tuple[str, int], tuple[Stride, ...]] = {}
        usual = without or ordered[:_OTHER_ROWS]
        self.has_spaces = 10 * sum(" " in text for text in usual) > len(usual)

    def _others(self, name: str) -> OtherRows:
        """The texts with none of the words. Where nearly all have one, they are the texts that lack this one."""
        if self._without_any:
            return self._without_any
        having = set(self._texts_with[name])
        lacking = (text for text in self._matches if text not in having)
        return OtherRows(list(map(tokens, islice(lacking, _ROWS_A_WORD))))

    def _learn(self, name: str) -> None:
        texts, others = self._texts_with[name][:_ROWS_A_WORD], self._others(name)
        for side in (LEFT, RIGHT):
            reaches = []
            for cut in map(tokens, texts):
                places = (_outermost(cut, match, side) for match in self._matches[cut.text] if match.name == name)
                reaches += [Reach(cut, place, place) for place in places if place is not None]
            self._steps[name, side] = SideLearner(side, others).steps(reaches)

    def _span(self, text: str, match: Match) -> Span:
        if is_pattern(match.name) and not self.grows_patterns:
            return Span(match, match.start, match.end)
        if (match.name, LEFT) not in self._steps:
            self._learn(match.name)
        cut, edges = tokens(text), {LEFT: match.start, RIGHT: match.end}
        for side, offsets in ((LEFT, cut.starts), (RIGHT, cut.ends)):
            steps = self._steps[match.name, side]
            place = _outermost(cut, match, side) if steps else None
            if place is not None:
                edges[side] = offsets[grown(steps, cut, place, side)]
        start, end = with_markup(text, edges[LEFT], edges[RIGHT])
        return Span(match, start, with_closing(text, start, end))

    def find(self, text: str) -> list[Span]:
        """In order. Those that overlap are one."""
        if text not in self._known:
            matches = self._matches[text] if text in self._matches else self.phrases.find(text)
            spans = list[Span]()
            for span in sorted((self._span(text, match) for match in matches), key=lambda span: span.start):
                if spans and span.start < spans[-1].end:
                    spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
                else:
                    spans.append(span)
            self._known[text] = spans
        return self._known[text]

    def removed(self, text: str) -> str:
        for _, start, end in reversed(self.find(text)):
            left, right = text[:start], text[end:]
            text = left + right if text[start:end].isspace() else closed_up(left, right, self.has_spaces)
        return text
