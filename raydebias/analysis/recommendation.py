"""Whether confirmation bore out the search's pick. Without a confirmed gain, nothing is recommended."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.verdict import BETTER, COLLAPSED, WORSE


def recommended(findings: Findings) -> str | None:
    return None if objection(findings) else findings.results.pick


def objection(findings: Findings) -> str | None:
    """Why the pick is not recommended, if it is not."""
    results, view, names = findings.results, findings.main, findings.results.names
    point, reference = view.point(results.pick), view.point(results.reference)
    pick, x, y = f"the search's pick, “{names.config(results.pick)}”,", *map(names.measure, (view.across, view.up))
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
        return f"{pick} has not been confirmed over two or more fresh seeds"
    if point.verdict == COLLAPSED:
        return f"{pick} collapsed to one answer"
    if point.verdict != BETTER:
        how = "worse than" if point.verdict == WORSE else "not clearly better than"
        return f"over fresh seeds {pick} is {how} {results.the_reference} on {y}"
    if not view.controls[point.name].above_chance:
        return f"{pick} does not clearly beat chance on {y}"
    if (cost := 100 * (reference.x - point.x)) > results.search.within + 100 * LEAST_DIFFERENCE:
        return f"{pick} costs {cost:.1f} points on {x}, and {results.search.within:g} are allowed"
    for name, cost in _protected_costs(findings).items():
        if cost > results.search.within + 100 * LEAST_DIFFERENCE:
            return (
                f"{pick} costs {cost:.1f} points on the protected set {name}, and {results.search.within:g} are allowed"
            )
    return None


def _protected_costs(findings: Findings) -> dict[str, float]:
    """The points that the pick loses over its fresh seeds."""
    results, costs = findings.results, {}
    for measure in results.study.spec.data.protected if results.study else ():
        before, after = (results.configs[str(config)].mean(measure.key) for config in (results.reference, results.pick))
        if before is not None and after is not None:
            costs[results.names.measure(measure)] = 100 * (before - after)
    return costs
