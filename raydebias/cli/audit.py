"""The `audit` command, which looks for shortcuts in a data set, and for a model's reliance on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, ModelLabels, ShortcutWords, listed, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say, warn
from raydebias.cli.shared.sets import require_options_used, sets_named, tallies
from raydebias.errors import require
from raydebias.io.ownership import require_new

if TYPE_CHECKING:
    from raydebias.audit.linear_models import LinearModels
    from raydebias.audit.procedure import AuditReport
    from raydebias.data.read.layout import Layout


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
    from raydebias.audit.procedure import Auditor, default_folder, with_usual_splits

    if hard_set:
        require(hard_set.suffix == ".jsonl", "--hard-set takes a new file ending in .jsonl.")
        require_new(hard_set)
    out = out or default_folder(data)
    data, test = with_usual_splits(data, test)
    sets, warnings = sets_named([data, test] if test else [data], data_dir, layout, others=True)
    require_options_used(sets, layout)

    def print_and_keep(new_warnings: Iterable[str]) -> None:
        warnings.extend(warn(new_warnings))

    auditor = Auditor(sets, data, test, layout, model, listed(model_labels), print_and_keep)
    report = auditor.run(out, shortcut, uniform, hard_set)
    if as_json:
        print_json(report.as_json(top) | {"tally": tallies(sets), "warnings": warnings})
        return
    _show_conclusion(report)
    _show_words(report, top)
    if report.linear_models:
        _show_linear_models(report.linear_models)
    if report.reliance:
        _show_reliance(report.reliance, list(report.word_test.labels))
    say(f"Plot: {report.plot}")


def _show_conclusion(report: "AuditReport") -> None:
    from raydebias.audit import page

    for line in (*report.first_lines, page.CANNOT_TELL):
        say(line)
    if report.next_command:
        say(f"Next: {report.next_command}")
    say(f"Page: {report.page}")
    tables = [page.suspects_table(report.diagnosis)]
    if report.diagnosis.model:
        tables += [page.slices_table(report.diagnosis.model), page.harmless_table(report.diagnosis.model)]
    for table in tables:
        if table.rows:
            print()
            print_table(table.header, table.rows, text_columns=table.text_columns)
            if table.caption:
                say(table.caption)


def _show_words(report: "AuditReport", words_a_label: int) -> None:
    from raydebias.report.formatting import percent

    print()
    say(
        f"{report.rows:,} {'generated ' if report.is_generated else ''}rows. A word's z is the number of standard "
        "errors by which a label is commoner than usual in its rows. "
        f"A word predicts a label more than chance would explain if its z is over {report.word_test.threshold:.2f}."
    )
    counts = report.significant_words()
    for label, entries in report.word_test.top(words_a_label).items():
        rows = [[entry["word"], f"{entry['n']:,}", percent(entry["p"]), f"{entry['z']:.1f}"] for entry in entries]
        print()
        print_table([f"{label} ({counts[label]:,} such words)", "rows", "% with that label", "z"], rows)


def _show_linear_models(models: "LinearModels") -> None:
    from raydebias.audit.linear_models import WHAT_EACH_DOES
    from raydebias.report.formatting import percent

    rows = [[name, WHAT_EACH_DOES[name], percent(accuracy)] for name, accuracy in models.accuracies.items()]
    header = [f"classifier ({models.held_out_rows:,} held-out rows)", "what it does", "accuracy (%)"]
    print()
    print_table(header, rows, text_columns=2)


def _show_reliance(metrics: dict[str, float], labels: list[str]) -> None:
    from raydebias.report.formatting import percent, points

    print()
    print_table(["single-word probe", "points"], [[label, points(metrics[f"probe/{label}"])] for label in labels])
    say(
        "The probe gives the model one word alone. A label's points are its probability on the words that most "
        "predict it, less that on the words that least do."
    )
    subsets = [key.removesuffix("/n") for key in metrics if key.startswith("artifacts/") and key.endswith("/n")]
    rows = [
        [
            subset,
            f"{metrics[f'{subset}/n']:,.0f}",
            percent(metrics.get(f"{subset}/accuracy")),
            percent(metrics.get(f"{subset}/miss")),
        ]
        for subset in subsets
    ]
    print()
    print_table(["rows with a label's top words, by gold label", "n", "accuracy (%)", "miss (%)"], rows)
    say("A row agrees if its gold label is the one that its words predict. Miss is the probability on wrong labels.")
