"""What the report says of a study's shortcut."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.shortcut import by_version, leans_on_words
from raydebias.data.shortcut import KEPT, REMOVED, SWAPPED
from raydebias.report.tables import percent

_MOST_NAMED = 5


def named(words: tuple[str, ...]) -> str:
    more = f" and {len(words) - _MOST_NAMED:,} more" if len(words) > _MOST_NAMED else ""
    return ", ".join(f"“{word}”" for word in words[:_MOST_NAMED]) + more


def scores_in_words(findings: Findings, config: str) -> str:
    scores = {version: percent(score.mean) for version, score in by_version(findings.differences, config).items()}
    return (
        f"scores {scores[KEPT]} on the held-out rows as they are, {scores[REMOVED]} with the words removed, and "
        f"{scores[SWAPPED]} with them swapped"
    )


def instead(findings: Findings) -> str:
    """Where the words are nothing to remove."""
    if leans_on_words(findings.differences, str(findings.results.reference)):
        return "Write a study that edits nothing, with `raydebias init --shortcut … --meaningful`."
    return "To find the words that a model does lean on, run `raydebias audit` with --model."
