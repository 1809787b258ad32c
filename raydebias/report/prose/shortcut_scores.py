"""What a report says of a study that edits its shortcut out of the text."""

import json
import shlex

from raydebias.analysis.findings import Findings
from raydebias.analysis.shortcut import by_version, leans_on_words
from raydebias.data.shortcuts.edit_check import NAME_IT_WHOLE, EditCheck
from raydebias.data.shortcuts.editing import KEPT, REMOVED, SWAPPED
from raydebias.report.formatting import percent

_MOST_QUOTED = 5


def quoted(words: tuple[str, ...]) -> str:
    listed = ", ".join(f"“{word}”" for word in words[:_MOST_QUOTED])
    return f"{listed} and {len(words) - _MOST_QUOTED:,} more" if len(words) > _MOST_QUOTED else listed


def three_scores(findings: Findings, config: str) -> str:
    scores = {version: percent(score.mean) for version, score in by_version(findings.differences, config).items()}
    return (
        f"scores {scores[KEPT]} on the held-out rows as they are, {scores[REMOVED]} with the words removed, and "
        f"{scores[SWAPPED]} with them swapped"
    )


def advice_on_leftovers(findings: Findings, check: EditCheck) -> str:
    """Says how to cover what the edit left behind."""
    if not check.covering:
        return check.form.advice() if check.form else NAME_IT_WHOLE
    wider_shortcut = f"data.shortcut={json.dumps(check.covering, ensure_ascii=False)}"
    options = shlex.join(["--set", wider_shortcut, "--out", f"{findings.results.folder}-wider"])
    return f"This command covers it: `{findings.study.manifest.command} {options}`."


def advice_on_words(findings: Findings) -> str:
    """Says what to do where the words turn out to be nothing to remove."""
    if leans_on_words(findings.differences, str(findings.results.reference)):
        return (
            "Write a study that edits nothing, with `raydebias init --shortcut … --meaningful`. If you are sure that "
            "the words should not matter, name the pick to `raydebias export` with --config."
        )
    return "To find the words that a model does lean on, run `raydebias audit FILE --model MODEL`."
