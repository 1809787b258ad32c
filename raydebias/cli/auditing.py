"""The command that looks for shortcuts in a data set, and for a model's reliance on them."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, ModelLabels, ShortcutWords, listed, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say, warn
from raydebias.cli.shared.sets import is_file, require_options_used, sets_named, tallies
from raydebias.errors import require
from raydebias.io.files import to_json_lines
from raydebias.io.ownership import require_new, write_new, write_outputs

if TYPE_CHECKING:
    from raydebias.audit.conclusion import Proposal
    from raydebias.data.read.layout import Layout

_NEW_MODEL = (
    "The next command trains a new model, since {model} may have seen {data}. To repair {model}, give "
    "`raydebias init` --model and also --validation, with a file that it has not seen."
)
_HELD_OUT = {
    "snli": "test",
    "mnli": "validation_matched",
    "fever": "validation",
    "generated": "test",
    "cad_imdb": "test",
}


@reads_sets
def audit(
    layout: "Layout",
    data: Annotated[str, Argument(help="A data set (snli), one of its splits (snli/train) or a file.")],
    test: Annotated[str | None, Option(help="Held-out pairs. Default: the data set's own, or a fifth of DATA.")] = None,
    model: Annotated[str | None, Option(help="Also find what this model leans on, and where it fails.")] = None,
    model_labels: ModelLabels = None,
    shortcut: ShortcutWords = None,
    top: Annotated[int, Option(min=1, help="Words to list for each label.")] = 20,
    uniform: Annotated[bool, Option("--uniform", help="Test against 1 / labels, not each label's share.")] = False,
    hard_set: Annotated[
        Path | None, Option(help="Write the held-out pairs that a hypothesis-only classifier gets wrong, as .jsonl.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder for the page and the plot. Default: runs/audit-DATA.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Find the words and shortcuts that give labels away."""
    from raydebias.audit import conclusion, diagnosis, page, plot, shortcuts
    from raydebias.data import artifacts
    from raydebias.data.named_sets.splits import sample, why_uncut
    from raydebias.data.seen_rows import why_not_held_out
    from raydebias.data.shortcuts.editing import require_telling
    from raydebias.data.shortcuts.suspected import Suspected, require_spelt_right, suspected
    from raydebias.data.task import eval_set

    if hard_set:
        require(hard_set.suffix == ".jsonl", "--hard-set takes a new file ending in .jsonl.")
        require_new(hard_set)
    out = out or Path("runs", "audit-" + re.sub(r"\W+", "-", Path(data).stem if is_file(data) else data))
    if not is_file(data) and (name := data.removesuffix("/train")) in _HELD_OUT:
        data, test = f"{name}/train", test or f"{name}/{_HELD_OUT[name]}"
    sets, warnings = sets_named([data, test] if test else [data], data_dir, layout, others=True)
    require_options_used(sets, layout)
    pairs = sets[data]
    require(len(pairs.label_set()) > 1, f"{data} has only one label, so no word can give it away.")
    meant = Suspected() if shortcut is None else suspected(shortcut, pairs)
    if meant.words:
        require_spelt_right(meant, list(sets.values()))
        require_telling(meant.words, pairs)
    suspect_columns = [*layout.group_by, *filter(None, [meant.column])]
    words = artifacts.word_test(pairs, uniform)
    diagnosed = diagnosis.diagnose(pairs, meant.words, suspect_columns, layout.label_names)
    plot.print_artifacts(words, out / "artifacts")
    found: dict[str, Any] = {
        "rows": len(pairs),
        "generated": data.startswith("generated/"),
        "threshold": words.threshold,
        "significant": dict(zip(words.labels, (words.z > words.threshold).sum(axis=0).tolist(), strict=True)),
        "artifacts": words.top(top),
        "plot": str(out / "artifacts.png"),
        "tally": tallies(sets),
        "warnings": warnings,
    }
    # A hard set is a result to keep, so its classifier reads every row.
    fitted = pairs if hard_set else sample(pairs, shortcuts.TRAINING_ROWS)
    fitted, held = (fitted, sets[test]) if test else shortcuts.held_out_fifth(fitted)
    enough = bool(held) and len(fitted.label_set()) > 1
    if not enough:
        cause = "the rows left to fit on have one label" if held and fitted else why_uncut(pairs)
        problem = f"No rows of {data} can be held out to look for shortcuts: {cause}. Pass --test."
        require(not hard_set, problem)
        warnings += warn([problem])
    if enough:
        classes = eval_set(held, pairs.label_set(), {}, (), layout.label_names.values()).classes if test else None
        cues = shortcuts.find_shortcuts(fitted, held, classes)
        sizes = {"training_rows": len(fitted), "held_out_rows": len(held)}
        found["shortcuts"] = {**cues.accuracies, **sizes, "present": cues.present(len(held))}
        if hard_set:
            write_new(hard_set, to_json_lines(cues.hard.records()))
    if model:
        from raydebias.audit.reliance import Probe, why_no_probe
        from raydebias.train.trained import load_trained

        trained = load_trained(model, listed(model_labels))
        logits_of = diagnosis.remembering(trained.logits)
        scored = eval_set(sets[test or data], trained.labels, {}, (), layout.label_names.values())
        if obstacle := why_no_probe(words, pairs.source) if enough else "No rows are held out for the probe.":
            warnings += warn([f"{obstacle} So the probe is skipped."])
        else:
            probe = Probe(pairs, trained.labels)
            alone, logits = (logits_of(rows.premise, rows.hypothesis) for rows in (probe.pairs, held))
            found["reliance"] = probe.metrics(alone, held, logits)
        diagnosed = diagnosis.examine(diagnosed, scored, trained.labels, logits_of)
    classifiers, command, can_group = found.get("shortcuts", {}), None, False
    if is_file(data):
        proposal = conclusion.proposal(diagnosed, classifiers, pairs, bool(layout.group_by))
        proposal = conclusion.Proposal(meant.column) if meant.column else proposal
        may_have_seen = model and not (test and is_file(test)) and why_not_held_out(model, pairs, data)
        repaired = (None, None) if may_have_seen else (model, model_labels)
        command = _next_command(proposal, data, test, layout, *repaired) if proposal else None
        if command and may_have_seen:
            warnings += warn([_NEW_MODEL.format(model=model, data=data)])
        named = [suspect.text for suspect in diagnosed.named]
        can_group = not named or conclusion.can_make_groups(named, pairs)
    lines = conclusion.in_words(diagnosed, classifiers, test or data, is_held_out=bool(test))
    found |= {key: value for key, value in asdict(diagnosed).items() if key in ("suspects", "leaks", "model")}
    found["next_command"] = command
    found |= {"shortcuts_found": conclusion.shortcuts_found(diagnosed, classifiers), "page": str(out / "audit.html")}
    picture = Path(found["plot"]).read_bytes()
    write_outputs({out / "audit.html": page.page(data, diagnosed, lines, command, can_group, picture)})
    if as_json:
        print_json(found)
        return
    for line in (*lines, page.CANNOT_TELL, *([f"Next: {command}"] if command else []), f"Page: {found['page']}"):
        say(line)
    tables = [page.suspects_table(diagnosed)]
    tables += [page.slices_table(diagnosed.model), page.harmless_table(diagnosed.model)] if diagnosed.model else []
    for table in tables:
        if table.rows:
            print()
            print_table(table.header, table.rows, text_columns=table.text_columns)
    print()
    _show_audit(found)


