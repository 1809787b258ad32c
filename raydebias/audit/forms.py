"""A text's letter case, spacing and length, each as a regular expression that --shortcut takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.data.phrases import PATTERN, compiled


@dataclass(frozen=True)
class Form:
    name: str
    pattern: str
    is_editable: bool = False  # removing what the pattern matches leaves the rest of the text

    def rows(self, texts: Sequence[str]) -> np.ndarray:
        search = compiled(self.pattern).search
        return np.array([bool(search(text)) for text in texts])


def _form(name: str, pattern: str, is_editable: bool = False) -> Form:
    return Form(name, PATTERN + pattern, is_editable)


# Of two that mark the same rows, the earlier one is named.
CASE_AND_SPACING = (
    _form("text all in capitals", r"(?s)^(?=.*\p{Lu})\P{Ll}*$"),
    _form("text all in lower case", r"(?s)^(?=.*\p{Ll})\P{Lu}*$"),
    _form("a capital letter on every word", r"(?s)^(?=.*\s\p{Lu}\p{Ll})(?!.*\s\p{Ll}{4})."),
    _form("a first word in capitals", r"^\p{Lu}{2,}\b(?:[ ,/]+\p{Lu}{2,}\b)*", True),
    _form("a first letter in lower case", r"^\p{Ll}"),
    _form("a stray mark at the start", r"^[\p{Pd}\p{Pe},;:|]+", True),
    _form("a number at the start", r"^\d[\d.,:/-]*", True),
    _form("a number at the end", r"(?<!\d)\d[\d.,:/-]{0,30}$", True),
    _form("no punctuation at the end", r"[\p{L}\p{M}]$"),
    _form("a space before punctuation", r"(?<! ) +(?=[.,;:!?](?:\s|$))", True),
    _form("no space after punctuation", r"\p{Ll}[.,;!?]\p{Lu}"),
    _form("a double space", r"(?<= ) +", True),
    _form("an unusual kind of space", r"[^\S \r\n]"),
    _form("a line break", r"\n"),
    _form("a curly apostrophe", "’"),
)


def lengths(texts: Sequence[str]) -> list[Form]:
    """One for each tenth of the texts."""
    limits = np.unique(np.quantile(list(map(len, texts)), np.arange(1, 10) / 10, method="lower")).tolist()
    return [_form(f"a length of over {limit:,} characters", f"(?s)^.{{{limit + 1}}}") for limit in limits]
