"""The usual names of the named sets, such as SNLI for snli/test_sample3000."""

from collections.abc import Collection

_BY_PREFIX = {  # the first that fits counts
    "snli/": "SNLI", "hans/": "HANS", "mnli/validation_matched": "MNLI",
    "mnli/validation_mismatched": "MNLI-mismatched",
    "fever/symmetric_v2": "FEVER Symmetric v0.2", "fever/symmetric": "FEVER Symmetric v0.1", "fever/": "FEVER",
    "fm2/": "Fool Me Twice", "scitail/": "SciTail", "breaking_nli/": "Breaking NLI", "cad/": "CAD",
    "conjnli/": "ConjNLI", "med/": "MED", "negation/": "Negation", "paws/": "PAWS",
}  # fmt: skip


def usual_names(sets: Collection[str]) -> dict[str, str]:
    """The usual name of each set that has one. Where several would share a name, only the first gets it."""
    names: dict[str, str] = {}
    for set_name in sets:
        usual = _usual_name(set_name)
        if usual and usual not in names.values():
            names[set_name] = usual
    return names


def _usual_name(set_name: str) -> str | None:
    usual = next((usual for prefix, usual in _BY_PREFIX.items() if set_name.startswith(prefix)), None)
    split = set_name.partition("/")[2]
    return f"{usual}-hard" if usual and "hard" in split.split("_") else usual