def _next_command(
    proposal: "Proposal", data: str, test: str | None, layout: "Layout", model: str | None, model_labels: str | None
) -> str:
    options = {"train": data, "validation": test if test and is_file(test) else None, **layout.named()}
    options |= {"label-names": ",".join(map("=".join, layout.label_names.items())), "quoting": layout.quoting}
    options |= {"group-by": ",".join(layout.group_by), "shortcut": proposal.shortcut}
    given = [part for name, value in options.items() if value for part in (f"--{name}", value)]
    given += ["--meaningful"] * proposal.meaningful
    of_model = {"--model": model, "--model-labels": model_labels}
    given += [part for name, value in of_model.items() if value for part in (name, value)]
    return shlex.join(["raydebias", "init", *given])


def _show_audit(found: dict[str, Any]) -> None:
    from raydebias.report.tables import percent, points

    say(
        f"{found['rows']:,} {'generated ' if found['generated'] else ''}rows. "
        f"A word predicts a label more than chance would explain if its z is over {found['threshold']:.2f}."
    )
    for label, words in found["artifacts"].items():
        print()
        rows = [[entry["word"], f"{entry['n']:,}", percent(entry["p"]), f"{entry['z']:.1f}"] for entry in words]
        print_table([f"{label} ({found['significant'][label]:,} such words)", "rows", "% with that label", "z"], rows)
    if cues := found.get("shortcuts"):
        print()
        rows = [[name, percent(cues[name])] for name in cues if isinstance(cues[name], float)]
        print_table([f"classifier ({cues['held_out_rows']:,} held-out rows)", "accuracy (%)"], rows)
    if reliance := found.get("reliance"):
        print()
        print_table(
            ["single-word probe", "points"], [[name, points(reliance[f"probe/{name}"])] for name in found["artifacts"]]
        )
        print()
        parts = [key.removesuffix("/n") for key in reliance if key.startswith("artifacts/") and key.endswith("/n")]
        rows = [
            [
                part,
                f"{reliance[f'{part}/n']:,.0f}",
                *(percent(reliance.get(f"{part}/{key}")) for key in ("accuracy", "miss")),
            ]
            for part in parts
        ]
        print_table(["rows with a label's top words, by gold label", "n", "accuracy (%)", "miss (%)"], rows)
    say(f"Plot: {found['plot']}")
