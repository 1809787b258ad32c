"""The `init` command, which writes a study file."""

import itertools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from raydebias.cli.shared.options import ModelLabels, ShortcutWords, listed, reads_sets, this_command_with
from raydebias.cli.shared.output import say
from raydebias.errors import require
from raydebias.io.ownership import require_new, write_new

if TYPE_CHECKING:
    from raydebias.audit.treatment import Treatment
    from raydebias.data.read.layout import Layout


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
    from raydebias.audit.treatment import Treatment, treatment_of
    from raydebias.data.pairs import read_each
    from raydebias.data.seen_rows import why_not_held_out
    from raydebias.spec.repair_recipe import nli_study_file
    from raydebias.spec.starter_file import Files, study_file

    require_new(out)
    require(validation or not test, "--test needs --validation. With neither, --train is cut in three.")
    require(model or not model_labels, "--model-labels needs --model.")
    require(shortcut is not None or not meaningful, "--meaningful needs --shortcut.")
    require(train or shortcut is None, "--shortcut needs --train, the file in which to look for it.")
    if train:
        is_cut = validation == train and not test
        files = Files(train, None if is_cut else validation, test, challenge or [], is_unseen=is_cut and bool(model))
        treatment = Treatment(layout)
        if shortcut is not None:
            treatment = treatment_of(shortcut, meaningful, train, list(files.named().values()), layout)
        text = study_file(out, files, treatment.layout, model, listed(model_labels), treatment.edited_words)
        if model and not validation:
            pairs, _ = read_each([train], treatment.layout)[train]
            obstacle = why_not_held_out(model, pairs, str(train))
            require(not obstacle, str(obstacle))
        write_new(out, text)
        _show_treatment(treatment, train, out)
    else:
        require(model and not (validation or challenge), "Give --train, or --model alone for a study of SNLI and HANS.")
        write_new(out, nli_study_file(out, str(model), listed(model_labels)))
    say(f"Wrote {out}. Look it over, then run: python -m raydebias.study {shlex.quote(str(out))}")


def _show_treatment(treatment: "Treatment", train: Path, out: Path) -> None:
    for note in treatment.notes:
        say(note)
    preview = treatment.preview
    if not preview:
        return
    for line in preview.examples_in_words(str(train)):
        say(line)
    if preview.check.leftovers:
        numbered_files = (out.with_stem(f"{out.stem}-{number}") for number in itertools.count(2))
        unused_file = next(path for path in numbered_files if not path.exists())
        say(f"This study will recommend nothing: {preview.check.in_words()}.")
        say(preview.remedy(lambda wider: this_command_with(shortcut=wider, out=str(unused_file))))
