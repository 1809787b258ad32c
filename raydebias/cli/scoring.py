"""Commands that run anyone's trained model on a set."""

import itertools
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from raydebias.cli.shared.edits import examples, examples_in_words, remedy
from raydebias.cli.shared.options import AsJson, DataDir, ModelLabels, ShortcutWords, assignments, listed, reads_sets
from raydebias.cli.shared.output import plain, print_json, print_table, say, warn
from raydebias.cli.shared.sets import is_file, require_options_used, sets_named, tallies
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.io.files import to_csv, to_json, to_json_lines
from raydebias.io.ownership import new_folder, others_in, require_new, write_new

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    import numpy as np

    from raydebias.analysis.scores import Scorer
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout
    from raydebias.data.shortcuts.edit_check import EditCheck
    from raydebias.data.task import EvalSet
    from raydebias.train.trained import Trained

Model = Annotated[str, Argument(help="A folder or hub id.")]


@reads_sets
def predict(
    layout: "Layout",
    model: Model,
    data: Annotated[str, Argument(help="A file, which needs no labels, or a named set.")],
    out: Annotated[
        Path | None, Option(help="A new .csv, .tsv, .json or .jsonl file. Default: standard output.")
    ] = None,
    model_labels: ModelLabels = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give each pair's predicted label and probabilities, in the order read."""
    import numpy as np

    from raydebias.data.pairs import read_unlabelled
    from raydebias.data.read.any_file import is_read_as_text

    if out:
        require(is_read_as_text(out), f"--out takes a .csv, .tsv, .json or .jsonl file, and not {out.suffix}.")
        require_new(out)
    if is_file(data):
        pairs = read_unlabelled(Path(data), layout)
        warn(pairs.notes(data))
    else:
        sets = sets_named([data], data_dir, layout)[0]
        require_options_used(sets, layout)
        pairs = sets[data]
    whole = [row for row, texts in enumerate(zip(*pairs.text_columns().values(), strict=True)) if all(texts)]
    require(whole, f"Every row of {data} has a missing or empty sentence.")
    if empty := len(pairs) - len(whole):
        warn(
            [f"{empty:,} of the {len(pairs):,} rows of {data} have a missing or empty sentence, and get no prediction."]
        )

    from raydebias.train.trained import load_trained

    trained, asked = load_trained(model, listed(model_labels)), pairs.take(whole)
    logits = np.full((len(pairs), len(trained.labels)), np.nan)
    logits[whole] = trained.logits(asked.premise, asked.hypothesis)
    header, *rows = _predictions(pairs, trained.labels, logits, layout.other_columns)
    records = [dict(zip(header, row, strict=True)) for row in rows]
    if out:
        as_text = {".json": to_json, ".jsonl": to_json_lines, ".ndjson": to_json_lines}.get(out.suffix.lower())
        separator = "\t" if out.suffix.lower() == ".tsv" else ","
        write_new(out, as_text(records) if as_text else to_csv([header, *rows], separator))
    if as_json:
        print_json(records)
    elif not out:
        sys.stdout.write(to_csv([header, *rows]))


def _predictions(
    pairs: "Pairs", labels: "Sequence[str]", logits: "np.ndarray", kept: "Iterable[str]"
) -> list[list[Any]]:
    """With a header, as `import` takes them, and the `kept` columns last. A row without logits has empty cells."""
    import numpy as np
    from scipy.special import softmax

    from raydebias.data.read.header import key

    texts, ids = pairs.text_columns(), pairs.extra.get("id") or [str(row + 1) for row in range(len(pairs))]
    header = ["id", *texts, "prediction", *(f"p({label})" for label in labels)]
    others = {name: pairs.extra[name] for name in kept if name in pairs.extra and key(name) not in map(key, header)}
    rows: list[list[Any]] = [[*header, *others]]
    for row, chances in enumerate(softmax(logits.astype(float), axis=1)):
        answer: list[Any] = [None] * (1 + len(labels))
        if not np.isnan(chances).any():
            answer = [labels[chances.argmax()], *chances.round(6).tolist()]
        rows.append(
            [ids[row], *(cells[row] for cells in texts.values()), *answer, *(cells[row] for cells in others.values())]
        )
    return rows


def _file_names(sets: "Iterable[str]") -> dict[str, str]:
    """A name for each set's file, different even where the file system ignores letter case."""
    from raydebias.spec.per_model import folder_name

    found: dict[str, str] = {}
    for name in sets:
        stem, taken = folder_name(name).lstrip("-.") or "set", set(map(str.casefold, found.values()))
        choices = itertools.chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in itertools.count(2)))
        found[name] = next(choice for choice in choices if choice.casefold() not in taken)
    return found


