"""Learns what comes with a word, such as its markup or the rest of a dateline, even where that part varies.

What is learnt for each side of the word is a tree of strides away from it. docs/data.md has the rules.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from raydebias.data.shortcuts.marks import ends_sentence, is_punctuation
from raydebias.data.word_breaks import Tokens, is_word, tokens

LEFT = -1
RIGHT = 1
NEARLY_ALL = 0.9
_MOSTLY = 2 / 3
_LEAST_ROWS = 5
_LEAST_ROWS_FOR_VARYING = 10
_LEAST_SHARE_OF_A_FORM = 0.2  # a mark in this share of the rows may start one of several forms of a tag
_RARE_SHARE = 0.1  # of the rows that lack the word
_TIMES_AS_OFTEN = 4
_LONGEST_GAP = 12  # in tokens
_MOST_STRIDES = 40
_EDGE = ""  # stands for the token beyond either end of a text


class Reach(NamedTuple):
    """How far one occurrence of the word has grown on one side."""

    text: Tokens
    start: int  # the word's own outermost token
    last: int  # the outermost token so far


def _shape(written: str) -> str | None:
    if any(map(str.isdigit, written)):
        return "number"
    return "capitals" if written.isupper() and len(written) > 1 else None


@dataclass(frozen=True)
class Stride:
    """One move away from the word.

    It goes over one fixed token, over anything `until` a mark or the text's edge, or over tokens of one shape.
    """

    kind: Literal["token", "until", "shape"]
    value: str  # the token, the mark or the shape
    is_taken: bool = False  # if not, its tokens join the span only on the way to a further stride
    further: tuple["Stride", ...] = ()

    def end(self, text: Tokens, last: int, side: int) -> int | None:
        """The outermost token after this stride, or None if the text does not allow it."""
        if self.kind == "token":
            return last + side if _key(text, last + side) == self.value else None
        if self.kind == "until":
            return next((end for anchor, end in _anchors(text, last, side) if anchor == self.value), None)
        end = None
        for place in _outwards(text, last, side):
            if _shape(text.written(place)) == self.value:
                end = place
            elif end is None or is_word(text.keys[place]) or not text.touch(place - side, place):
                break
        return end


def _key(text: Tokens, place: int) -> str:
    return text.keys[place] if 0 <= place < len(text.keys) else _EDGE


def _outwards(text: Tokens, last: int, side: int) -> Iterator[int]:
    """The places of the next tokens, as far as the end of their sentence or line."""
    for place in range(last + side, last + side * (_LONGEST_GAP + 1), side):
        if _key(text, place) == _EDGE or ends_sentence(text, place):
            return
        left, right = sorted((place - side, place))
        # The first token may be on a new line, since a signature has several lines.
        if place != last + side and "\n" in text.text[text.ends[left] : text.starts[right]]:
            return
        yield place


def _anchors(text: Tokens, last: int, side: int) -> Iterator[tuple[str, int]]:
    """Each mark within reach, with the place of the token before it. A sentence's end counts as the edge."""
    place = last
    for place in _outwards(text, last, side):
        if not is_word(text.keys[place]):
            yield text.keys[place], place - side
    if abs(place - last) < _LONGEST_GAP:
        yield _EDGE, place


def grown(strides: Sequence[Stride], text: Tokens, start: int, side: int) -> int:
    """The outermost token of one occurrence's span. At each level of the tree, the first stride that fits is made."""
    taken = last = start
    while True:
        for stride in strides:
            end = stride.end(text, last, side)
            if end is not None:
                break
        else:
            return taken
        last = end
        if stride.is_taken:
            taken = last
        strides = stride.further


class TokenIndex:
    """Says which texts have each token. A set of texts is an integer, with one bit for each text.

    Each word of a shortcut is compared with a set of texts of its own. Those sets overlap almost wholly, so they share
    one index, and each text is read once however many words there are.
    """

    def __init__(self) -> None:
        self._bit_of: dict[str, int] = {}
        self.texts_with = defaultdict[str, int](int)  # by the token as it is written
        self.texts_with_after_a_word = defaultdict[str, int](int)
        self.joined_keys: dict[str, str] = {}

    def bits_of(self, texts: Iterable[str]) -> int:
        return sum(self._bit_of.get(text) or self._add(text) for text in texts)

    def _add(self, text: str) -> int:
        bit = self._bit_of[text] = 1 << len(self._bit_of)
        tokenized = tokens(text)
        for place in range(len(tokenized.keys)):
            written = tokenized.written(place)
            self.texts_with[written] |= bit
            if place and is_word(tokenized.keys[place - 1]):
                self.texts_with_after_a_word[written] |= bit
        self.joined_keys[text] = _joined(tokenized.keys)
        return bit


