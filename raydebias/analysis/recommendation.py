"""Whether confirmation bore out the search's pick. Without a confirmed gain, nothing is recommended."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.verdict import BETTER, COLLAPSED, WORSE


def recommended(findings: Findings) -> str | None:
    """The search's pick, unless there is an objection to it."""
    return None if objection(findings) else findings.results.pick


def objection(findings: Findings) -> str | None:
    """Why the pick is not recommended, or None if it is."""
    results = findings.results
    view = findings.main
    point = view.point(results.pick)
    reference = view.point(results.reference)
    the_pick = f"the search's pick, “{results.names.config(results.pick)}”,"
    y = results.names.measure(view.up)
    if not (results.search and results.pick and reference):
        return "no run of the baseline has finished"
    if results.study and results.study.manifest.edit_is_unchecked:
        return "the edit of the shortcut has not been checked for what it leaves behind"
    if findings.edit_check and findings.edit_check.leftovers:
        return findings.edit_check.in_words()
    if reference.verdict == COLLAPSED:
        return f"{results.the_reference} collapsed to one answer, so there is nothing sound to compare with"
    if findings.objection_to_words:
        return findings.objection_to_words
    if results.pick == results.reference:
        return f"the search found nothing better than {results.the_reference} at that cost"
    if not results.confirmed or point is None or point.verdict is None:
        return f"{the_pick} has not been confirmed over two or more fresh seeds"
    if point.verdict == COLLAPSED:
        return f"{the_pick} collapsed to one answer"
    if point.verdict != BETTER:
        relation = "worse than" if point.verdict == WORSE else "not clearly better than"
        return f"over fresh seeds {the_pick} is {relation} {results.the_reference} on {y}"
    if not view.controls[point.name].above_chance:
        return f"{the_pick} does not clearly beat chance on {y}"
    allowed = results.search.within
    costs = {results.names.measure(view.across): 100 * (reference.x - point.x)}
    costs |= {f"the protected set {name}": cost for name, cost in _protected_costs(findings).items()}
    for where, cost in costs.items():
        if cost > allowed + 100 * LEAST_DIFFERENCE:
            return f"{the_pick} costs {cost:.1f} points on {where}, and the limit is {allowed:g}"
    return None


def _protected_costs(findings: Findings) -> dict[str, float]:
    """The points that the pick loses on each protected set, as a mean over its fresh seeds."""
    results = findings.results
    protected = results.study.spec.data.protected if results.study else ()
    costs = {}
    for measure in protected:
        before = results.configs[str(results.reference)].mean(measure.key)
        after = results.configs[str(results.pick)].mean(measure.key)
        if before is not None and after is not None:
            costs[results.names.measure(measure)] = 100 * (before - after)
    return costs
