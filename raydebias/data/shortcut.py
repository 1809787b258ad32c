"""Words that a model should ignore: how a training set uses them, and any set with them removed or swapped."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from raydebias.data.groups import GROUP, SHORTCUT
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, inserted, plain
from raydebias.errors import require

KEPT, REMOVED, SWAPPED, EDITED = "kept", "removed", "swapped", "edited"
SUFFIXES = (REMOVED, SWAPPED, EDITED)  # of sets' names. The last has every row in each of the three versions
VERSIONS = (KEPT, REMOVED, SWAPPED)
FOUND = SHORTCUT + "words"  # among a set's extra columns: those that a row had before any edit, a line each
MAX_WORDS, MAX_CHARACTERS = 1000, 200
Texts = tuple[str, str]


def version_group(version: str) -> str:
    return f"words {version}"


def require_few(words: Sequence[str]) -> None:
    require(len(words) <= MAX_WORDS, f"The shortcut has {len(words):,} words; the limit is {MAX_WORDS:,}.")
    for word in words:
        require(
            0 < len(word.strip()) <= MAX_CHARACTERS,
            f"Each of a shortcut's words or phrases needs 1 to {MAX_CHARACTERS} characters, and {word!r:.60} has not.",
        )


def rows_with(words: Sequence[str], pairs: Pairs) -> dict[str, int]:
    """The number that have each, under its spelling in `words`."""
    phrases = Phrases(words)
    counts = Counter(
        word for texts in pairs.texts() for word in {found[0] for text in texts for found in phrases.find(text)}
    )
    return {word: counts[plain(word)] for word in words}


def require_telling(words: Sequence[str], pairs: Pairs) -> None:
    for word, count in rows_with(words, pairs).items():
        require(
            count,
            f"“{word}” occurs in none of the {len(pairs):,} rows of {pairs.source}, so it cannot be a shortcut. Only "
            "whole words match, in any letter case. Check its spelling, or leave it out.",
        )
        require(
            count < len(pairs),
            f"“{word}” occurs in every row of {pairs.source}, so it says nothing of the label and cannot be a "
            "shortcut. Name the words that differ between rows, or leave it out.",
        )


@dataclass(frozen=True)
class Use:
    """One occurrence in a training row."""

    word: str
    written: str
    side: int  # 0 in the premise, and 1 in the hypothesis or single text
    place: float  # from 0 at the text's start to 1 at its end


class Shortcut:
    def __init__(self, words: Sequence[str], train: Pairs) -> None:
        self.phrases, self.train = Phrases(words), train

    def uses(self, texts: Texts) -> list[Use]:
        return [
            Use(word, text[start:end], side, 1 if start and not text[end:].strip(".!? ") else start / len(text))
            for side, text in enumerate(texts)
            for word, start, end in self.phrases.find(text)
        ]

    @cached_property
    def first_uses(self) -> list[Use | None]:
        """Of each training row."""
        return [next(iter(self.uses(texts)), None) for texts in self.train.texts()]

    @cached_property
    def points_to(self) -> dict[str, str]:
        """For each word, the label of whose rows the largest share has it."""
        sizes, counts = self.train.label_counts(), defaultdict[str, Counter[str]](Counter)
        for texts, label in zip(self.train.texts(), self.train.label, strict=True):
            for word in {use.word for use in self.uses(texts)}:
                counts[word][label] += 1
        return {word: max(sizes, key=lambda label: own[label] / sizes[label]) for word, own in counts.items()}

    @cached_property
    def _uses_against(self) -> dict[str | None, list[Use]]:
        """By label, the uses of the words that point to another. None has them all."""
        uses = sorted(filter(None, self.first_uses), key=repr)  # so that the order of the rows changes nothing
        labels = (None, *self.train.label_set())
        return {label: [use for use in uses if self.points_to[use.word] != label] for label in labels}

    def having(self, texts: Texts, use: Use | None) -> Texts:
        """With that word in place of those that they have, or inserted as it was used. None removes them all."""
        if use and not self.uses(texts):
            premise, hypothesis = (
                inserted(text, use.written, use.place) if side == use.side else text for side, text in enumerate(texts)
            )
        else:
            premise, hypothesis = (self.phrases.replaced(text, use.written if use else None) for text in texts)
        return premise, hypothesis

    def swapped(self, texts: Texts) -> Texts:
        """A word gives way to one that points to another label, or else goes. A row without any gets one.

        The row's own label plays no part.
        """
        own = self.uses(texts)
        others = self._uses_against[self.points_to.get(own[0].word) if own else None]
        draw = zlib.crc32(plain(" ".join(texts)).encode(errors="replace"))
        return self.having(texts, others[draw % len(others)] if others else None)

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
