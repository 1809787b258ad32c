"""The sets on which `evaluate` scores a model: those that the user named, and their edited versions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from raydebias.analysis.scores import Scorer
from raydebias.audit.edit_preview import EditPreview, preview_edit
from raydebias.data.catalogue import is_file
from raydebias.data.pairs import Pairs
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import HAS_WORDS, REMOVED, SWAPPED, Shortcut, require_telling
from raydebias.data.shortcuts.suspected import require_spelt_right, suspected
from raydebias.data.task import eval_set, named_eval_set
from raydebias.errors import require


class SetsToScore:
    def __init__(self, named_sets: Mapping[str, Pairs], layout: Layout, collapse: str) -> None:
        self.pairs = dict(named_sets)
        self.previews: dict[str, EditPreview] = {}  # of each set's edit
        self._originals = dict(named_sets)
        self._original_of = {name: name for name in named_sets}
        self._layout = layout
        self._collapse = collapse

    @property
    def edits_leave_a_shortcut(self) -> bool:
        return any(preview.check.leftovers for preview in self.previews.values())

    def add_edits(self, shortcut_option: str, command_with: Callable[[str], str]) -> list[str]:
        """Adds each set without the shortcut's words, and with them swapped, and returns warnings.

        A set's own rows say which label each word points to. `command_with` gives the command with another shortcut.
        """
        warnings: list[str] = []
        for name, pairs in self._originals.items():
            suspect = suspected(shortcut_option, pairs)
            column = suspect.column
            require(suspect.words, f"The values of {column} are not in the text. Use --group-by {column},label.")
            require_spelt_right(suspect, list(self._originals.values()))
            require_telling(suspect.words, pairs)
            shortcut = Shortcut(suspect.words, pairs)
            self._add_versions(name, shortcut)
            preview = preview_edit(shortcut)
            self.previews[name] = preview
            warnings += suspect.notes
            if suspect.negations:
                warnings.append(f"“{suspect.negations[0]}” is a negation, so an edited row's label may be wrong.")
            if preview.check.leftovers:
                cause = preview.check.in_words()
                warnings.append(f"The edited rows of {name} prove nothing: {cause}. {preview.remedy(command_with)}")
        return warnings

    def _add_versions(self, name: str, shortcut: Shortcut) -> None:
        pairs = shortcut.train
        uses = zip(shortcut.first_uses, pairs.label, strict=True)
        groups = [f"{'yes' if use else 'no'}, {label}" for use, label in uses]
        self.pairs[name] = replace(pairs, extra=pairs.extra | {HAS_WORDS: groups})
        for version in (REMOVED, SWAPPED):
            self.pairs[f"{name}_{version}"] = shortcut.edited(pairs, version)
            self._original_of[f"{name}_{version}"] = name

    def scorer(self, name: str, model_labels: Sequence[str]) -> Scorer:
        original = self._original_of[name]
        layout = self._layout
        if is_file(original):
            scored = eval_set(self.pairs[name], model_labels, {}, layout.by, layout.label_names.values())
        else:
            scored = named_eval_set(original, self.pairs[name], model_labels, {})
        further_columns = [column for column in (*layout.by, HAS_WORDS) if column in scored.pairs.extra]
        by = tuple(dict.fromkeys((*scored.by, *further_columns)))
        return Scorer(replace(scored, by=by), model_labels, self._collapse)
