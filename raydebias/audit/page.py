"""The audit's tables, and its page."""

import base64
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
_LONGEST_TEXT, _LONGEST_REPLACEMENT = 400, 20


def _cut(text: str, most: int = _LONGEST_TEXT) -> str:
    """Tags are most often at either end."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def _flipped(flips: Flips | None) -> str:
    return f"{flips.flipped} of {flips.rows}" if flips else NOTHING


def suspects_table(found: Diagnosis) -> ReportTable:
    def row(suspect: Suspect) -> list[str]:
        name = f"{suspect.name} *" if suspect.sign else suspect.name
        cells = [name, suspect.label, f"{suspect.rows:,}", percent(suspect.share), percent(suspect.usual_share)]
        if not found.model:
            return cells
        removed, swapped = found.model.flips[suspect.name].values()
        replacement = _cut(swapped.edit.removeprefix(SWAPPED_FOR), _LONGEST_REPLACEMENT) if swapped else NOTHING
        return [*cells, _flipped(removed), _flipped(swapped), replacement]

    header = ["suspect", "points to", "rows", "% with that label", "% among all rows"]
    caption = "The strongest comes first. A star marks one that looks like a shortcut by more than its strength."
    if found.model:
        header += ["flips if removed", "flips if swapped", "for"]
        caption += f" A flip is a changed prediction, among up to {ROWS_AN_EDIT} rows that have the suspect."
    strong = [bool(suspect.sign) for suspect in found.suspects]
    return ReportTable(header, list(map(row, found.suspects)), caption, strong_rows=strong, text_columns=2)


def slices_table(model: ModelFindings) -> ReportTable:
    rows = [
        [
            one.name,
            f"{one.rows:,}",
            percent(one.accuracy),
            f"{percent(one.low)} to {percent(one.high)}",
            percent(one.others),
        ]
        for one in model.slices.worst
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
        [one.edit, _flipped(one), percent(one.flipped / one.rows), f"{percent(one.low)} to {percent(one.high)}"]
        for one in model.harmless_edits
    ]
    return ReportTable(["edits that should change nothing", "flips", "%", "95% interval"], rows)


def _examples(flips: list[Flips | None]) -> ReportTable:
    rows = [
        [own.edit, _cut(one.before), one.answer_before, _cut(one.after), one.answer_after]
        for own in filter(None, flips)
        for one in own.examples
    ]
    return ReportTable(["edit", "before", "prediction", "after", "prediction"], rows)


def page(name: str, found: Diagnosis, lines: list[str], command: str | None, can_group: bool, plot: bytes) -> str:
    """`lines` are the findings in words. `can_group` says whether `init` would take --meaningful."""
    model = found.model
    parts: dict[str, Any] = {"title": name, "lines": lines, "command": command, "cannot_tell": CANNOT_TELL}
    parts["can_group"] = can_group
    parts["examples"] = [
        (
            suspect,
            ReportTable(["text", "label"], [[_cut(text), label] for text, label in found.examples[suspect.name]]),
            _examples(list(model.flips[suspect.name].values()) if model else []),
        )
        for suspect in found.suspects
    ]
    if model:
        parts |= {"slices": slices_table(model), "harmless": harmless_table(model)}
        parts["harmless_examples"] = _examples(list(model.harmless_edits))
    return template("audit.html").render(parts, suspects=suspects_table(found), plot=base64.b64encode(plot).decode())
