"""What stands beside a gain: where the model does worse, and how far the gain carries over."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.harms import Harm
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.verdict import BETTER, WORSE, Difference
from raydebias.data.groups import GROUP
from raydebias.data.shortcuts.editing import HAS_WORDS
from raydebias.report.formatting import percent, points, sentences, with_and

_MOST_SETS = 6
_MOST_HARMS_A_SET = 3


def _fall(harm: Harm) -> str:
    if harm.column is None:
        where = "as a whole"
    elif harm.column == HAS_WORDS:
        where = f"on the {harm.value} rows that have the words"
    elif harm.column == "label":
        where = f"on the {harm.value} rows"
    elif harm.column == GROUP:
        where = f"in the group {harm.value}"
    else:
        where = f"where {harm.column} is {harm.value}"
    return f"from {percent(harm.change.a)} to {percent(harm.change.b)} {where}"


def _falls_on_set(set_name: str, harms: list[Harm]) -> str:
    """The set's own score comes first, then its labels, and then its largest other losses."""
    harms = sorted(harms, key=lambda harm: (harm.column is not None, harm.column not in ("label", HAS_WORDS)))
    label_falls = {(harm.value, harm.change.a, harm.change.b) for harm in harms if harm.column == "label"}
    # Where every row has the words, a label's rows that have them are just that label's rows.
    harms = [
        harm
        for harm in harms
        if harm.column != HAS_WORDS or (harm.value, harm.change.a, harm.change.b) not in label_falls
    ]
    falls = [_fall(harm) for harm in harms[:_MOST_HARMS_A_SET]]
    if len(harms) > _MOST_HARMS_A_SET:
        falls.append(f"in {len(harms) - _MOST_HARMS_A_SET} more of its parts")
    return f"On {set_name} it falls {with_and(falls)}."


def harms_in_words(findings: Findings, config: str | None) -> str | None:
    """Lists a configuration's clear losses against the reference."""
    results = findings.results
    harms_by_set: dict[str, list[Harm]] = {}
    for harm in findings.harms(config) if config else ():
        harms_by_set.setdefault(harm.set, []).append(harm)
    if not harms_by_set:
        return None
    described_sets = list(harms_by_set)[:_MOST_SETS]
    other_sets = [results.names.other(name) for name in list(harms_by_set)[_MOST_SETS:]]
    return sentences(
        f"“{results.names.config(config)}” is also clearly worse than {results.the_reference} in places.",
        *(_falls_on_set(results.names.other(name), harms_by_set[name]) for name in described_sets),
        f"It also falls on all or part of {', '.join(other_sets)}." if other_sets else None,
    )


def _on_unlike_subcases(findings: Findings) -> str | None:
    """Gives the pick's lowest score on the parts of HANS that its generated pairs do not imitate."""
    results = findings.results
    pick = results.configs.get(str(results.pick))
    if not (pick and "augment" in pick.setting):
        return None
    unlike_groups = [
        group
        for group in findings.by_resemblance
        if not group["resembles"] and {results.pick, results.reference} <= group["accuracy"].keys()
    ]
    if not unlike_groups:
        return None
    weakest = min(unlike_groups, key=lambda group: group["accuracy"][results.pick])
    accuracy = weakest["accuracy"]
    count = len(weakest["subcases"])
    subcases = f"{count} {weakest['label']} subcases" if count > 1 else f"one {weakest['label']} subcase"
    return (
        f"The generated rows imitate part of {results.names.other(str(findings.study.imitated_hans))}. On the "
        f"{subcases} that they do not imitate, the pick scores {percent(accuracy[results.pick])}, and "
        f"{results.the_reference} {percent(accuracy[results.reference])}."
    )


def _outcome(mean_gains: list[Difference], gains_on_target: bool) -> str:
    """Judges the gains over the reference and over any control. No clear gain is not proof of none."""
    if all(gain.verdict == BETTER for gain in mean_gains):
        return "a clear gain"
    outcome = "a clear loss" if mean_gains[0].verdict == WORSE else "no clear gain"
    if any(gain.high is not None and gain.high < LEAST_DIFFERENCE for gain in mean_gains):
        return f"{outcome}, so its gain stays on its target" if gains_on_target else outcome
    if all(gain.verdict == BETTER or (gain.more_seeds and gain.difference > 0) for gain in mean_gains):
        return "too few seeds to tell whether that is a gain"
    return f"{outcome}, so its gain is not shown to carry over" if gains_on_target else outcome


def _on_untouched_sets(findings: Findings) -> str | None:
    results, transfer = findings.results, findings.transfer
    gains = transfer.configs.get(str(results.pick)) if transfer else None
    if not (transfer and gains and gains.mean.verdict):
        return None
    where = f"the untouched set {results.names.other(gains.worst)}"
    if len(transfer.untouched) > 1:
        where = f"the mean of {len(transfer.untouched)} untouched sets"
    change = points(gains.mean.difference)
    mean_gains = [gains.mean]
    if gains.mean_from_control:
        change += f" ({points(gains.mean_from_control.difference)} against the control)"
        mean_gains.append(gains.mean_from_control)
    pick = findings.main.point(results.pick)
    outcome = _outcome(mean_gains, gains_on_target=bool(pick and pick.verdict == BETTER))
    worse_sets = [
        f"{results.names.other(name)} ({points(gain.difference)})"
        for name, gain in gains.sets.items()
        if gain.verdict == WORSE
    ]
    return sentences(
        f"On {where} the pick gives {change}: {outcome}.",
        f"It is clearly worse on {', '.join(worse_sets)}." if worse_sets else None,
    )


def how_far_it_carries(findings: Findings) -> str:
    """Says what the pick does on rows that are unlike those it was chosen and trained for."""
    return sentences(_on_unlike_subcases(findings), _on_untouched_sets(findings))
