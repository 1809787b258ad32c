"""Learns what comes with a word, such as its markup or the rest of a dateline, even where that part varies.

What is learnt for each side of the word is a tree of steps outwards. docs/data.md has the rules.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from raydebias.data.shortcuts.marks import ends_sentence, is_punctuation
from raydebias.data.word_breaks import Tokens, is_word

LEFT, RIGHT = -1, 1
NEARLY_ALL = 0.9
_LEAST_ROWS, _LEAST_FORM = 5, 0.2  # a mark in this share of the rows may start one of several forms of a tag
_LEAST_FOR_VARYING = 10  # rows
_RARE = 0.1  # of the other rows
_MOSTLY, _TIMES_AS_OFTEN = 2 / 3, 4
_LONGEST_GAP, _MOST_STEPS = 12, 40
_EDGE = ""  # of the text


class Reach(NamedTuple):
    """How far one occurrence has grown on one side."""

    cut: Tokens
    start: int  # the word's outermost token
    last: int  # the outermost so far


def _shape(written: str) -> str | None:
    if any(map(str.isdigit, written)):
        return "number"
    return "capitals" if written.isupper() and len(written) > 1 else None


@dataclass(frozen=True)
class Stride:
    kind: Literal["token", "until", "shape"]  # one fixed token; anything before a mark or the edge; tokens of a shape
    value: str
    is_taken: bool = False  # otherwise it is taken only on the way to a further step
    further: tuple["Stride", ...] = ()

    def end(self, cut: Tokens, last: int, side: int) -> int | None:
        """The outermost token after this step, if the text has it."""
        if self.kind == "token":
            return last + side if _key(cut, last + side) == self.value else None
        if self.kind == "until":
            return next((end for anchor, end in _anchors(cut, last, side) if anchor == self.value), None)
        end = None
        for place in _outwards(cut, last, side):
            if _shape(cut.written(place)) == self.value:
                end = place
            elif end is None or is_word(cut.keys[place]) or not cut.touch(place - side, place):
                break
        return end


def _key(cut: Tokens, place: int) -> str:
    return cut.keys[place] if 0 <= place < len(cut.keys) else _EDGE


def _outwards(cut: Tokens, last: int, side: int) -> Iterator[int]:
    """The next tokens, as far as the end of the sentence or of their line. A signature has several lines."""
    for place in range(last + side, last + side * (_LONGEST_GAP + 1), side):
        if _key(cut, place) == _EDGE or ends_sentence(cut, place):
            return
        left, right = sorted((place - side, place))
        if place != last + side and "\n" in cut.text[cut.ends[left] : cut.starts[right]]:
            return
        yield place


def _anchors(cut: Tokens, last: int, side: int) -> Iterator[tuple[str, int]]:
    """Each mark within reach, with the token before it. A sentence's end counts as the edge."""
    place = last
    for place in _outwards(cut, last, side):
        if not is_word(cut.keys[place]):
            yield cut.keys[place], place - side
    if abs(place - last) < _LONGEST_GAP:
        yield _EDGE, place


def grown(steps: Sequence[Stride], cut: Tokens, start: int, side: int) -> int:
    """The outermost token of one occurrence's span."""
    taken = last = start
    while following := [(step, end) for step in steps if (end := step.end(cut, last, side)) is not None]:
        step, last = following[0]
        taken, steps = last if step.is_taken else taken, step.further
    return taken


class OtherRows:
    """Texts that lack the word. What comes with the word is rare in them."""

    def __init__(self, cuts: Sequence[Tokens]) -> None:
        self.cuts = cuts

    @cached_property
    def _joined(self) -> list[str]:
        return ["\0".join(["", *cut.keys, ""]) for cut in self.cuts]

    @cached_property
    def _rows_with(self) -> Counter[str]:
        return Counter(word for cut in self.cuts for word in set(map(cut.written, range(len(cut.keys)))))

    @cached_property
    def _inside_sentences(self) -> Counter[str]:
        def inside(cut: Tokens) -> set[str]:
            return {cut.written(place) for place in range(1, len(cut.keys)) if is_word(cut.keys[place - 1])}

        return Counter(word for cut in self.cuts for word in inside(cut))

    def lack(self, keys: Sequence[str]) -> bool:
        run = "\0".join(["", *keys, ""])
        return len(self.cuts) >= _LEAST_ROWS and sum(run in text for text in self._joined) < _RARE * len(self.cuts)

    def is_foreign(self, written: str, share_beside_word: float) -> bool:
        """Whether a token is a number, a name, or far commoner beside the word than in these texts."""
        is_name = written[0].isupper() and self._rows_with[written.lower()] < self._inside_sentences[written]
        is_rare = _TIMES_AS_OFTEN * self._rows_with[written] <= share_beside_word * len(self.cuts)
        return is_name or _shape(written) == "number" or (is_rare and len(self.cuts) >= _LEAST_ROWS)


