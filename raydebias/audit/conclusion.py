"""What an audit concludes, and the study that it proposes."""

import shlex
from dataclasses import dataclass

from raydebias.audit.diagnosis import Diagnosis
from raydebias.audit.leftovers import check_edit
from raydebias.audit.linear_models import WHAT_EACH_DOES, LinearModels
from raydebias.audit.suspects import Suspect
from raydebias.data.pairs import Pairs
from raydebias.data.phrases import Phrases
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.suspected import as_option, is_negation

_MOST_DESCRIBED = 3


def shortcuts_found(diagnosis: Diagnosis, linear_models: LinearModels | None) -> list[str]:
    starred = [suspect.name for suspect in diagnosis.out_of_place]
    return starred + (linear_models.showing_a_shortcut if linear_models else [])


def in_words(diagnosis: Diagnosis, linear_models: LinearModels | None, tried_on: str, is_held_out: bool) -> list[str]:
    """Returns the audit's first lines. `tried_on` names the set on which a model was tried."""
    lines = [f"Shortcuts found: {', '.join(shortcuts_found(diagnosis, linear_models)) or 'none'}."]
    if linear_models:
        accuracies = linear_models.accuracies
        lines += [
            f"A classifier that {WHAT_EACH_DOES[name]} is right on {accuracies[name]:.0%} of held-out rows, where the "
            f"commonest label has {accuracies['majority']:.0%}."
            for name in linear_models.showing_a_shortcut
        ]
    lines += [_describe(suspect, diagnosis) for suspect in diagnosis.out_of_place[:_MOST_DESCRIBED]]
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
    if diagnosis.model:
        model = diagnosis.model
        caveat = "" if is_held_out else " If it was trained on those, give --test to see how it does on others."
        lines.append(f"The model is right on {model.accuracy:.1%} of {model.rows:,} rows of {tried_on}.{caveat}")
    return lines


def _describe(suspect: Suspect, diagnosis: Diagnosis) -> str:
    name = suspect.form.capitalize() if suspect.form else f"“{suspect.name}”"
    sentence = f"{name} points to {suspect.label} in {suspect.share:.0%} of its rows, and {suspect.sign}."
    flips_by_edit = diagnosis.model.flips[suspect.name] if diagnosis.model else {}
    flips = flips_by_edit.get("swapped") or flips_by_edit.get("removed")
    if flips:
        sentence += f" When it is {flips.edit}, {flips.flipped} of {flips.rows} predictions flip."
    return sentence


@dataclass(frozen=True)
class Proposal:
    """The options of `init` that go against what the audit found. With neither, the study is the usual one."""

    shortcut: str | None = None
    meaningful: bool = False

    def command(
        self, train: str, validation: str | None, layout: Layout, model: str | None, model_labels: str | None
    ) -> str:
        options: dict[str, str | bool | None] = {
            "train": train,
            "validation": validation,
            **layout.named(),
            "label-names": ",".join(map("=".join, layout.label_names.items())),
            "quoting": layout.quoting,
            "group-by": ",".join(layout.group_by),
            "shortcut": self.shortcut,
            "meaningful": self.meaningful,
            "model": model,
            "model-labels": model_labels,
        }
        arguments = ["raydebias", "init"]
        for name, value in options.items():
            if value:
                arguments += [f"--{name}", value] if isinstance(value, str) else [f"--{name}"]
        return shlex.join(arguments)


def can_make_groups(words: list[str], pairs: Pairs) -> bool:
    """Says whether some single texts or hypotheses have the words, and some do not."""
    return len(set(map(Phrases(words).is_in, pairs.hypothesis))) == 2


def proposal(
    diagnosis: Diagnosis, linear_models: LinearModels | None, pairs: Pairs, has_groups: bool
) -> Proposal | None:
    """The user's own words come first, then starred words, a column and a form. None means that no study is needed."""
    if diagnosis.asked:
        return Proposal(as_option(diagnosis.asked, pairs))
    starred = diagnosis.out_of_place
    words = [suspect.text for suspect in starred if not (suspect.column or suspect.form)]
    columns = [suspect.column for suspect in starred if suspect.column]
    forms = [suspect.text for suspect in starred if suspect.form]
    editable_words = [word for word in words if not is_negation(word)]  # a negation would stop every edit
    if editable_words:
        return Proposal(as_option(check_edit(editable_words, pairs).covering or editable_words, pairs))
    if has_groups:
        return Proposal()
    if columns:
        return Proposal(columns[0])
    if words and can_make_groups(words, pairs):
        return Proposal(as_option(words, pairs))
    if forms:
        return Proposal(forms[0], meaningful=True)
    return Proposal() if linear_models and linear_models.showing_a_shortcut else None
