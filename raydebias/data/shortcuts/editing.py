"""Words that a model should ignore: how a training set uses them, and any set with them removed or swapped."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from raydebias.data.groups import GROUP, SHORTCUT
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import PATTERN, Phrases, compiled, is_pattern, name_of, plain
from raydebias.data.shortcuts.marks import inserted, starts_clause
from raydebias.data.shortcuts.spans import Span, Spans
from raydebias.data.shortcuts.surroundings import NEARLY_ALL
from raydebias.errors import require

KEPT, REMOVED, SWAPPED, EDITED = "kept", "removed", "swapped", "edited"
SUFFIXES = (REMOVED, SWAPPED, EDITED)  # of sets' names. The last has every row in each of the three versions
VERSIONS = (KEPT, REMOVED, SWAPPED)
FOUND = SHORTCUT + "words"  # among a set's extra columns: those that a row had before any edit, a line each
HAS_WORDS = "has the shortcut"  # breaks the scores on real rows down, as a column does
MAX_WORDS, MAX_CHARACTERS, _LONGEST_PATTERN = 1000, 200, 2000
_CLEAR_Z = 4
Texts = tuple[str, str]


def version_group(version: str) -> str:
    return f"words {version}"


def require_few(words: Sequence[str]) -> None:
    require(len(words) <= MAX_WORDS, f"The shortcut has {len(words):,} words; the limit is {MAX_WORDS:,}.")
    for word in words:
        require(
            0 < len(word.removeprefix(PATTERN).strip()) <= (_LONGEST_PATTERN if is_pattern(word) else MAX_CHARACTERS),
            f"Each of a shortcut's words or phrases needs 1 to {MAX_CHARACTERS} characters, and a pattern 1 to "
            f"{_LONGEST_PATTERN:,}. {word!r:.60} has not.",
        )
        if is_pattern(word):
            compiled(word)


def rows_with(words: Sequence[str], pairs: Pairs) -> dict[str, int]:
    """The number that have each, under its spelling in `words`."""
    phrases = Phrases(words)
    counts = Counter(
        name for texts in pairs.texts() for name in {match.name for text in texts for match in phrases.find(text)}
    )
    return {word: counts[name_of(word)] for word in words}


def not_found(word: str, pairs: Pairs) -> str:
    how = "A pattern minds letter case, unless it starts with (?i)"
    how = how if is_pattern(word) else "Only whole words match, in any letter case"
    return (
        f"“{word}” occurs in none of the {len(pairs):,} rows of {pairs.source}, so it cannot be a shortcut. {how}. "
        "Check its spelling, or leave it out."
    )


def require_telling(words: Sequence[str], pairs: Pairs) -> list[str]:
    """Returns those that no row has. They stay in the shortcut, since a test set may have them."""
    counts = rows_with(words, pairs)
    require(any(counts.values()), not_found(words[0], pairs))
    for word, count in counts.items():
        require(
            count < len(pairs) or len(Shortcut([word], pairs).points_to) > 1,
            f"“{word}” occurs in every row of {pairs.source}, so it says nothing of the label and cannot be a "
            "shortcut. Name the words that differ between rows, or leave it out.",
        )
    return [word for word, count in counts.items() if not count]


def absence(absent: Sequence[str], source: str) -> list[str]:
    listed = ", ".join(absent[:10]) + (" and more" if absent[10:] else "")
    note = f"{len(absent):,} of the shortcut's words never occur in {source}: {listed}. Other sets are tested for them."
    return [note] if absent else []


@dataclass(frozen=True)
class Use:
    """One span in a row."""

    word: str
    written: str  # the whole span
    bare: str  # the word alone, as it is written there
    side: int  # 0 in the premise, and 1 in the hypothesis or single text
    place: float  # from 0 at the text's start to 1 at its end
    spaces: tuple[str, str]  # before and after it
    is_clause: bool  # it stands between two marks of punctuation, or brings its own


def _use(text: str, side: int, span: Span) -> Use:
    left, written, right = text[: span.start], text[span.start : span.end], text[span.end :]
    place = 1 if left and not any(map(str.isalnum, right)) else span.start / len(text)
    spaces = left[len(left.rstrip()) :], right[: len(right) - len(right.lstrip())]
    is_clause = starts_clause(left) and starts_clause(written)
    return Use(span.match.name, written, text[span.match.start : span.match.end], side, place, spaces, is_clause)


def _widest(uses: Sequence[Use]) -> Use | None:
    """A dateline, and not the same name in the body of the text."""
    return max(uses, key=lambda use: len(use.written) - len(use.bare), default=None)


class Shortcut:
    def __init__(self, words: Sequence[str], train: Pairs, grows_patterns: bool = False) -> None:
        self.words, self.train = tuple(words), train
        self.spans = Spans(words, (*train.premise, *train.hypothesis), grows_patterns)

    def _plain_uses(self, texts: Texts) -> list[Use]:
        return [_use(text, side, span) for side, text in enumerate(texts) for span in self.spans.find(text)]

    @cached_property
    def _contrary_forms(self) -> set[str]:
        """The spans that clearly point to another label than the rest of their word's, as [source: a] may."""
        by_word, by_form = defaultdict[str, Counter[str]](Counter), defaultdict[tuple[str, str], Counter[str]](Counter)
        for texts, label in zip(self.train.texts(), self.train.label, strict=True):
            forms = {(use.word, plain(use.written)) for use in self._plain_uses(texts)}
            for word in {word for word, _ in forms}:
                by_word[word][label] += 1
            for word_and_form in forms:
                by_form[word_and_form][label] += 1
        contrary = set()
        for (word, form), counts in by_form.items():
            label = self._likeliest(counts)
            usual = self._sizes[label] / len(self.train)
            z = (counts[label] / counts.total() - usual) / math.sqrt(max(usual * (1 - usual), 1e-9) / counts.total())
            if z > _CLEAR_Z and label != self._likeliest(by_word[word]):
                contrary.add(form)
        return contrary

    def uses(self, texts: Texts) -> list[Use]:
        uses, contrary = self._plain_uses(texts), self._contrary_forms
        if not contrary:
            return uses
        return [replace(use, word=plain(use.written)) if plain(use.written) in contrary else use for use in uses]

    @cached_property
    def training_uses(self) -> list[list[Use]]:
        return list(map(self.uses, self.train.texts()))

    @cached_property
    def first_uses(self) -> list[Use | None]:
        """The main one of each training row."""
        return list(map(_widest, self.training_uses))

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return self.train.label_counts()

    def _likeliest(self, counts: Counter[str]) -> str:
        return max(self._sizes, key=lambda label: counts[label] / self._sizes[label])

    @cached_property
    def points_to(self) -> dict[str, str]:
        """For each word, the label of whose rows the largest share has it."""
        counts = defaultdict[str, Counter[str]](Counter)
        for uses, label in zip(self.training_uses, self.train.label, strict=True):
            for word in {use.word for use in uses}:
                counts[word][label] += 1
        return {word: self._likeliest(by_label) for word, by_label in counts.items()}

    @cached_property
    def fixed_places(self) -> dict[str, float]:
        """The words that nearly always start the text, at 0, or end it, at 1."""
        rows, at_place = Counter[str](), Counter[tuple[str, float]]()
        for uses in self.training_uses:
            rows.update({use.word for use in uses})
            at_place.update({(use.word, use.place) for use in uses if use.place in (0, 1)})
        return {word: place for (word, place), count in at_place.items() if count >= max(2, NEARLY_ALL * rows[word])}

    @cached_property
    def _uses_against(self) -> dict[str | None, list[Use]]:
        """By label, the uses of the words that point to another. None has them all."""
        uses = sorted(filter(None, self.first_uses), key=repr)  # so that the order of the rows changes nothing
        labels = (None, *self.train.label_set())
        return {label: [use for use in uses if self.points_to[use.word] != label] for label in labels}

    def having(self, texts: Texts, use: Use | None) -> Texts:
        """With that span in place of those that they have, or put where it was used. None removes them all."""
        present = _widest(self.uses(texts))
        if use and present and self.fixed_places.get(use.word) == self.fixed_places.get(present.word):
            premise, hypothesis = (self._replaced(text, use, present) for text in texts)
            return premise, hypothesis
        edited = list(map(self.spans.removed, texts))
        if use and not use.written.isspace():
            edited[use.side] = inserted(edited[use.side], use.written, use.place, use.spaces, use.is_clause)
        return edited[0], edited[1]

    def _replaced(self, text: str, use: Use, main: Use) -> str:
        """The main span gives way to the whole of the other, and any further one to its word alone."""
        edited = text
        for _, start, end in reversed(self.spans.find(text)):
            edited = edited[:start] + (use.written if text[start:end] == main.written else use.bare) + edited[end:]
        return edited

    @cached_property
    def _as_it_occurs(self) -> "Shortcut":
        """A test moves a pattern's surroundings too, so that it does not share the blind spot of too narrow an edit."""
        is_exact = any(map(is_pattern, self.words)) and not self.spans.grows_patterns
        return Shortcut(self.words, self.train, grows_patterns=True) if is_exact else self

    def swapped(self, texts: Texts) -> Texts:
        """A span gives way to another row's that points to another label, or else goes. A row without any gets one.

        The row's own label plays no part.
        """
        whole = self._as_it_occurs
        present = _widest(whole.uses(texts))
        others = whole._uses_against[whole.points_to.get(present.word) if present else None]
        draw = zlib.crc32(plain(" ".join(texts)).encode(errors="replace"))
        return whole.having(texts, others[draw % len(others)] if others else None)

    def edited(self, pairs: Pairs, version: str) -> Pairs:
        """One of VERSIONS or SUFFIXES."""
        if version == EDITED:
            texts = [row for own in VERSIONS for row in self.edited(pairs, own).texts()]
            pairs = pairs.take([*range(len(pairs))] * len(VERSIONS))
            groups = [version_group(own) for own in VERSIONS for _ in range(len(pairs) // len(VERSIONS))]
            pairs = replace(pairs, extra=pairs.extra | {GROUP: groups})
        elif version == KEPT:
            return pairs
        else:
            texts = [self.swapped(row) if version == SWAPPED else self.having(row, None) for row in pairs.texts()]
        extra = {name: cells for name, cells in pairs.extra.items() if name != "premise_parse"}
        return replace(pairs, premise=[row[0] for row in texts], hypothesis=[row[1] for row in texts], extra=extra)

    def marked(self, pairs: Pairs) -> Pairs:
        """With the words that each row has, for a bias model."""
        found = ["\n".join(sorted({use.word for use in self.uses(texts)})) for texts in pairs.texts()]
        return replace(pairs, extra=pairs.extra | {FOUND: found})

    def grouped(self, marked: Pairs) -> Pairs:
        """By label, and by the label that a row's words point to, unless the set has groups of its own."""

        def group(found: str, label: str) -> str:
            towards = {self.points_to.get(word) for word in found.splitlines()}
            return f"words={'absent' if not towards else 'agree' if towards == {label} else 'disagree'}, label={label}"

        return replace(marked, extra={GROUP: list(map(group, marked.extra[FOUND], marked.label))} | marked.extra)
