"""What an audit concludes, and what it proposes to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raydebias.audit.diagnosis import Diagnosis
from raydebias.audit.leftovers import check_edit
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases
from raydebias.data.shortcuts.suspected import as_option, is_negation

_MOST_DESCRIBED = 3
_READERS = {"hypothesis_only": "reads only the hypothesis", "overlap": "sees only how the two texts overlap"}
Classifiers = Mapping[str, Any]  # the linear models' accuracies, and under `present` those that show a shortcut


def shortcuts_found(diagnosis: Diagnosis, classifiers: Classifiers) -> list[str]:
    return [*(suspect.name for suspect in diagnosis.out_of_place), *classifiers.get("present", ())]


def in_words(diagnosis: Diagnosis, classifiers: Classifiers, tried_on: str, is_held_out: bool) -> list[str]:
    lines = [f"Shortcuts found: {', '.join(shortcuts_found(diagnosis, classifiers)) or 'none'}."]
    lines += [
        f"A classifier that {_READERS[name]} is right on {classifiers[name]:.0%} of held-out rows, where the "
        f"commonest label has {classifiers['majority']:.0%}."
        for name in classifiers.get("present", ())
    ]
    for suspect in diagnosis.out_of_place[:_MOST_DESCRIBED]:
        flips = diagnosis.model.flips[suspect.name] if diagnosis.model else {}
        tried = flips.get("swapped") or flips.get("removed")
        leaning = f" When it is {tried.edit}, {tried.flipped} of {tried.rows} predictions flip." if tried else ""
        name = suspect.form.capitalize() if suspect.form else f"“{suspect.name}”"
        lines.append(
            f"{name} points to {suspect.label} in {suspect.share:.0%} of its rows, and {suspect.sign}.{leaning}"
        )
    if diagnosis.leaks:
        lines.append(
            f"These columns restate the label, so they are leaks and not shortcuts: {', '.join(diagnosis.leaks)}. "
            "Keep them out of a model's input. They call for no study."
        )
    if diagnosis.suspects and not diagnosis.out_of_place:
        lines.append(
            "Some words predict the label, but nothing except their strength sets them apart from real evidence, so "
            "the audit neither accuses nor clears them. If one of them should not matter, name it to --shortcut."
        )
    if model := diagnosis.model:
        seen = "" if is_held_out else " If it was trained on those, give --test to see how it does on others."
        lines.append(f"The model is right on {model.accuracy:.1%} of {model.rows:,} rows of {tried_on}.{seen}")
    return lines


@dataclass(frozen=True)
class Proposal:
    """The options of `init` that go against what was found. With neither, the study is the usual one."""

    shortcut: str | None = None
    meaningful: bool = False


def can_make_groups(words: list[str], pairs: Pairs) -> bool:
    """Whether some single texts or hypotheses have the words, and some do not."""
    return len(set(map(Phrases(words).is_in, pairs.hypothesis))) == 2


def proposal(diagnosis: Diagnosis, classifiers: Classifiers, pairs: Pairs, has_groups: bool) -> Proposal | None:
    """The user's own words come first, then starred words, a column and a form. None proposes no study."""
    if diagnosis.asked:
        return Proposal(as_option(diagnosis.asked, pairs))
    starred = [suspect.text for suspect in diagnosis.out_of_place if not (suspect.column or suspect.form)]
    if editable := [word for word in starred if not is_negation(word)]:  # with a negation, none would be edited
        return Proposal(as_option(check_edit(editable, pairs).covering or editable, pairs))
    if has_groups:
        return Proposal()
    if column := next((suspect.column for suspect in diagnosis.out_of_place if suspect.column), None):
        return Proposal(column)
    if starred and can_make_groups(starred, pairs):
        return Proposal(as_option(starred, pairs))
    if form := next((suspect.text for suspect in diagnosis.out_of_place if suspect.form), None):
        return Proposal(form, meaningful=True)
    return Proposal() if classifiers.get("present") else None
