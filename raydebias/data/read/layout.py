"""Says which columns of a table hold the texts and the label, and which others to read."""

from dataclasses import dataclass, field, replace

from raydebias.data.read.delimited import check_quoting
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, Names, all_names, key, tiers
from raydebias.errors import require

USUAL_NAMES: dict[str, Names] = {
    "premise": (
        *("premise", "sentence1", "evidence", "evidence_sentence", "text_a", "text1", "question1"),
        ("sentence_A", "#1 String", "context", "question", "text"),
    ),
    "hypothesis": (
        *("hypothesis", "sentence2", "claim", "text_b", "text2", "question2"),
        ("sentence_B", "#2 String", "statement", "sentence"),
    ),
    "label": ("gold_label", "label", ("entailment_judgment", "entailment_label", "Quality", "is_duplicate")),
}
_USUAL_KEYS = {key(name) for names in USUAL_NAMES.values() for name in all_names(names)}
_KEPT_IF_PRESENT = {
    "id": ("pairID", "id"),
    "heuristic": ("heuristic",),
    "subcase": ("subcase",),
    "hard": ("hard",),
    "premise_parse": ("premise_binary_parse", "sentence1_binary_parse"),
}


@dataclass(frozen=True)
class Layout:
    """How to read a table. A column that is not named is found by its usual names."""

    premise: str | None = None
    hypothesis: str | None = None
    label: str | None = None
    label_names: dict[str, str] = field(default_factory=dict)
    by: tuple[str, ...] = ()
    quoting: str | None = field(default=None, kw_only=True)  # of a tab-separated file
    text: str | None = field(default=None, kw_only=True)  # one text a row, in place of the pair
    group_by: tuple[str, ...] = field(default=(), kw_only=True)
    shortcut: tuple[str, ...] = field(default=(), kw_only=True)  # the columns for the bias model `columns`
    # Each entry makes a column of yes and no, which says whether the text has one of its words.
    cues: dict[str, tuple[str, ...]] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        check_quoting(self.quoting)
        require(
            not (self.text and (self.premise or self.hypothesis)), "Give text, or premise and hypothesis, not both."
        )
        require(not any(map(self.is_label, self.shortcut)), "The label cannot be its own shortcut.")

    @property
    def roles(self) -> dict[str, Names]:
        return {"text": ("text",), "label": USUAL_NAMES["label"]} if self.text else USUAL_NAMES

    def is_label(self, column: str) -> bool:
        return key(column) in ("label", key(self.label or "label"))

    @property
    def shortcut_columns(self) -> tuple[str, ...]:
        return self.shortcut or tuple(name for name in self.group_by if not self.is_label(name))

    @property
    def other_columns(self) -> list[str]:
        """The columns to read beside the texts and the label."""
        return [name for name in dict.fromkeys((*self.by, *self.group_by, *self.shortcut)) if name not in self.cues]

    def named(self) -> dict[str, str]:
        """The headings that the user gave, by role."""
        return {role: getattr(self, role) for role in self.roles if getattr(self, role)}

    def wanted(self, labelled: bool = True, or_usual: bool = False, id_column: str | None = None) -> ColumnRoles:
        """The columns to look for. With `or_usual`, a file that lacks a named column may have a usual one instead."""
        named = self.named()
        taken = set(map(key, named.values()))
        required: dict[str, Names] = {}
        for role, usual in self.roles.items():
            free_tiers = [tuple(name for name in tier if key(name) not in taken) for tier in tiers(usual)]
            if role not in named:
                # The last tier has vague names, such as "question", which yield to the role that the user gave them.
                required[role] = (*usual[:-1], free_tiers[-1])
            elif or_usual:
                required[role] = (named[role], *free_tiers)
            else:
                required[role] = (named[role],)
        if not labelled:
            del required["label"]
        optional: dict[str, Names] = dict(_KEPT_IF_PRESENT)
        if id_column and not id_column.isdigit():
            optional["id"] = (id_column, *optional["id"])
        for name in self.other_columns:
            if name in self.roles:  # `--by label` needs no column that is headed "label"
                optional[f"by {name}"] = (name,)
            else:
                required[f"by {name}"] = (name,)
        return ColumnRoles(required, optional, advice=self._advice())

    def _advice(self) -> dict[str, str]:
        def how_to_name(field_name: str) -> str:
            return f"Name the column to use with --{field_name.replace('_', '-')} ({field_name} in a study file)."

        advice = {role: how_to_name(role) for role in self.roles}
        for role in {"premise", "hypothesis"} & set(advice):
            advice[role] += " For one text a row, give --text (text in a study file)."
        advice |= {f"by {name}": "Name the column to use under the set's shortcut." for name in self.shortcut}
        advice |= {f"by {name}": how_to_name("group_by") for name in self.group_by}
        advice |= {f"by {name}": how_to_name("by") for name in self.by}
        return dict.fromkeys(_KEPT_IF_PRESENT, "Rename all but one.") | advice

    def as_found(self, table: FileTable) -> "Layout":
        """This layout, without the named columns that the table lacks."""
        present = {role: name for role, name in self.named().items() if key(name) == key(table.headings[role])}
        return replace(
            self,
            premise=present.get("premise"),
            hypothesis=present.get("hypothesis"),
            label=present.get("label"),
            text=table.headings.get("text"),
        )


def is_usual_name(cell: str) -> bool:
    return key(cell) in _USUAL_KEYS
