"""The audit's tables, and its page."""

import base64
from collections.abc import Iterable
from typing import Any

from raydebias.audit.diagnosis import Diagnosis, ModelFindings
from raydebias.audit.flips import ROWS_AN_EDIT, SWAPPED_FOR, Flips
from raydebias.audit.slices import LEAST_ROWS
from raydebias.audit.suspects import Suspect
from raydebias.report.formatting import NOTHING, percent
from raydebias.report.page import template
from raydebias.report.tables.cells import ReportTable

CANNOT_TELL = (
    "Statistics cannot tell a shortcut from real evidence: a source's tag and the word “wonderful” both predict the "
    "label. Ask whether a person would give the same label with the word removed or swapped."
)
_LONGEST_TEXT = 400
_LONGEST_REPLACEMENT = 20


def _shortened(text: str, most: int = _LONGEST_TEXT) -> str:
    """Cuts out the middle of a long text, since tags are most often at either end."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def _flip_count(flips: Flips | None) -> str:
    return f"{flips.flipped} of {flips.rows}" if flips else NOTHING


def suspects_table(diagnosis: Diagnosis) -> ReportTable:
    def row(suspect: Suspect) -> list[str]:
        name = f"{suspect.name} *" if suspect.sign else suspect.name
        cells = [name, suspect.label, f"{suspect.rows:,}", percent(suspect.share), percent(suspect.usual_share)]
        if not diagnosis.model:
            return cells
        removed, swapped = diagnosis.model.flips[suspect.name].values()
        replacement = _shortened(swapped.edit.removeprefix(SWAPPED_FOR), _LONGEST_REPLACEMENT) if swapped else NOTHING
        return [*cells, _flip_count(removed), _flip_count(swapped), replacement]

    header = ["suspect", "points to", "rows", "% with that label", "% among all rows"]
    caption = "The strongest comes first. A star marks one that looks like a shortcut by more than its strength."
    if diagnosis.model:
        header += ["flips if removed", "flips if swapped", "for"]
        caption += f" A flip is a changed prediction, among up to {ROWS_AN_EDIT} rows that have the suspect."
    strong = [bool(suspect.sign) for suspect in diagnosis.suspects]
    return ReportTable(header, list(map(row, diagnosis.suspects)), caption, strong_rows=strong, text_columns=2)


def slices_table(model: ModelFindings) -> ReportTable:
    rows = [
        [
            bad_slice.name,
            f"{bad_slice.rows:,}",
            percent(bad_slice.accuracy),
            f"{percent(bad_slice.low)} to {percent(bad_slice.high)}",
            percent(bad_slice.others),
        ]
        for bad_slice in model.slices.worst
    ]
    caption = (
        f"{model.slices.tried:,} slices were tried. Each is {LEAST_ROWS} or more rows of one label that share a word, "
        "the lack of one, a column's value or a length. "
    )
    if rows:
        caption += "These are clearly worse than their label's other rows. Tests and intervals allow for all the tries."
    else:
        caption += "Allowing for that many tries, none is clearly worse than its label's other rows."
    return ReportTable(
        ["worst slices", "rows", "accuracy (%)", "95% interval", "the label's other rows (%)"], rows, caption
    )


def harmless_table(model: ModelFindings) -> ReportTable:
    rows = [
        [
            flips.edit,
            _flip_count(flips),
            percent(flips.flipped / flips.rows),
            f"{percent(flips.low)} to {percent(flips.high)}",
        ]
        for flips in model.harmless_edits
    ]
    return ReportTable(["edits that should change nothing", "flips", "%", "95% interval"], rows)


def _flipped_rows_table(edits: Iterable[Flips | None]) -> ReportTable:
    rows = [
        [flips.edit, _shortened(row.before), row.answer_before, _shortened(row.after), row.answer_after]
        for flips in filter(None, edits)
        for row in flips.examples
    ]
    return ReportTable(["edit", "before", "prediction", "after", "prediction"], rows)


def page(title: str, diagnosis: Diagnosis, lines: list[str], command: str | None, can_group: bool, plot: bytes) -> str:
    """`lines` are the findings in words. `can_group` says whether `init` would take --meaningful."""
    model = diagnosis.model
    examples = []
    for suspect in diagnosis.suspects:
        rows = [[_shortened(text), label] for text, label in diagnosis.examples[suspect.name]]
        edits = model.flips[suspect.name].values() if model else ()
        examples.append((suspect, ReportTable(["text", "label"], rows), _flipped_rows_table(edits)))
    context: dict[str, Any] = {
        "title": title,
        "lines": lines,
        "command": command,
        "cannot_tell": CANNOT_TELL,
        "can_group": can_group,
        "suspects": suspects_table(diagnosis),
        "examples": examples,
        "plot": base64.b64encode(plot).decode(),
    }
    if model:
        context["slices"] = slices_table(model)
        context["harmless"] = harmless_table(model)
        context["harmless_examples"] = _flipped_rows_table(model.harmless_edits)
    return template("audit.html").render(context)
