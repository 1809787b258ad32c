"""What the terminal says of a shortcut's edit."""

import shlex
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raydebias.data.pairs import Pairs
    from raydebias.data.shortcuts.edit_check import EditCheck
    from raydebias.data.shortcuts.editing import Shortcut

_ROWS_SHOWN, _AROUND = 3, 30


def _near(text: str, start: int, end: int) -> str:
    first, last = max(0, start - _AROUND), end + _AROUND
    return "…" * bool(first) + text[first:last] + "…" * (last < len(text))


def examples(shortcut: "Shortcut") -> list[dict[str, str]]:
    """A few rows before and after the words are removed, around the edit. Each has another span if there are any."""
    by_span: dict[str, dict[str, str]] = {}
    for texts, use in zip(shortcut.train.texts(), shortcut.first_uses, strict=True):
        if use and use.written not in by_span and len(by_span) < _ROWS_SHOWN:
            text, start = texts[use.side], texts[use.side].index(use.written)
            removed = shortcut.spans.removed(text)
            at = len(shortcut.spans.removed(text[:start])) if start else 0
            by_span[use.written] = {
                "before": _near(text, start, start + len(use.written)),
                "after": _near(removed, at, at),
            }
    return list(by_span.values())


def examples_in_words(shown: list[dict[str, str]], source: object) -> list[str]:
    lines = [line for row in shown for line in (f"  before: {row['before']}", f"  after:  {row['after']}")]
    return [f"Removing the shortcut changes rows of {source} like this:", *lines] if lines else []


def again_with(options: Mapping[str, str]) -> str:
    """The command that is running, with other values for some options."""
    kept, arguments = [], iter(sys.argv[1:])
    for argument in arguments:
        if argument in options:
            next(arguments, None)
        elif argument.partition("=")[0] not in options:
            kept.append(argument)
    return shlex.join(["raydebias", *kept, *(part for option in options.items() for part in option)])


def remedy(check: "EditCheck", pairs: "Pairs", **options: str) -> str:
    """`options` are the others that the command must change in order to run again."""
    from raydebias.data.shortcuts.edit_check import NAME_IT_WHOLE
    from raydebias.data.shortcuts.suspected import as_option

    if check.covering:
        changes = {"shortcut": as_option(check.covering, pairs), **options}
        return "This command covers it: " + again_with({f"--{name}": value for name, value in changes.items()})
    return check.form.advice() if check.form else NAME_IT_WHOLE
