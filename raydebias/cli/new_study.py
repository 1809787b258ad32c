"""The command that writes a study file."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from raydebias.cli._common import ModelLabels, ShortcutWords, listed, say
from raydebias.cli._reading import reads_sets
from raydebias.errors import require
from raydebias.ownership import require_new, write_new

if TYPE_CHECKING:
    from raydebias.data.layout import Layout

_CUE = "has_words"


@reads_sets
def init(
    layout: "Layout",
    train: Annotated[Path | None, Option(help="The training rows. With --model, the default is SNLI and HANS.")] = None,
    model: Annotated[str | None, Option(help="A trained classifier to make more robust: a folder or a hub id.")] = None,
    model_labels: ModelLabels = None,
    shortcut: ShortcutWords = None,
    meaningful: Annotated[
        bool, Option("--meaningful", help="The shortcut's words carry meaning, so no text may be edited.")
    ] = False,
    validation: Annotated[
        Path | None, Option(help="In-domain rows. Without --test, a fifth selects. Default: --train is cut in three.")
    ] = None,
    test: Annotated[Path | None, Option(help="In-domain test pairs.")] = None,
    challenge: Annotated[
        list[Path] | None, Option(help="Out-of-domain pairs; may be repeated. Default: the hard part of the others.")
    ] = None,
    out: Annotated[Path, Option(help="The study file to write.")] = Path("study.yaml"),
) -> None:
    """Write a commented study file for your own data, or to repair your own model."""
    from raydebias.spec.repair_template import nli_study_file
    from raydebias.spec.template import Files, study_file

    require_new(out)
    require(validation or not test, "--test needs --validation. With neither, --train is cut in three.")
    require(model or not model_labels, "--model-labels needs --model.")
    require(shortcut is not None or not meaningful, "--meaningful needs --shortcut.")
    require(train or shortcut is None, "--shortcut needs --train, the file in which to look for it.")
    notes: list[str] = []
    if train:
        layout, words, notes = (layout, (), []) if shortcut is None else _against(shortcut, meaningful, train, layout)
        text = study_file(
            out, Files(train, validation, test, challenge or []), layout, model, listed(model_labels), words
        )
        if model and not validation:
            notes.append(
                f"The study holds out rows of {train}. If {model} was trained on that file, it has seen them, and all "
                "scores will be too high. In that case give --validation, with rows that it has not seen."
            )
    else:
        require(model and not (validation or challenge), "Give --train, or --model alone for a study of SNLI and HANS.")
        text = nli_study_file(out, str(model), listed(model_labels))
    write_new(out, text)
    for note in notes:
        say(note)
    say(f"Wrote {out}. Look it over, then run: python -m raydebias.study {shlex.quote(str(out))}")


def _against(
    given: str, meaningful: bool, train: Path, layout: "Layout"
) -> tuple["Layout", tuple[str, ...], list[str]]:
    """The words to edit, or else a layout whose groups stand for the shortcut, with what the user should know."""
    from raydebias.data.pairs import read_each, read_pairs
    from raydebias.data.shortcut import require_telling
    from raydebias.data.suspected import suspected

    pairs = read_each([train], layout, others=True)[train][0]
    found = suspected(given, pairs)
    notes = list(found.notes)
    if found.column:
        notes.append(
            f"The values of {found.column} are not in the text, so there is nothing to edit. The study groups the rows "
            "by that column and the label, and raises the worst group's accuracy."
        )
        return replace(layout, group_by=tuple(dict.fromkeys((*layout.group_by, found.column)))), (), notes
    require_telling(found.words, pairs)
    if not (meaningful or found.negations):
        return layout, found.words, notes
    grouped = replace(layout, cues={_CUE: found.words}, group_by=(*layout.group_by, _CUE))
    has_words = read_pairs(train, replace(grouped, by=(_CUE,))).extra[_CUE]
    require(
        "yes" in has_words,
        "Words that carry meaning make groups only where they are made of letters or digits, and stand in a single "
        "text or in a pair's hypothesis. None of these does.",
    )
    cause = "You say that the words carry meaning" if meaningful else f"“{found.negations[0]}” is a negation"
    require(
        "no" in has_words,
        f"{cause}, so the study would compare the rows that have the words with those that do not. But every row has "
        "one of them. Name only words that can be edited, or only those that point to one label.",
    )
    notes.append(
        f"{cause}, so an edit could change a row's true label, and the study edits nothing. It groups the rows by the "
        "label and by whether they have the words, and raises the worst group's accuracy."
    )
    return grouped, (), notes