def _joined(keys: Sequence[str]) -> str:
    return "\0".join(["", *keys, ""])


class OtherRows:
    """Distinct texts that lack the word. What comes with the word is rare in them. They are read only if needed."""

    def __init__(self, texts: Iterable[str], index: TokenIndex) -> None:
        self._unread_texts = texts
        self._index = index

    @cached_property
    def _texts(self) -> list[str]:
        return list(self._unread_texts)

    @cached_property
    def _bits(self) -> int:
        return self._index.bits_of(self._texts)

    def _count(self, texts_by_token: dict[str, int], written: str) -> int:
        return (self._bits & texts_by_token.get(written, 0)).bit_count()

    def lack(self, keys: Sequence[str]) -> bool:
        """Whether this run of tokens is rare in the texts."""
        if self._bits.bit_count() < _LEAST_ROWS:
            return False
        run = _joined(keys)
        return sum(run in self._index.joined_keys[text] for text in self._texts) < _RARE_SHARE * len(self._texts)

    def is_foreign(self, written: str, share_beside_word: float) -> bool:
        """Whether a token is a number, a name, or far commoner beside the word than in these texts."""
        index = self._index
        rows_in_lower_case = self._count(index.texts_with, written.lower())
        is_name = written[0].isupper() and rows_in_lower_case < self._count(index.texts_with_after_a_word, written)
        is_rare = _TIMES_AS_OFTEN * self._count(index.texts_with, written) <= share_beside_word * len(self._texts)
        return is_name or _shape(written) == "number" or (is_rare and len(self._texts) >= _LEAST_ROWS)


class _Option(NamedTuple):
    """A stride over varying tokens that the learner could make."""

    stride: Stride
    words_taken: int
    reaches: list[Reach]  # after the stride


