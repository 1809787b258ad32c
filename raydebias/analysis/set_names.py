"""What a reader calls a set: SNLI for snli/test_sample3000, and its file's name for a user's own."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePath

from raydebias.data.objective import Objective
from raydebias.data.shortcuts.editing import REMOVED, SWAPPED
from raydebias.data.spec import DataSpec, parts_of

_BY_PREFIX = {  # the first that fits counts
    "snli/": "SNLI", "hans/": "HANS", "mnli/validation_matched": "MNLI",
    "mnli/validation_mismatched": "MNLI-mismatched",
    "fever/symmetric_v2": "FEVER Symmetric v0.2", "fever/symmetric": "FEVER Symmetric v0.1", "fever/": "FEVER",
    "fm2/": "Fool Me Twice", "scitail/": "SciTail", "breaking_nli/": "Breaking NLI", "cad/": "CAD",
    "conjnli/": "ConjNLI", "med/": "MED", "negation/": "Negation", "paws/": "PAWS",
}  # fmt: skip
_BY_CUTS = {
    (): "{}",
    ("test",): "{}'s test rows",
    ("holdout",): "{}'s held-out rows",
}
_BY_EDIT = {None: "", REMOVED: " without the words", SWAPPED: " with the words swapped"}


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


def axis_names(axes: Sequence[Objective], purpose: str) -> list[str]:
    """The in-domain and out-of-domain axes, as in `HANS test`. One without a usual name is called by its role."""
    usual = usual_names([axis.only_set for axis in axes if axis.only_set])
    names = []
    for axis, role in zip(axes, ("In domain", "Out of domain"), strict=True):
        is_named = axis.only_set in usual and axes[0].sets != axes[1].sets
        names.append(f"{usual[axis.sets[0]] if is_named else role} {purpose}")
    return names


def names_from_files(sets: Collection[str], data: DataSpec) -> dict[str, str]:
    """Names a user's sets for their files. Sets that would share a name get none, since they may be other files."""
    names = {set_name: _name_from_file(set_name, data) for set_name in sets if set_name in data.tests}
    uses = Counter(names.values())
    return {set_name: name for set_name, name in names.items() if name and uses[name] == 1}


def _name_from_file(set_name: str, data: DataSpec) -> str | None:
    stored_name, cuts = parts_of(set_name, data.sets)
    path = data.sets[stored_name].path if stored_name in data.sets else None
    edit = data.edit_of(set_name)
    wording = _BY_CUTS.get(tuple(cut for cut in cuts if cut != edit))
    if not path or wording is None or edit not in _BY_EDIT:
        return None
    return wording.format(PurePath(path).name) + _BY_EDIT[edit]
