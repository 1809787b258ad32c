"""Turns the cells of a label column into classes, and refuses cells that would make a false class."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import key
from raydebias.errors import RaydebiasError, require

NLI_LABELS = ("entailment", "neutral", "contradiction")
FEVER_LABELS = ("supports", "refutes", "not enough info")
MAX_LABELS = 100

# How R, pandas, databases and spreadsheets write that a cell has no value. "None" is too often a real class.
MISSING = re.compile(r"na|n/a|<na>|nan|null|\\n|#(n/a|ref!|value!|name\?|div/0!|null!|num!)")
_NO_LABEL = re.compile(r"|-1|:?-+:?")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?")
_SCORE = re.compile(r"[+-]?(\d*[.,]\d*[1-9]\d*(e[+-]?\d+)?|\d+(\.\d*)?e-\d+) ?%?")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # colour codes, padding, soft breaks
_TAG = re.compile(r"</?[a-z][^<>]*>")
_WRAPPING = " \"'`*_[]“”‘’"
# GLUE's paraphrase files, known by their premise and label columns.
_NUMBERED = {
    ("#1string", "quality"): {"0": "not_equivalent", "1": "equivalent"},
    ("question1", "isduplicate"): {"0": "not_duplicate", "1": "duplicate"},
}


def canonical(label: str) -> str:
    """A cell in lower case, with single spaces and no final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).split()).casefold().removesuffix(".")


def label_key(label: str) -> str:
    """The form in which labels are compared. Not_Entailment and non-entailment have the same."""
    spaced = re.sub(r"(?<=[^\W_])[-_ ]+(?=[^\W_])", " ", canonical(_INVISIBLE.sub("", label)))
    return re.sub(r"^not ", "non ", spaced)


def label_among(label: str, labels: Iterable[str]) -> str | None:
    """The one of `labels` that this label names, if any. One with the same spelling comes first."""
    alike = [other for other in labels if label_key(other) == label_key(label)]
    return next((other for other in alike if canonical(other) == canonical(label)), alike[0] if alike else None)


def without_zero_decimals(cell: str) -> str:
    """Turns 1.0 into 1, since pandas adds decimals to a column of whole numbers once it has a gap."""
    return re.sub(r"\.0*$", "", cell) if _NUMBER.fullmatch(cell) else cell


def renamed(cell: str, label_names: Mapping[str, str]) -> str | None:
    """The name that the user gave this label, if any."""
    label = canonical(cell)
    written = label_among(label, label_names) or label_among(without_zero_decimals(label), label_names)
    return None if written is None else canonical(label_names[written])


def labels_of(table: FileTable, label_names: Mapping[str, str]) -> list[str]:
    """Each row's canonical label, or '' where it has none."""
    user_names = {canonical(written): canonical(name) for written, name in label_names.items()}
    # A class that the file declares or the user names is a class, even if it is spelt like a missing value.
    declared_classes = (*map(canonical, table.classes), *user_names.values())
    names = {name: name for name in declared_classes if MISSING.fullmatch(name)}
    names |= _NUMBERED.get((key(table.headings.get("premise", "")), key(table.headings["label"])), {})
    names |= user_names
    cells = table.columns["label"]
    counts = Counter(cells)
    _require_no_scores(table, counts, names)
    label_of = {cell: _label_of(cell, names, table) for cell in counts}
    label_of = _spelt_one_way(label_of, counts, set(user_names.values()))
    present = set(label_of.values()) - {""}
    require(present, f"{table.source} has no labelled row. Test splits are often published without labels.")
    require(
        len(present) <= MAX_LABELS,
        f"{table.source}: column {table.headings['label']!r} has over {MAX_LABELS} different values. If it is not the "
        "label, name that with --label (label in a study file).",
    )
    labels = [label_of[cell] for cell in cells]
    _require_no_markup(table, labels, set(user_names.values()))
    _require_no_stray(table, labels, {"", *NLI_LABELS, *FEVER_LABELS, *names.values()})
    return labels


def _require_no_scores(table: FileTable, cells: Iterable[str], names: Mapping[str, str]) -> None:
    for cell in cells:
        if _SCORE.fullmatch(canonical(cell)) and renamed(cell, names) is None:
            raise RaydebiasError(
                f"{table.where(table.columns['label'].index(cell))}: {table.headings['label']!r} has {cell.strip()}, "
                "so this column holds scores, and not classes. Add a column that turns them into classes, such as "
                "high and low, and name it with --label (label in a study file)."
            )


def _spelt_one_way(label_of: Mapping[str, str], counts: Mapping[str, int], chosen: set[str]) -> dict[str, str]:
    """Gives each label the spelling that the user chose, or else its commonest, whatever the order of the rows."""
    rows_with = Counter[str]()
    for cell, label in label_of.items():
        rows_with[label] += counts[cell]

    def preference(label: str) -> tuple[bool, bool, int, str]:
        return label not in chosen, not label.isprintable(), -rows_with[label], label

    spellings: dict[str, str] = {}
    for label in sorted(rows_with, key=preference):
        spellings.setdefault(label_key(label), label)
    return {cell: label if label in chosen else spellings[label_key(label)] for cell, label in label_of.items()}


def _label_of(cell: str, names: Mapping[str, str], table: FileTable) -> str:
    name = renamed(cell, names)
    if name is not None:
        return name
    label = without_zero_decimals(canonical(cell))
    if _NO_LABEL.fullmatch(label) or MISSING.fullmatch(label):
        return ""
    if _NUMBER.fullmatch(label):
        example = "0=negative,1=positive" if "text" in table.headings else "0=entailment,1=neutral,2=contradiction"
        raise RaydebiasError(
            f"{table.where(table.columns['label'].index(cell))}: the label {cell.strip()} is a number, and data sets "
            "number their labels in different orders. Name each one, as in "
            f"--label-names {example} (label_names in a study file)."
        )
    return label


def _require_no_markup(table: FileTable, labels: list[str], named: set[str]) -> None:
    """Refuses a label in tags or quotation marks, which would be a class beside the same label without them."""
    first_spelling: dict[str, str] = {}
    for label in sorted(set(labels), key=lambda label: (len(label), label)):
        bare = label_key(_TAG.sub("", html.unescape(label)).strip(_WRAPPING))
        other = first_spelling.setdefault(bare, label) if bare else label
        if other != label and label not in named:
            raise RaydebiasError(
                f"{table.where(labels.index(label))}: the label {label[:60]!r} is {other!r} with markup around it. "
                "Remove the markup, or name that label in --label-names (label_names in a study file)."
            )


def _require_no_stray(table: FileTable, labels: list[str], known: set[str]) -> None:
    """Refuses a class of one row that may come from shifted cells, or from a header that was taken for a row."""
    counts = Counter(labels)
    if len(labels) <= 2 * (len(counts) - 1):  # too few rows for a lone label to stand out
        return
    for row, (label, line) in enumerate(zip(labels, table.lines, strict=True)):
        may_be_header = row == 0 and not table.has_header
        if counts[label] == 1 and label not in known and (line in table.ragged or may_be_header):
            cause = (
                "this row has another number of cells than the rest. Does a sentence hold the separator without quotes?"
                if line in table.ragged
                else "this is the first row. If it is a header, give the columns by name and not by number."
            )
            raise RaydebiasError(
                f"{table.where(row)}: no other row has the label {label[:60]!r}, and {cause} "
                "If it is a label, name it in --label-names (label_names in a study file)."
            )
