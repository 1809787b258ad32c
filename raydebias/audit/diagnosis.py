"""A data set's suspects, and what a model makes of them."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.audit import columns, flips
from raydebias.audit.flips import Flips, ModelAnswers
from raydebias.audit.forms import suspect_forms
from raydebias.audit.signs import AuditedRows
from raydebias.audit.slices import SliceSearch, worst_slices
from raydebias.audit.suspects import Suspect
from raydebias.audit.words import suspect_words
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases, name_of, plain
from raydebias.data.read.header import key
from raydebias.data.shortcuts.editing import REMOVED, Shortcut
from raydebias.data.task import EvalSet

_ROWS_FOR_SUSPECTS = 50_000
_ROWS_FOR_MODEL = 2000
_ROWS_FOR_EXAMPLES = 10_000
_MOST_EXAMPLES = 3
LogitsOf = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # premises and hypotheses


@dataclass(frozen=True)
class ModelFindings:
    rows: int
    accuracy: float
    flips: dict[str, dict[str, Flips | None]]  # by suspect, and then removed or swapped
    slices: SliceSearch
    harmless_edits: list[Flips]


@dataclass(frozen=True)
class Diagnosis:
    rows: int
    suspects: list[Suspect]
    examples: dict[str, list[tuple[str, str]]]  # by suspect: a text and its label
    leaks: list[str]  # the columns that restate the label
    asked: tuple[str, ...]  # the words that the user named
    model: ModelFindings | None = None

    @property
    def out_of_place(self) -> list[Suspect]:
        """The suspects that get a star, since something besides their strength shows them to be shortcuts."""
        return [suspect for suspect in self.suspects if suspect.sign]

    @property
    def named(self) -> list[Suspect]:
        """The words that the user named, or else the starred ones."""
        if not self.asked:
            return [suspect for suspect in self.out_of_place if suspect.editable]
        asked = set(map(name_of, self.asked))
        return [suspect for suspect in self.suspects if suspect.editable and name_of(suspect.text) in asked]


def diagnose(
    pairs: Pairs, asked: Sequence[str], group_by: Collection[str] = (), label_names: Collection[str] = ()
) -> Diagnosis:
    """`group_by` has the columns that the user suspects, and `label_names` the file's own spellings of labels."""
    pairs = splits.sample(pairs, _ROWS_FOR_SUSPECTS)
    leaks = columns.leaks(pairs, label_names)
    other_columns = {name: cells for name, cells in pairs.other_columns().items() if name not in leaks}
    group_columns = {name: cells for name, cells in other_columns.items() if key(name) in map(key, group_by)}

    def is_slang(word: Suspect) -> bool:
        return bool(word.sign and group_columns) and columns.is_vocabulary(word.text, pairs, group_columns)

    words = [replace(word, sign=None) if is_slang(word) else word for word in suspect_words(AuditedRows(pairs), asked)]
    listed_as_words = {plain(word.text) for word in words}
    values = [
        value
        for value in columns.suspect_values(pairs, other_columns)
        if not (value.editable and plain(value.text) in listed_as_words)
    ]
    # A tag changes a text's length and its first word, so the forms are those of the text without its tags.
    starred_words = [word.text for word in words if word.sign]
    untagged = Shortcut(starred_words, pairs).edited(pairs, REMOVED) if starred_words else pairs
    suspects = sorted([*words, *suspect_forms(untagged), *values], key=lambda suspect: -suspect.z)
    examples = _examples(suspects, splits.sample(pairs, _ROWS_FOR_EXAMPLES))
    return Diagnosis(len(pairs), suspects, examples, leaks, tuple(asked))


def _examples(suspects: Sequence[Suspect], pairs: Pairs) -> dict[str, list[tuple[str, str]]]:
    """For each suspect, finds the shortest row of each label that has it."""
    phrases = [suspect.text for suspect in suspects if not suspect.column]
    find = Phrases(phrases).find if phrases else lambda text: []
    phrases_by_row = [{match.name for text in texts for match in find(text)} for texts in pairs.texts()]
    rows = list(zip(map(flips.as_one_text, pairs.texts()), pairs.label, strict=True))
    examples = {}
    for suspect in suspects:
        if suspect.column:
            has_suspect = [cell == suspect.text for cell in pairs.other_columns()[suspect.column]]
        else:
            has_suspect = [name_of(suspect.text) in names for names in phrases_by_row]
        longest_first = sorted(itertools.compress(rows, has_suspect), key=lambda row: len(row[0]), reverse=True)
        shortest_by_label = {label: text for text, label in longest_first}
        examples[suspect.name] = [(text, label) for label, text in shortest_by_label.items()][-_MOST_EXAMPLES:]
    return examples


def remembering(logits_of: LogitsOf) -> LogitsOf:
    """Wraps a model so that it sees no row twice, since the parts of an audit try many of the same rows."""
    logits_by_row: dict[tuple[str, str], np.ndarray] = {}

    def remembered_logits(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        rows = list(zip(premises, hypotheses, strict=True))
        new_rows = [row for row in dict.fromkeys(rows) if row not in logits_by_row]
        if new_rows:
            new_premises, new_hypotheses = map(list, zip(*new_rows, strict=True))
            logits_by_row.update(zip(new_rows, logits_of(new_premises, new_hypotheses), strict=True))
        return np.array([logits_by_row[row] for row in rows])

    return remembered_logits


def examine(diagnosis: Diagnosis, scored: EvalSet, labels: Sequence[str], logits_of: LogitsOf) -> Diagnosis:
    """Adds what a model makes of the suspects. `scored` has the rows to try it on, and `labels` names its outputs."""
    pairs = splits.sample(splits.shuffled(scored.pairs), _ROWS_FOR_MODEL)
    scorer = Scorer(replace(scored, pairs=pairs, by=()), labels)

    def predict(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        return np.array(scorer.answers)[scorer.predictions(logits_of(premises, hypotheses))]

    answers = ModelAnswers(pairs, predict(pairs.premise, pairs.hypothesis), predict)
    right = answers.unedited == np.array(pairs.label)
    findings = ModelFindings(
        rows=len(pairs),
        accuracy=float(right.mean()),
        flips={
            suspect.name: flips.of_suspect(answers, suspect, _replacements(diagnosis, suspect))
            for suspect in diagnosis.suspects
        },
        slices=worst_slices(pairs, right, pairs.other_columns()),
        harmless_edits=flips.of_harmless_edits(answers),
    )
    return replace(diagnosis, model=findings)


def _replacements(diagnosis: Diagnosis, suspect: Suspect) -> list[Suspect]:
    """Lists the words that a suspect may be swapped for. Where the user named words, only those are swapped."""
    if suspect in diagnosis.named:
        return diagnosis.named
    if diagnosis.asked:
        return []
    return [other for other in diagnosis.suspects if other.editable and not other.sign]