@reads_sets
def evaluate(
    layout: "Layout",
    model: Model,
    sets: Annotated[
        list[str] | None, Argument(help="Named sets, files or panel. Default: snli/test snli/hard hans/evaluation.")
    ] = None,
    model_labels: ModelLabels = None,
    collapse: Annotated[str, Option(help="How coarser labels are scored: argmax or sum.")] = "argmax",
    prompt: Annotated[
        str | None, Option(help="Asks a language model. It has {premise} and {hypothesis}, or {text}; nli is ours.")
    ] = None,
    label_words: Annotated[
        str | None, Option(help="Each label's answer. Default: entailment=yes,neutral=maybe,contradiction=no")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder for each set's predictions, as import takes them.")] = None,
    shortcut: ShortcutWords = None,
    floor: Annotated[
        list[str] | None,
        Option(help="Exit with status 1 below it: 80 for every set, SET=80, or worst_group=70. It may be repeated."),
    ] = None,
    against: Annotated[
        str | None, Option(help="Exit with status 1 if it is clearly worse than this model on a set, label or group.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Score anyone's checkpoint. Its labels are matched to the data's by name."""

    from raydebias.analysis.evaluation import extents, floors_of
    from raydebias.analysis.harms import changes_between
    from raydebias.analysis.scores import Scorer
    from raydebias.analysis.verdict import WORSE
    from raydebias.data.shortcuts.editing import HAS_WORDS
    from raydebias.data.spec import COLLAPSE_RULES, with_panel
    from raydebias.data.task import eval_set, named_eval_set

    if collapse not in COLLAPSE_RULES:
        raise unknown("--collapse rule", collapse, COLLAPSE_RULES)
    require(prompt or not label_words, "--label-words needs --prompt.")
    require(sets or not layout.text, "With --text, name the files to score.")
    asked = sets or ("snli/test", "snli/hard", "hans/evaluation")
    names = [part for name in asked for part in ([name] if is_file(name) else with_panel([name]))]
    loaded, warnings = sets_named(names, data_dir, layout, others=shortcut is not None)
    require_options_used(loaded, layout)
    origins = {name: name for name in loaded}
    edits = {} if shortcut is None else _edits(shortcut, loaded)
    for name, edit in edits.items():
        warnings += warn(edit.warnings)
        loaded |= {name + suffix: pairs for suffix, pairs in edit.versions.items()}
        origins |= {name + suffix: name for suffix in edit.versions}
    file_names = _file_names(loaded)
    if out:  # before the scoring, which can take long
        own = {path.name for path in others_in(out)} <= set(file_names.values())
        require(own, f"{out} exists already. Choose another name.")

    from raydebias.data.seen_rows import seen_warnings
    from raydebias.models.checkpoints.text_coverage import coverage_warnings
    from raydebias.train.prompted import load_prompted
    from raydebias.train.trained import load_trained

    words = assignments(label_words, "--label-words")
    trained = load_prompted(model, prompt, words) if prompt else load_trained(model, listed(model_labels))
    warnings += warn([*coverage_warnings(trained.tokenizer, loaded), *seen_warnings(model, loaded)])

    def scorer_of(name: str, labels: "Sequence[str]") -> Scorer:
        if is_file(origins[name]):
            scored = eval_set(loaded[name], labels, {}, layout.by, layout.label_names.values())
        else:
            scored = named_eval_set(origins[name], loaded[name], labels, {})
        further = (column for column in (*layout.by, HAS_WORDS) if column in scored.pairs.extra)
        return Scorer(replace(scored, by=tuple(dict.fromkeys((*scored.by, *further)))), labels, collapse)

    scorers = {name: scorer_of(name, trained.labels) for name in loaded}
    floors = floors_of(floor or (), scorers)
    theirs = {}
    if against:
        other = _other_model(against, listed(model_labels))
        for name, pairs in loaded.items():
            theirs[name] = scorer_of(name, other.labels).predictions(other.logits(pairs.premise, pairs.hypothesis))
    scores, intervals, confidence, files, answers = {}, {}, {}, {}, {}
    for name, scorer in scorers.items():
        scored = scorer.scored
        logits = trained.logits(scored.pairs.premise, scored.pairs.hypothesis)
        measured, answers[name] = scorer.of_logits(logits), scorer.predictions(logits)
        scores[name] = {"n": len(scored.pairs), **measured}
        intervals[name] = {metric: asdict(extent) for metric, extent in extents(scorer, logits, measured).items()}
        confidence[name] = float(scorer.confidence(logits).mean())
        warnings += warn(outside_labels(name, scored, scorer, logits))
        if out:
            files[file_names[name]] = to_csv(_predictions(scored.pairs, trained.labels, logits, ()))
    if out:
        with new_folder(out, repeatable=True) as folder:
            for file_name, content in files.items():
                (folder / file_name).write_bytes(content.encode())
    changes = changes_between(scorers, theirs, answers) if against else {}
    is_sound = not any(edit.check.leftovers for edit in edits.values())
    checks = [asdict(asked) | {"score": scores[asked.set][asked.metric]} for asked in floors]
    low = [check for check in checks if round(check["score"], 12) < check["floor"]]
    checks = [check | {"passed": is_sound and check not in low} for check in checks]
    if as_json:
        summary: dict[str, Any] = {
            "labels": trained.labels,
            "collapse": collapse,
            "sets": scores,
            "intervals": intervals,
        }
        summary |= {"mean_confidence": confidence, "floors": checks, "tally": tallies(loaded)}
        summary["edits"] = {name: {"examples": edit.examples, **asdict(edit.check)} for name, edit in edits.items()}
        summary["against"] = [
            {"set": name, "metric": metric, **asdict(change)} for (name, metric), change in changes.items()
        ]
        print_json(summary | {"warnings": warnings})
    else:
        for name, edit in edits.items():
            for line in (*examples_in_words(edit.examples, name), ""):
                say(line)
        for name, found in scores.items():
            heading = f"{name} ({found['n']:,} {loaded[name].noun})"
            _show_scores(heading, found, intervals[name], confidence[name], "subcase" in layout.by)
    failures = [
        f"Below the floor: {check['metric']} on {check['set']} is {100 * check['score']:.2f}, and "
        f"{100 * check['floor']:g} is needed."
        for check in low
    ]
    failures += [
        f"Clearly worse than {against}: {metric} on {name} falls from {100 * change.a:.1f} to {100 * change.b:.1f} "
        f"({change.pairs:,} rows)."
        for (name, metric), change in changes.items()
        if change.verdict == WORSE
    ]
    if checks and not is_sound:
        failures.append("No floor is met while the edit leaves a shortcut behind. The warning above says what is left.")
    for failure in failures:
        print(plain(failure), file=sys.stderr)
    if failures:
        raise Exit(1)
    if checks and not as_json:
        say(f"All {len(checks)} floor(s) are met.")
    if against and not as_json:
        say(f"It is not clearly worse than {against} in any of {len(changes):,} comparisons.")


def _other_model(name: str, labels: "Sequence[str]") -> "Trained":
    """--model-labels is for the first model, whose outputs may be in another order, so a model's own names win."""
    from raydebias.train.trained import load_trained

    try:
        return load_trained(name)
    except RaydebiasError:
        if not labels:
            raise
        return load_trained(name, labels)


@dataclass(frozen=True)
class _Edit:
    versions: dict[str, "Pairs"]  # by the suffix of their names
    examples: list[dict[str, str]]
    check: "EditCheck"
    warnings: list[str]


def _edits(given: str, sets: dict[str, "Pairs"]) -> dict[str, _Edit]:
    """Each set without the words, and with them swapped. Its own rows say which label each word points to."""
    from raydebias.audit.leftovers import check_edit
    from raydebias.data.shortcuts.editing import HAS_WORDS, REMOVED, SWAPPED, Shortcut, require_telling
    from raydebias.data.shortcuts.suspected import require_spelt_right, suspected

    edits = {}
    for name, pairs in sets.items():
        meant = suspected(given, pairs)
        require(meant.words, f"The values of {meant.column} are not in the text. Use --group-by {meant.column},label.")
        require_spelt_right(meant, list(sets.values()))
        require_telling(meant.words, pairs)
        shortcut, check = Shortcut(meant.words, pairs), check_edit(meant.words, pairs)
        warnings = list(meant.notes)
        warnings += [f"“{word}” is a negation, so an edited row's label may be wrong." for word in meant.negations[:1]]
        if check.leftovers:
            warnings.append(f"The edited rows of {name} prove nothing: {check.in_words()}. {remedy(check, pairs)}")
        uses = zip(shortcut.first_uses, pairs.label, strict=True)
        groups = [f"{'yes' if use else 'no'}, {label}" for use, label in uses]
        versions = {"": replace(pairs, extra=pairs.extra | {HAS_WORDS: groups})}
        versions |= {f"_{version}": shortcut.edited(pairs, version) for version in (REMOVED, SWAPPED)}
        edits[name] = _Edit(versions, examples(shortcut), check, warnings)
    return edits


def _show_scores(
    heading: str, scores: dict[str, float], intervals: dict[str, dict[str, Any]], confidence: float, subcases: bool
) -> None:
    from raydebias.report.tables import percent

    rows = [
        [key, percent(value), f"{own['n']:,}", f"{percent(own['low'])} to {percent(own['high'])}"]
        for key, value in scores.items()
        if (own := intervals.get(key)) and (subcases or not key.startswith("subcase/"))  # HANS has thirty
    ]
    print_table([heading, "%", "rows", "95% interval"], rows)
    say(
        f"Its mean confidence is {percent(confidence)}%. The calibration error, which is the mean gap between "
        f"confidence and accuracy, is {percent(scores['calibration_error'])} points."
    )
    if scores["degenerate"]:
        print("Degenerate: 99% or more of the predictions are one class.")
    print()


def outside_labels(name: str, scored: "EvalSet", scorer: "Scorer", logits: "np.ndarray") -> list[str]:
    """Says how many predictions are of a label that the set lacks."""
    lacking = scorer.answers[len(scorer.classes) :]
    if not lacking:
        return []
    outside = int((scorer.predictions(logits) >= len(scorer.classes)).sum())
    warning = (
        f"{outside:,} of the {len(logits):,} predictions on {name} are {' or '.join(lacking)}, a label that it does "
        "not use. Such predictions count as wrong."
    )
    return [warning]
