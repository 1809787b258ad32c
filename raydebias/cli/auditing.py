"""The command that looks for shortcuts in a data set, and for a model's reliance on them."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli._common import (
    AsJson,
    DataDir,
    ModelLabels,
    ShortcutWords,
    is_file,
    listed,
    print_json,
    print_table,
    require_options_used,
    say,
    sets_named,
    tallies,
    warn,
)
from raydebias.cli._reading import reads_sets
from raydebias.errors import require
from raydebias.files import to_json_lines
from raydebias.ownership import require_new, write_new, write_outputs

if TYPE_CHECKING:
    from raydebias.audit.diagnosis import Diagnosis
    from raydebias.data.layout import Layout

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
    from raydebias.audit import diagnosis, page, plot, shortcuts
    from raydebias.data import artifacts
    from raydebias.data.shortcut import require_telling
    from raydebias.data.splits import sample, why_uncut
    from raydebias.data.suspected import suspected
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
    if asked := () if shortcut is None else suspected(shortcut, pairs).words:
        require_telling(asked, pairs)
    words, diagnosed = artifacts.word_test(pairs, uniform), diagnosis.diagnose(pairs, asked)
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
        require(not (hard_set or model), problem)
        warnings += warn([problem])
    if enough:
        classes = eval_set(held, pairs.label_set(), {}, (), layout.label_names.values()).classes if test else None
        cues = shortcuts.find_shortcuts(fitted, held, classes)
        sizes = {"training_rows": len(fitted), "held_out_rows": len(held)}
        found["shortcuts"] = {**cues.accuracies, **sizes, "present": cues.present(len(held))}
        if hard_set:
            write_new(hard_set, to_json_lines(cues.hard.records()))
    if model:
        from raydebias.audit.reliance import Probe
        from raydebias.train.trained import load_trained

        trained = load_trained(model, listed(model_labels))
        probe, logits_of = Probe(pairs, trained.labels), diagnosis.remembering(trained.logits)
        alone, logits = (logits_of(rows.premise, rows.hypothesis) for rows in (probe.pairs, held))
        found["reliance"] = probe.metrics(alone, held, logits)
        scored = eval_set(sets[test or data], trained.labels, {}, (), layout.label_names.values())
        diagnosed = diagnosis.examine(diagnosed, scored, trained.labels, logits_of)
    command = _next_command(diagnosed, asked, data, test, layout, model, model_labels)
    lines = _in_words(diagnosed, found.get("shortcuts"), test or data, is_held_out=bool(test))
    found |= {key: value for key, value in asdict(diagnosed).items() if key in ("suspects", "model")}
    found["next_command"] = command
    found |= {"shortcuts_found": _names(diagnosed, found.get("shortcuts")), "page": str(out / "audit.html")}
    write_outputs({out / "audit.html": page.page(data, diagnosed, lines, command, Path(found["plot"]).read_bytes())})
    if as_json:
        print_json(found)
        return
    _show_audit(found)
    tables = [page.suspects_table(diagnosed)]
    tables += [page.slices_table(diagnosed.model), page.harmless_table(diagnosed.model)] if diagnosed.model else []
    for table in tables:
        if table.rows:
            print()
            print_table(table.header, table.rows, text_columns=table.text_columns)
    print()
    for line in (*lines, page.CANNOT_TELL, f"Page: {found['page']}", *([f"Next: {command}"] if command else [])):
        say(line)


def _names(diagnosed: "Diagnosis", classifiers: dict[str, Any] | None) -> list[str]:
    return [*(suspect.name for suspect in diagnosed.out_of_place), *(classifiers["present"] if classifiers else ())]


def _in_words(
    diagnosed: "Diagnosis", classifiers: dict[str, Any] | None, tried_on: str, is_held_out: bool
) -> list[str]:
    lines = [f"Shortcuts found: {', '.join(_names(diagnosed, classifiers)) or 'none'}."]
    readers = {"hypothesis_only": "reads only the hypothesis", "overlap": "sees only how the two texts overlap"}
    for name in classifiers["present"] if classifiers else ():
        assert classifiers
        lines.append(
            f"A classifier that {readers[name]} is right on {classifiers[name]:.0%} of held-out rows, where the "
            f"commonest label has {classifiers['majority']:.0%}."
        )
    for suspect in diagnosed.out_of_place[:3]:
        swapped = diagnosed.model and (flips := diagnosed.model.flips[suspect.name])["swapped"]
        tried = swapped or (diagnosed.model and flips["removed"])
        leaning = f" When it is {tried.edit}, {tried.flipped} of {tried.rows} predictions flip." if tried else ""
        lines.append(
            f"“{suspect.name}” points to {suspect.label} in {suspect.share:.0%} of its rows, "
            f"and {suspect.sign}.{leaning}"
        )
    if diagnosed.suspects and not diagnosed.out_of_place:
        lines.append("Some words predict the label, as real evidence does, and none of them stands out.")
    if model := diagnosed.model:
        seen = "" if is_held_out else " If it was trained on those, give --test to see how it does on others."
        lines.append(f"The model is right on {model.accuracy:.1%} of {model.rows:,} rows of {tried_on}.{seen}")
    return lines


def _next_command(
    diagnosed: "Diagnosis",
    asked: tuple[str, ...],
    data: str,
    test: str | None,
    layout: "Layout",
    model: str | None,
    model_labels: str | None,
) -> str | None:
    """Where nothing stands out, the words are left for the user to fill in."""
    from raydebias.data.suspected import is_negation

    if not is_file(data):
        return None
    found = [suspect.text for suspect in diagnosed.out_of_place if not suspect.column]
    words = asked or [text for text in found if not is_negation(text)] or found  # with a negation, none is edited
    column = next((suspect.column for suspect in diagnosed.out_of_place if suspect.column), None)
    options = {"train": data, "validation": test if test and is_file(test) else None, **layout.named()}
    options |= {"label-names": ",".join(map("=".join, layout.label_names.items())), "quoting": layout.quoting}
    options |= {"shortcut": ",".join(words) or column or "WORD,WORD", "model": model, "model-labels": model_labels}
    given = (part for name, value in options.items() if value for part in (f"--{name}", value))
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
