"""A model's clear losses in words, which stand beside its gain wherever that is stated."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.harms import Harm
from raydebias.data.groups import GROUP
from raydebias.data.shortcuts.editing import HAS_WORDS
from raydebias.report.tables import percent

_MOST_SETS, _PARTS_A_SET = 6, 3


def _part(harm: Harm) -> str:
    if harm.column is None:
        rows = "as a whole"
    elif harm.column == HAS_WORDS:
        rows = f"on the {harm.value} rows that have the words"
    elif harm.column == "label":
        rows = f"on the {harm.value} rows"
    else:
        rows = f"in the group {harm.value}" if harm.column == GROUP else f"where {harm.column} is {harm.value}"
    return f"from {percent(harm.change.a)} to {percent(harm.change.b)} {rows}"


def harms_in_words(findings: Findings, config: str | None) -> str | None:
    """A set's own score comes first, then its labels, and then its largest other losses."""
    results, by_set = findings.results, dict[str, list[Harm]]()
    for harm in findings.harms(config) if config else ():
        by_set.setdefault(harm.set, []).append(harm)
    said = []
    for name, harms in list(by_set.items())[:_MOST_SETS]:
        harms = sorted(harms, key=lambda harm: (harm.column is not None, harm.column not in ("label", HAS_WORDS)))
        more = f", and in {len(harms) - _PARTS_A_SET} more of its parts" if harms[_PARTS_A_SET:] else ""
        said.append(f"On {results.names.other(name)} it falls {', '.join(map(_part, harms[:_PARTS_A_SET]))}{more}.")
    if others := list(by_set)[_MOST_SETS:]:
        said.append(f"It also falls on all or part of {', '.join(map(results.names.other, others))}.")
    lead = f"“{results.names.config(config)}” is also clearly worse than {results.the_reference} in places."
    return " ".join([lead, *said]) if said else None