@dataclass(frozen=True)
class SideLearner:
    side: int
    others: OtherRows

    def steps(self, reaches: Sequence[Reach]) -> tuple[Stride, ...]:
        return self._steps(reaches, _rows(reaches), (), True, 0)

    def _steps(
        self, reaches: Sequence[Reach], all_rows: int, run: tuple[str, ...], is_joined: bool, depth: int
    ) -> tuple[Stride, ...]:
        """`run` has the fixed tokens so far. `is_joined` says that no space has come since the last taken step."""
        rows, steps = _rows(reaches), []
        if rows < _LEAST_ROWS or depth == _MOST_STEPS:
            return ()
        for key, having in self._by_neighbour(reaches).items():
            if _rows(having) >= max(_LEAST_ROWS, (NEARLY_ALL if is_word(key) else _LEAST_FORM) * rows):
                steps += self._fixed(key, having, all_rows, run, is_joined, depth)
        return (*steps, *self._varying(reaches, all_rows, depth)) if not self._cover(steps, reaches) else tuple(steps)

    def _cover(self, steps: Sequence[Stride], reaches: Sequence[Reach]) -> bool:
        keys = {step.value for step in steps}
        covered = [reach for reach in reaches if _key(reach.cut, reach.last + self.side) in keys]
        return _rows(covered) >= NEARLY_ALL * _rows(reaches)

    def _by_neighbour(self, reaches: Sequence[Reach]) -> dict[str, list[Reach]]:
        by_key = defaultdict(list)
        for reach in reaches:
            place = reach.last + self.side
            if _key(reach.cut, place) != _EDGE and not ends_sentence(reach.cut, place):
                by_key[reach.cut.keys[place]].append(reach._replace(last=place))
        return by_key

    def _fixed(
        self, key: str, having: list[Reach], all_rows: int, run: tuple[str, ...], is_joined: bool, depth: int
    ) -> list[Stride]:
        side = self.side
        # A rare mark must not make the ordinary word after it look rare too.
        run = (key,) if is_word(key) and run and not is_word(run[-1]) else (*run, key)
        inner = _mostly([cut.touch(last - side, last) for cut, _, last in having])
        outer = _mostly([_key(cut, last + side) != _EDGE and cut.touch(last, last + side) for cut, _, last in having])
        is_usual_mark = not (is_word(key) or is_punctuation(key)) and _rows(having) >= NEARLY_ALL * all_rows
        # A mark that clings only to the rest of the text, such as an opening quote, belongs to that.
        is_markup = is_usual_mark and is_joined and (inner or not outer)
        is_taken = is_markup or (not (is_punctuation(key) and len(run) == 1) and self.others.lack(run[::side]))
        is_taken = is_taken and (not is_word(key) or self._leaves_the_text(having))
        further = self._steps(having, all_rows, run, is_taken or (is_joined and inner and outer), depth + 1)
        return [Stride("token", key, is_taken, further)] if is_taken or further else []

    def _varying(self, reaches: Sequence[Reach], all_rows: int, depth: int) -> list[Stride]:
        """The shortest stretch that nearly every row has, and that is not ordinary text."""
        nearest = [self._words(cut, last, last + self.side) for cut, _, last in reaches if _key(cut, last + self.side)]
        if _rows(reaches) < _LEAST_FOR_VARYING or (any(nearest) and self._foreign_share(nearest) < _MOSTLY / 2):
            return []
        anchors = {anchor for cut, _, last in reaches[:20] for anchor, _ in _anchors(cut, last, self.side)}
        tried = [Stride("until", anchor) for anchor in sorted(anchors)]
        options: list[tuple[bool, int, Stride, list[Reach]]] = []
        for step in (*tried, Stride("shape", "number"), Stride("shape", "capitals")):
            ends = [(reach, step.end(reach.cut, reach.last, self.side)) for reach in reaches]
            moved = [reach._replace(last=end) for reach, end in ends if end is not None]
            if _rows(moved) < NEARLY_ALL * _rows(reaches):
                continue
            gaps = [self._words(reach.cut, reach.last, end) for reach, end in ends if end is not None]
            if self._stand_out(gaps, moved) and self._leaves_the_text(moved):
                options.append((step.kind == "shape", sum(map(len, gaps)), step, moved))
        if not options:
            return []
        *_, step, moved = min(options, key=lambda option: option[:2])
        return [replace(step, is_taken=True, further=self._steps(moved, all_rows, (), True, depth + 1))]

    def _words(self, cut: Tokens, after: int, last: int) -> list[str]:
        places = range(after + self.side, last + self.side, self.side)
        return [cut.written(place) for place in places if is_word(cut.keys[place])]

    def _foreign_share(self, parts: Sequence[Sequence[str]]) -> float:
        """Of the words in a part of each row. A word is left out of its own count."""
        counts = Counter(word for part in parts for word in part)
        foreign = (count for word, count in counts.items() if self.others.is_foreign(word, (count - 1) / len(parts)))
        return sum(foreign) / max(1, counts.total())

    def _stand_out(self, gaps: Sequence[Sequence[str]], reaches: Sequence[Reach]) -> bool:
        """Whether they are mostly foreign words, and the rest of their rows is not, as a headline in capitals is."""
        if 2 * sum(map(bool, gaps)) <= len(gaps) or self._foreign_share(gaps) <= _MOSTLY:
            return False
        rests = []
        for cut, start, last in reaches:
            places = (*range(min(start, last)), *range(max(start, last) + 1, len(cut.keys)))
            rests.append(list(filter(is_word, set(map(cut.written, places)))))
        return self._foreign_share(gaps) - self._foreign_share(rests) > _MOSTLY / 2

    def _leaves_the_text(self, reaches: Sequence[Reach]) -> bool:
        """Whether more words stay than go, so that a short text is never taken for a tag's surroundings."""
        taken = sum(len(self._words(*reach)) for reach in reaches)
        return 2 * taken < sum(sum(map(is_word, reach.cut.keys)) - 1 for reach in reaches)


def _rows(reaches: Sequence[Reach]) -> int:
    return len({id(reach.cut) for reach in reaches})


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