@dataclass(frozen=True)
class SideLearner:
    """Learns the strides on one side of a word from its occurrences."""

    side: int
    others: OtherRows

    def strides(self, reaches: Sequence[Reach]) -> tuple[Stride, ...]:
        return self._strides(reaches, _count_rows(reaches), run=(), is_joined=True, depth=0)

    def _strides(
        self, reaches: Sequence[Reach], all_rows: int, run: tuple[str, ...], is_joined: bool, depth: int
    ) -> tuple[Stride, ...]:
        """`run` has the fixed tokens so far. `is_joined` says that no space has come since the last taken stride."""
        rows = _count_rows(reaches)
        if rows < _LEAST_ROWS or depth == _MOST_STRIDES:
            return ()
        strides = []
        for key, having in self._by_next_token(reaches).items():
            least_share = NEARLY_ALL if is_word(key) else _LEAST_SHARE_OF_A_FORM
            if _count_rows(having) >= max(_LEAST_ROWS, least_share * rows):
                strides += self._over_fixed_token(key, having, all_rows, run, is_joined, depth)
        if not self._cover_nearly_all(strides, reaches):
            strides += self._over_varying_tokens(reaches, all_rows, depth)
        return tuple(strides)

    def _cover_nearly_all(self, strides: Sequence[Stride], reaches: Sequence[Reach]) -> bool:
        keys = {stride.value for stride in strides}
        covered = [reach for reach in reaches if _key(reach.text, reach.last + self.side) in keys]
        return _count_rows(covered) >= NEARLY_ALL * _count_rows(reaches)

    def _by_next_token(self, reaches: Sequence[Reach]) -> dict[str, list[Reach]]:
        by_key = defaultdict(list)
        for text, start, last in reaches:
            place = last + self.side
            if _key(text, place) != _EDGE and not ends_sentence(text, place):
                by_key[text.keys[place]].append(Reach(text, start, place))
        return by_key

    def _over_fixed_token(
        self, key: str, having: list[Reach], all_rows: int, run: tuple[str, ...], is_joined: bool, depth: int
    ) -> list[Stride]:
        """The stride over the token `key`, if that token or something beyond it belongs to the span."""
        side = self.side
        # A rare mark must not make the ordinary word after it look rare too.
        run = (key,) if is_word(key) and run and not is_word(run[-1]) else (*run, key)
        touches_inner = _mostly([text.touch(last - side, last) for text, _, last in having])
        touches_outer = _mostly(
            [_key(text, last + side) != _EDGE and text.touch(last, last + side) for text, _, last in having]
        )
        is_usual_mark = not (is_word(key) or is_punctuation(key)) and _count_rows(having) >= NEARLY_ALL * all_rows
        # A mark that clings only to the rest of the text, such as an opening quote, belongs to that.
        is_markup = is_usual_mark and is_joined and (touches_inner or not touches_outer)
        is_lone_punctuation = is_punctuation(key) and len(run) == 1
        is_taken = is_markup or (not is_lone_punctuation and self.others.lack(run[::side]))
        if is_taken and is_word(key):
            is_taken = self._leave_most_words(having)
        is_still_joined = is_taken or (is_joined and touches_inner and touches_outer)
        further = self._strides(having, all_rows, run, is_still_joined, depth + 1)
        return [Stride("token", key, is_taken, further)] if is_taken or further else []

    def _over_varying_tokens(self, reaches: Sequence[Reach], all_rows: int, depth: int) -> list[Stride]:
        """The stride over the shortest stretch that nearly every row has, and that is not ordinary text."""
        if _count_rows(reaches) < _LEAST_ROWS_FOR_VARYING:
            return []
        side = self.side
        next_words = [self._words(text, last, last + side) for text, _, last in reaches if _key(text, last + side)]
        if any(next_words) and self._foreign_share(next_words) < _MOSTLY / 2:
            return []
        anchors = {anchor for text, _, last in reaches[:20] for anchor, _ in _anchors(text, last, side)}
        candidates = [Stride("until", anchor) for anchor in sorted(anchors)]
        candidates += [Stride("shape", "number"), Stride("shape", "capitals")]
        options = list(filter(None, (self._tried(stride, reaches) for stride in candidates)))
        if not options:
            return []
        best = min(options, key=lambda option: (option.stride.kind == "shape", option.words_taken))
        further = self._strides(best.reaches, all_rows, run=(), is_joined=True, depth=depth + 1)
        return [replace(best.stride, is_taken=True, further=further)]

    def _tried(self, stride: Stride, reaches: Sequence[Reach]) -> _Option | None:
        moved = []
        gaps = []
        for text, start, last in reaches:
            end = stride.end(text, last, self.side)
            if end is not None:
                moved.append(Reach(text, start, end))
                gaps.append(self._words(text, last, end))
        is_usual = _count_rows(moved) >= NEARLY_ALL * _count_rows(reaches)
        if is_usual and self._stand_out(gaps, moved) and self._leave_most_words(moved):
            return _Option(stride, sum(map(len, gaps)), moved)
        return None

    def _words(self, text: Tokens, after: int, last: int) -> list[str]:
        places = range(after + self.side, last + self.side, self.side)
        return [text.written(place) for place in places if is_word(text.keys[place])]

    def _foreign_share(self, parts: Sequence[Sequence[str]]) -> float:
        """The share of foreign words in these parts, one from each row. A word is left out of its own count."""
        counts = Counter(word for part in parts for word in part)
        foreign = (count for word, count in counts.items() if self.others.is_foreign(word, (count - 1) / len(parts)))
        return sum(foreign) / max(1, counts.total())

    def _stand_out(self, gaps: Sequence[Sequence[str]], reaches: Sequence[Reach]) -> bool:
        """Whether the gaps are mostly foreign words while the rest of their rows is not, as it is in a headline."""
        if not _mostly(list(map(bool, gaps))):
            return False
        share_in_gaps = self._foreign_share(gaps)
        if share_in_gaps <= _MOSTLY:
            return False
        rests = []
        for text, start, last in reaches:
            places = (*range(min(start, last)), *range(max(start, last) + 1, len(text.keys)))
            rests.append(list(filter(is_word, set(map(text.written, places)))))
        return share_in_gaps - self._foreign_share(rests) > _MOSTLY / 2

    def _leave_most_words(self, reaches: Sequence[Reach]) -> bool:
        """Whether more words stay than go, so that a short text is never taken for a tag's surroundings."""
        words_taken = sum(len(self._words(*reach)) for reach in reaches)
        words_beside_shortcut = sum(sum(map(is_word, reach.text.keys)) - 1 for reach in reaches)
        return 2 * words_taken < words_beside_shortcut


def _count_rows(reaches: Sequence[Reach]) -> int:
    return len({id(reach.text) for reach in reaches})


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
