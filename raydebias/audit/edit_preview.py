"""What a user is shown of a shortcut's edit: a few rows before and after it, and whatever it leaves behind."""

from collections.abc import Callable
from dataclasses import dataclass

from raydebias.audit.leftovers import check_edit
from raydebias.data.shortcuts.edit_check import NAME_IT_WHOLE, EditCheck
from raydebias.data.shortcuts.editing import Shortcut
from raydebias.data.shortcuts.suspected import as_option

_MOST_EXAMPLES = 3
_CHARACTERS_AROUND = 30


@dataclass(frozen=True)
class EditPreview:
    examples: list[dict[str, str]]  # each has `before` and `after`
    check: EditCheck
    wider_shortcut: str | None  # the value of --shortcut that also covers the leftovers

    def examples_in_words(self, source: str) -> list[str]:
        if not self.examples:
            return []
        lines = [f"Removing the shortcut changes rows of {source} like this:"]
        for example in self.examples:
            lines += [f"  before: {example['before']}", f"  after:  {example['after']}"]
        return lines

    def remedy(self, command_with: Callable[[str], str]) -> str:
        """Says what to do about the leftovers. `command_with` gives the user's command with another shortcut."""
        if self.wider_shortcut:
            return f"This command covers it: {command_with(self.wider_shortcut)}"
        return self.check.form.advice() if self.check.form else NAME_IT_WHOLE


def preview_edit(shortcut: Shortcut) -> EditPreview:
    check = check_edit(shortcut.words, shortcut.train)
    wider_shortcut = as_option(check.covering, shortcut.train) if check.covering else None
    return EditPreview(_examples(shortcut), check, wider_shortcut)


def _examples(shortcut: Shortcut) -> list[dict[str, str]]:
    """Returns one example for each of the first few spellings of the shortcut's span."""
    by_spelling: dict[str, dict[str, str]] = {}
    for texts, use in zip(shortcut.train.texts(), shortcut.first_uses, strict=True):
        if use and use.written not in by_spelling and len(by_spelling) < _MOST_EXAMPLES:
            text = texts[use.side]
            start = text.index(use.written)
            gap = len(shortcut.spans.removed(text[:start])) if start else 0
            by_spelling[use.written] = {
                "before": _excerpt(text, start, start + len(use.written)),
                "after": _excerpt(shortcut.spans.removed(text), gap, gap),
            }
    return list(by_spelling.values())


def _excerpt(text: str, start: int, end: int) -> str:
    first = max(0, start - _CHARACTERS_AROUND)
    last = end + _CHARACTERS_AROUND
    return ("…" if first else "") + text[first:last] + ("…" if last < len(text) else "")
