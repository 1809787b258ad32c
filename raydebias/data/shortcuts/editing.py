"""Learns how a training set uses a shortcut's words, and removes or swaps them in any set."""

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

KEPT = "kept"
REMOVED = "removed"
SWAPPED = "swapped"
VERSIONS = (KEPT, REMOVED, SWAPPED)
EDITED = "edited"  # a set that has every row in each of the three versions
SUFFIXES = (REMOVED, SWAPPED, EDITED)  # that a set's name can end in
WORDS_COLUMN = SHORTCUT + "words"  # the extra column with the words that a row had before any edit, a line each
HAS_WORDS = "has the shortcut"  # the name under which scores on real rows are broken down, as if it were a column
MAX_WORDS = 1000
MAX_CHARACTERS = 200
_LONGEST_PATTERN = 2000
_CLEAR_Z = 4
Texts = tuple[str, str]  # a row's premise and hypothesis


def version_group(version: str) -> str:
    return f"words {version}"


def require_few(words: Sequence[str]) -> None:
    """Refuses a shortcut with too many words, too long a word, or a pattern that does not compile."""
    require(len(words) <= MAX_WORDS, f"The shortcut has {len(words):,} words; the limit is {MAX_WORDS:,}.")
    for word in words:
        longest = _LONGEST_PATTERN if is_pattern(word) else MAX_CHARACTERS
        require(
            0 < len(word.removeprefix(PATTERN).strip()) <= longest,
            f"Each of a shortcut's words or phrases needs 1 to {MAX_CHARACTERS} characters, and a pattern 1 to "
            f"{_LONGEST_PATTERN:,}. {word!r:.60} has not.",
        )
        if is_pattern(word):
            compiled(word)


def rows_with(words: Sequence[str], pairs: Pairs) -> dict[str, int]:
    """The number of rows that have each word."""
    phrases = Phrases(words)
    counts = Counter[str]()
    for texts in pairs.texts():
        counts.update({match.name for text in texts for match in phrases.find(text)})
    return {word: counts[name_of(word)] for word in words}


def not_found(word: str, pairs: Pairs) -> str:
    if is_pattern(word):
        rule = "A pattern minds letter case, unless it starts with (?i)"
    else:
        rule = "Only whole words match, in any letter case"
    return (
        f"“{word}” occurs in none of the {len(pairs):,} rows of {pairs.source}, so it cannot be a shortcut. {rule}. "
        "Check its spelling, or leave it out."
    )


def require_telling(words: Sequence[str], pairs: Pairs) -> list[str]:
    """Refuses a shortcut that cannot tell labels apart, as no row has it or every row has one of its words.

    Returns the words that no row has. They stay in the shortcut, since a test set may have them.
    """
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
    """A warning about the shortcut's words that the training set lacks, if there are any."""
    listed = ", ".join(absent[:10]) + (" and more" if absent[10:] else "")
    note = f"{len(absent):,} of the shortcut's words never occur in {source}: {listed}. Other sets are tested for them."
    return [note] if absent else []


@dataclass(frozen=True)
class Use:
    """One span of the shortcut in a row."""

    word: str
    written: str  # the whole span
    bare: str  # the word alone, as it is written there
    side: int  # 0 in the premise, and 1 in the hypothesis or single text
    place: float  # from 0 at the text's start to 1 at its end
    spaces: tuple[str, str]  # before and after it
    is_clause: bool  # whether it stands between two marks of punctuation, or brings its own


def _use(text: str, side: int, span: Span) -> Use:
    left = text[: span.start]
    written = text[span.start : span.end]
    right = text[span.end :]
    ends_text = left and not any(map(str.isalnum, right))
    space_before = left[len(left.rstrip()) :]
    space_after = right[: len(right) - len(right.lstrip())]
    return Use(
        word=span.match.name,
        written=written,
        bare=text[span.match.start : span.match.end],
        side=side,
        place=1 if ends_text else span.start / len(text),
        spaces=(space_before, space_after),
        is_clause=starts_clause(left) and starts_clause(written),
    )


