"""Spells a metric's or parameter's name in the characters that MLflow takes, so that no two names meet."""

import re

from raydebias.io.files import digest

_LONGEST = 250
_WORDS = {
    "<": "lt", ">": "gt", "=": "eq", "+": "plus", "&": "and", "|": "or", ",": "comma", ":": "colon", "%": "percent",
    "(": "open", ")": "close", ".": "dot",
}  # fmt: skip
# MLflow refuses most punctuation, and whatever a path would shorten. It takes a colon, which is kept for escapes.
_REFUSED = re.compile(r"[^\w\-. ]|^\.(?=\.|\Z)")


def _escape(found: re.Match[str]) -> str:
    return f":{_WORDS.get(found[0]) or f'u{ord(found[0]):04x}'}:"


def mlflow_name(name: str) -> str:
    """`band/<30` becomes `band/:lt:30`. A name of letters, digits, spaces and `_-./` stays as it is."""
    spelled = "/".join(_REFUSED.sub(_escape, part) or ":empty:" for part in name.split("/"))
    if len(spelled) <= _LONGEST:
        return spelled
    ending = f":cut:{digest(name)}"
    return spelled[: _LONGEST - len(ending)] + ending
