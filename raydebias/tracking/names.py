"""Spells a metric's or parameter's name in the characters that MLflow takes. Different names stay different."""

import re

from raydebias.io.files import digest

_LONGEST = 250
_MARK_NAMES = {
    "<": "lt", ">": "gt", "=": "eq", "+": "plus", "&": "and", "|": "or", ",": "comma", ":": "colon", "%": "percent",
    "(": "open", ")": "close", ".": "dot",
}  # fmt: skip
# MLflow refuses most punctuation, and whatever a path would shorten. It takes a colon, which is kept for escapes.
_REFUSED = re.compile(r"[^\w\-. ]|^\.(?=\.|\Z)")


def _escape(match: re.Match[str]) -> str:
    mark = match[0]
    name = _MARK_NAMES.get(mark) or f"u{ord(mark):04x}"
    return f":{name}:"


def mlflow_name(name: str) -> str:
    """`band/<30` becomes `band/:lt:30`. A name of letters, digits, spaces and `_-./` stays as it is."""
    spelled = "/".join(_REFUSED.sub(_escape, part) or ":empty:" for part in name.split("/"))
    if len(spelled) <= _LONGEST:
        return spelled
    ending = f":cut:{digest(name)}"
    return spelled[: _LONGEST - len(ending)] + ending