def _main_use(uses: Sequence[Use]) -> Use | None:
    """The use with the most surroundings: a dateline, say, and not the same name in the body of the text."""
    return max(uses, key=lambda use: len(use.written) - len(use.bare), default=None)


class Shortcut:
    """Words that a model should ignore, with what the rows of `train` show of them."""

    def __init__(self, words: Sequence[str], train: Pairs, grows_patterns: bool = False) -> None:
        self.words = tuple(words)
        self.train = train
        self.spans = Spans(words, (*train.premise, *train.hypothesis), grows_patterns)
        self._uses_in: dict[Texts, list[Use]] = {}

    def uses(self, texts: Texts) -> list[Use]:
        """The row's spans. One that points to another label than the rest of its word's counts as a word itself."""
        uses = self._uses_by_word(texts)
        contrary = self._contrary_forms
        if not contrary:
            return uses
        return [replace(use, word=plain(use.written)) if plain(use.written) in contrary else use for use in uses]

    def _uses_by_word(self, texts: Texts) -> list[Use]:
        if texts not in self._uses_in:
            self._uses_in[texts] = [
                _use(text, side, span) for side, text in enumerate(texts) for span in self.spans.find(text)
            ]
        return self._uses_in[texts]

    @cached_property
    def _contrary_forms(self) -> set[str]:
        """The spans that clearly point to another label than the rest of their word's, as [source: a] may."""
        labels_by_word = defaultdict[str, Counter[str]](Counter)
        labels_by_form = defaultdict[tuple[str, str], Counter[str]](Counter)
        for texts, label in zip(self.train.texts(), self.train.label, strict=True):
            words_and_forms = {(use.word, plain(use.written)) for use in self._uses_by_word(texts)}
            for word in {word for word, _ in words_and_forms}:
                labels_by_word[word][label] += 1
            for word_and_form in words_and_forms:
                labels_by_form[word_and_form][label] += 1
        contrary = set()
        for (word, form), counts in labels_by_form.items():
            label = self._likeliest_label(counts)
            share = counts[label] / counts.total()
            usual_share = self._label_sizes[label] / len(self.train)
            standard_error = math.sqrt(max(usual_share * (1 - usual_share), 1e-9) / counts.total())
            is_clear = (share - usual_share) / standard_error > _CLEAR_Z
            if is_clear and label != self._likeliest_label(labels_by_word[word]):
                contrary.add(form)
        return contrary

    @cached_property
    def training_uses(self) -> list[list[Use]]:
        return list(map(self.uses, self.train.texts()))

    @cached_property
    def first_uses(self) -> list[Use | None]:
        """The main use in each training row, or None for a row without the shortcut."""
        return list(map(_main_use, self.training_uses))

    @cached_property
    def _label_sizes(self) -> dict[str, int]:
        return self.train.label_counts()

    def _likeliest_label(self, counts: Counter[str]) -> str:
        return max(self._label_sizes, key=lambda label: counts[label] / self._label_sizes[label])

    @cached_property
    def points_to(self) -> dict[str, str]:
        """For each word, the label in whose rows it is commonest."""
        labels_by_word = defaultdict[str, Counter[str]](Counter)
        for uses, label in zip(self.training_uses, self.train.label, strict=True):
            for word in {use.word for use in uses}:
                labels_by_word[word][label] += 1
        return {word: self._likeliest_label(counts) for word, counts in labels_by_word.items()}

    @cached_property
    def fixed_places(self) -> dict[str, float]:
        """The words that nearly always start the text, each with the place 0, or end it, with the place 1."""
        rows_with_word = Counter[str]()
        rows_at_place = Counter[tuple[str, float]]()
        for uses in self.training_uses:
            rows_with_word.update({use.word for use in uses})
            rows_at_place.update({(use.word, use.place) for use in uses if use.place in (0, 1)})
        return {
            word: place
            for (word, place), rows in rows_at_place.items()
            if rows >= max(2, NEARLY_ALL * rows_with_word[word])
        }

    @cached_property
    def _uses_against(self) -> dict[str | None, list[Use]]:
        """For each label, the uses of the words that point to another. The key None has every use."""
        uses = sorted(filter(None, self.first_uses), key=repr)  # so that the order of the rows changes nothing
        labels = (None, *self.train.label_set())
        return {label: [use for use in uses if self.points_to[use.word] != label] for label in labels}

    def having(self, texts: Texts, use: Use | None) -> Texts:
        """The texts with that span in place of their own, or put where it was used. None only removes their own."""
        present = _main_use(self.uses(texts))
        if use and present and self.fixed_places.get(use.word) == self.fixed_places.get(present.word):
            return self._replaced(texts[0], use, present), self._replaced(texts[1], use, present)
        edited = list(map(self.spans.removed, texts))
        if use and not use.written.isspace():
            edited[use.side] = inserted(edited[use.side], use.written, use.place, use.spaces, use.is_clause)
        return edited[0], edited[1]

    def _replaced(self, text: str, new: Use, main: Use) -> str:
        """The text with the whole new span in place of its main one, and the new word alone in place of any other."""
        edited = text
        for _, start, end in reversed(self.spans.find(text)):
            replacement = new.written if text[start:end] == main.written else new.bare
            edited = edited[:start] + replacement + edited[end:]
        return edited

    @cached_property
    def _with_grown_patterns(self) -> "Shortcut":
        if any(map(is_pattern, self.words)) and not self.spans.grows_patterns:
            return Shortcut(self.words, self.train, grows_patterns=True)
        return self

    def swapped(self, texts: Texts) -> Texts:
        """The texts with a training row's span that points to another label than theirs, or with none if no span does.

        A row without the shortcut gets any span. The row's own label plays no part.
        """
        # A test moves a pattern's surroundings too, so that it does not share the blind spot of too narrow an edit.
        shortcut = self._with_grown_patterns
        present = _main_use(shortcut.uses(texts))
        present_label = shortcut.points_to.get(present.word) if present else None
        candidates = shortcut._uses_against[present_label]
        draw = zlib.crc32(plain(" ".join(texts)).encode(errors="replace"))
        return shortcut.having(texts, candidates[draw % len(candidates)] if candidates else None)

    def edited(self, pairs: Pairs, version: str) -> Pairs:
        """The set in a version, which is one of VERSIONS or SUFFIXES."""
        if version == KEPT:
            return pairs
        if version == SWAPPED:
            rows = list(map(self.swapped, pairs.texts()))
        elif version == EDITED:
            rows = [texts for part in VERSIONS for texts in self.edited(pairs, part).texts()]
            groups = [version_group(part) for part in VERSIONS for _ in range(len(pairs))]
            pairs = pairs.take([*range(len(pairs))] * len(VERSIONS))
            pairs = replace(pairs, extra=pairs.extra | {GROUP: groups})
        else:
            rows = [self.having(texts, None) for texts in pairs.texts()]
        return replace(
            pairs,
            premise=[premise for premise, _ in rows],
            hypothesis=[hypothesis for _, hypothesis in rows],
            extra={name: cells for name, cells in pairs.extra.items() if name != "premise_parse"},
        )

    def marked(self, pairs: Pairs) -> Pairs:
        """The set with a column of the words that each row has, which a bias model can read."""
        cells = ["\n".join(sorted({use.word for use in self.uses(texts)})) for texts in pairs.texts()]
        return replace(pairs, extra=pairs.extra | {WORDS_COLUMN: cells})

    def grouped(self, marked: Pairs) -> Pairs:
        """A marked set, grouped by label and by whether a row's words point to it, unless it has groups already."""

        def group(words: str, label: str) -> str:
            pointed_to = {self.points_to.get(word) for word in words.splitlines()}
            if not pointed_to:
                return f"words=absent, label={label}"
            return f"words={'agree' if pointed_to == {label} else 'disagree'}, label={label}"

        groups = list(map(group, marked.extra[WORDS_COLUMN], marked.label))
        return replace(marked, extra={GROUP: groups} | marked.extra)
