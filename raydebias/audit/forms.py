"""Audits a text's form: its letter case, spacing and length. Each form is a pattern that --shortcut takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydebias.audit.suspects import STRONG_CORRELATION, Suspect, strongest, suspect_of
from raydebias.data.artifacts import word_test
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import PATTERN, compiled

_TELLING_LENGTH = 0.5  # a correlation with the label
_TIMES_AS_LONG = 1.3
_ALIKE = 0.5  # a correlation between two forms


@dataclass(frozen=True)
class Form:
    name: str
    pattern: str
    is_editable: bool = False  # removing what the pattern matches leaves the rest of the text

    def is_in_each(self, texts: Sequence[str]) -> np.ndarray:
        search = compiled(self.pattern).search
        return np.array([bool(search(text)) for text in texts])


def _form(name: str, expression: str, is_editable: bool = False) -> Form:
    return Form(name, PATTERN + expression, is_editable)


# Of two forms that mark the same rows, the earlier one is named.
CASE_AND_SPACING = (
    _form("text all in capitals", r"(?s)^(?=.*\p{Lu})\P{Ll}*$"),
    _form("text all in lower case", r"(?s)^(?=.*\p{Ll})\P{Lu}*$"),
    _form("a capital letter on every word", r"(?s)^(?=.*\s\p{Lu}\p{Ll})(?!.*\s\p{Ll}{4})."),
    _form("a first word in capitals", r"^\p{Lu}{2,}\b(?:[ ,/]+\p{Lu}{2,}\b)*", is_editable=True),
    _form("a first letter in lower case", r"^\p{Ll}"),
    _form("a stray mark at the start", r"^[\p{Pd}\p{Pe},;:|]+", is_editable=True),
    _form("a number at the start", r"^\d[\d.,:/-]*", is_editable=True),
    _form("a number at the end", r"(?<!\d)\d[\d.,:/-]{0,30}$", is_editable=True),
    _form("no punctuation at the end", r"[\p{L}\p{M}]$"),
    _form("a space before punctuation", r"(?<! ) +(?=[.,;:!?](?:\s|$))", is_editable=True),
    _form("no space after punctuation", r"\p{Ll}[.,;!?]\p{Lu}"),
    _form("a double space", r"(?<= ) +", is_editable=True),
    _form("an unusual kind of space", r"[^\S \r\n]"),
    _form("a line break", r"\n"),
    _form("a curly apostrophe", "’"),
)


def _length_forms(texts: Sequence[str]) -> list[Form]:
    """Returns a form for being longer than each decile of the texts."""
    deciles = np.quantile(list(map(len, texts)), np.arange(1, 10) / 10, method="lower")
    return [
        _form(f"a length of over {limit:,} characters", f"(?s)^.{{{limit + 1}}}")
        for limit in np.unique(deciles).tolist()
    ]


def _is_far_longer(pairs: Pairs, label: str) -> bool:
    """Says whether a label's texts are far longer. A few characters more may only be that label's longer words."""
    lengths = np.array(list(map(len, pairs.hypothesis)))
    has_label = np.array(pairs.label) == label
    return bool(np.median(lengths[has_label]) >= _TIMES_AS_LONG * np.median(lengths[~has_label]))


def suspect_forms(pairs: Pairs) -> list[Suspect]:
    """Finds the forms of the single text, or of the hypothesis, that tell much of the label."""
    length_forms = _length_forms(pairs.hypothesis)
    forms = {form.name: form for form in (*CASE_AND_SPACING, *length_forms)}
    masks = {name: form.is_in_each(pairs.hypothesis) for name, form in forms.items()}
    test = word_test(pairs, contents=({name for name in forms if masks[name][row]} for row in range(len(pairs))))
    telling: dict[str, Suspect] = {}
    for index in strongest(test):
        form = forms[test.words[index]]
        suspect = suspect_of(test, index, form.pattern)
        least_correlation = STRONG_CORRELATION
        if form in length_forms:
            has_stronger_length = any(forms[name] in length_forms for name in telling)
            if has_stronger_length or not _is_far_longer(pairs, suspect.label):
                continue
            least_correlation = _TELLING_LENGTH
        if suspect.correlation(len(pairs)) > least_correlation:
            sign = "a text's form is not what it says"
            telling[form.name] = replace(suspect, editable=form.is_editable, sign=sign, form=form.name)
    distinct: list[str] = []
    for name in forms:
        if name in telling and all(abs(np.corrcoef(masks[name], masks[other])[0, 1]) < _ALIKE for other in distinct):
            distinct.append(name)
    return [telling[name] for name in distinct]
