"""The command that writes a study file."""

import itertools
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from raydebias.cli.shared.edits import examples, examples_in_words, remedy
from raydebias.cli.shared.options import ModelLabels, ShortcutWords, listed, reads_sets
from raydebias.cli.shared.output import say
from raydebias.errors import require
from raydebias.io.ownership import require_new, write_new

if TYPE_CHECKING:
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout
    from raydebias.spec.starter_file import Files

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
    from raydebias.data.pairs import read_each
    from raydebias.data.seen_rows import why_not_held_out
    from raydebias.spec.repair_recipe import nli_study_file
    from raydebias.spec.starter_file import Files, study_file

    require_new(out)
    require(validation or not test, "--test needs --validation. With neither, --train is cut in three.")
    require(model or not model_labels, "--model-labels needs --model.")
    require(shortcut is not None or not meaningful, "--meaningful needs --shortcut.")
    require(train or shortcut is None, "--shortcut needs --train, the file in which to look for it.")
    notes: list[str] = []
    if train:
        is_cut = validation == train and not test
        files, words = (
            Files(train, None if is_cut else validation, test, challenge or [], is_unseen=is_cut and bool(model)),
            tuple[str, ...](),
        )
        if shortcut is not None:
            layout, words, notes = _against(shortcut, meaningful, files, layout, out)
        text = study_file(out, files, layout, model, listed(model_labels), words)
        if model and not validation:
            obstacle = why_not_held_out(model, read_each([train], layout)[train][0], str(train))
            require(not obstacle, f"{obstacle}")
    else:
        require(model and not (validation or challenge), "Give --train, or --model alone for a study of SNLI and HANS.")
        text = nli_study_file(out, str(model), listed(model_labels))
    write_new(out, text)
    for note in notes:
        say(note)
    say(f"Wrote {out}. Look it over, then run: python -m raydebias.study {shlex.quote(str(out))}")


def _against(
    given: str, meaningful: bool, files: "Files", layout: "Layout", out: Path
) -> tuple["Layout", tuple[str, ...], list[str]]:
    """The words to edit, or else a layout whose groups stand for the shortcut, with what the user should know."""
    from raydebias.data.pairs import read_each
    from raydebias.data.phrases import Phrases
    from raydebias.data.shortcuts.editing import absence, require_telling
    from raydebias.data.shortcuts.suspected import require_spelt_right, suspected

    read = read_each(list(files.named().values()), layout, others=True)
    pairs = read[files.train][0]
    found = suspected(given, pairs)
    notes = list(found.notes)
    if found.column:
        notes.append(
            f"The values of {found.column} are not in the text, so there is nothing to edit. The study groups the rows "
            "by that column and the label, and raises the worst group's accuracy."
        )
        return replace(layout, group_by=tuple(dict.fromkeys((*layout.group_by, found.column)))), (), notes
    require_spelt_right(found, [rows for rows, _ in read.values()])
    notes += absence(require_telling(found.words, pairs), str(files.train))
    if not (meaningful or found.negations):
        return layout, found.words, [*notes, *_of_edit(found.words, pairs, files.train, out)]
    grouped = replace(layout, cues={_CUE: found.words}, group_by=(*layout.group_by, _CUE))
    has_words = list(map(Phrases(found.words).is_in, pairs.hypothesis))
    require(any(has_words), "Groups are made from a pair's hypothesis, and no hypothesis has these words.")
    cause = "You say that the words carry meaning" if meaningful else f"“{found.negations[0]}” is a negation"
    require(
        not all(has_words),
        f"{cause}, so the study would compare the rows that have the words with those that do not. But every row has "
        "one of them. Name only words that can be edited, or only those that point to one label.",
    )
    notes.append(
        f"{cause}, so an edit could change a row's true label, and the study edits nothing. It groups the rows by the "
        "label and by whether they have the words, and raises the worst group's accuracy."
    )
    return grouped, (), notes


def _of_edit(words: tuple[str, ...], pairs: "Pairs", train: Path, out: Path) -> list[str]:
    """Some rows before and after the edit, and whatever it leaves behind."""
    from raydebias.audit.leftovers import check_edit
    from raydebias.data.shortcuts.editing import Shortcut

    lines, check = examples_in_words(examples(Shortcut(words, pairs)), train), check_edit(words, pairs)
    if check.leftovers:
        names = (out.with_stem(f"{out.stem}-{number}") for number in itertools.count(2))
        unused = next(name for name in names if not name.exists())
        lines += [f"This study will recommend nothing: {check.in_words()}.", remedy(check, pairs, out=str(unused))]
    return lines
