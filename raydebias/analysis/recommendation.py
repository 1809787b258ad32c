"""Whether confirmation bore out the search's pick. Without a confirmed gain, nothing is recommended."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import COLLAPSED
from raydebias.analysis.statistics import LEAST_DIFFERENCE


def recommended(findings: Findings) -> str | None:
    return None if objection(findings) else findings.search_pick


def objection(findings: Findings) -> str | None:
    """Why the pick is not recommended, if it is not."""
    view, pick, within = findings.main, findings.search_pick, findings.record.spec.confirm.within
    point, baseline = view.point(pick), view.point(findings.baseline)
    if pick is None or baseline is None:
        return "no run of the baseline has finished"
    if baseline.verdict == COLLAPSED:
        return "the baseline collapsed to one answer, so there is nothing sound to compare with"
    if pick == findings.baseline:
        return "the search found nothing better than the baseline at that cost"
    if not findings.confirmed or point is None or point.verdict is None:
        return f"the search's pick, {pick}, has not been confirmed over two or more fresh seeds"
    if point.verdict == COLLAPSED:
        return f"the search's pick, {pick}, collapsed to one answer"
    if point.verdict != "better":
        how = "worse than" if point.verdict == "worse" else "not clearly better than"
        return f"over fresh seeds the search's pick, {pick}, is {how} the baseline on {view.y}"
    if not view.controls[pick].above_chance:
        return f"the search's pick, {pick}, does not clearly beat chance on {view.y}"
    if (cost := 100 * (baseline.x - point.x)) > within + 100 * LEAST_DIFFERENCE:
        return f"the search's pick, {pick}, costs {cost:.1f} points on {view.x}, and {within:g} are allowed"
    return None
