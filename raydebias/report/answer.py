"""A study's result in words."""

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import Point
from raydebias.data.task import is_hans
from raydebias.record.folder import Record
from raydebias.report.tables import percent, points
from raydebias.spec.fields import BASELINE


def selection_rule(record: Record) -> str:
    x, y = record.spec.data.selection
    within = record.spec.confirm.within
    tuned = "tuned " * (len(record.where(stage="search", status="complete", arm=BASELINE)) > 1)
    return f"the best {y} within {within:g} point{'s' * (within != 1)} of the {tuned}baseline's {x}"


def answer(findings: Findings) -> str:
    view = findings.main
    if not view.points:
        return "No run has finished yet."
    sentences = ["This study ran on generated data."] * findings.record.manifest.generated
    if not any(each.above_chance for each in view.controls.values()):
        scores = [point.y for point in view.points]
        sentences.append(
            f"Nothing beats chance ({percent(view.chance)}%) on {view.y} by more than noise: "
            f"scores run from {percent(min(scores))} to {percent(max(scores))}."
        )
    sentences.append(_confirmed(view) if findings.confirmed else _unconfirmed(view))
    return " ".join(sentences)


def _trade(view: View, point: Point) -> str:
    return f"{points(point.difference)} points on {view.y} for {points(point.x_difference)} on {view.x}"


def _unconfirmed(view: View) -> str:
    best = max(view.points, key=lambda point: (point.y, point.x))
    lead = f"{best.name} leads" + (f", with {_trade(view, best)}" if best.difference is not None else "")
    return f"Unconfirmed: {lead}, but these are single runs on the selection sets, so any gain may be seed noise."


def _confirmed(view: View) -> str:
    tested = [point for point in view.points if point.verdict]
    if not tested:
        return "No gain can be tested: that needs two seeds each of the baseline and of another configuration."
    # Where the baseline is below chance, a model that has collapsed to one answer would otherwise count as a gain.
    better = [point for point in tested if point.verdict == "better" and view.controls[point.name].above_chance]
    if not better:
        return f"No configuration is clearly better than both the baseline and chance on {view.y}."
    best = max(better, key=lambda point: (point.y, point.x))
    beyond = "beyond" if view.controls[best.name].beyond_threshold else "not clearly beyond"
    return (
        f"{len(better)} of {len(tested)} configurations beat both the baseline and chance on {view.y} "
        f"by more than seed noise. The largest gain is that of {best.name}: {_trade(view, best)}, "
        f"which is {beyond} what shifting the baseline's threshold gives."
    )


def tuning(findings: Findings) -> str:
    """Whether the comparison was fair to the baseline."""
    counts = ", ".join(f"{arm} {each.trials + each.grid}" for arm, each in findings.efforts.items())
    if findings.baseline_trials < 2:
        return (
            "The baseline was not tuned, so a gain may owe something to its learning rate. To tune it, give "
            f"search.ranges.lr and more trials. Runs in the search: {counts}."
        )
    return (
        f"Verdicts are against the tuned baseline, {findings.baseline}: the best on "
        f"{findings.record.spec.data.in_domain.select} of its {findings.baseline_trials} runs"
        f"{' that has been confirmed' * (findings.baseline != selection.tuned_baseline(findings.record))}. "
        f"Runs in the search: {counts}."
    )


def picks(findings: Findings) -> list[str]:
    """What each selection rule chose, and how that choice then scored."""
    record, view = findings.record, findings.main
    rules = [
        (f"Recommended, by target-informed selection ({selection_rule(record)})", findings.recommended),
        (f"In-domain-only selection (the best {record.spec.data.selection[0]})", findings.in_domain_pick),
    ]
    lines = [tuning(findings)] * bool(view.points)
    for rule, name in rules:
        if point := view.point(name):
            verdict = f" ({point.verdict} against the baseline)" if point.verdict else ""
            lines.append(
                f"{rule}: {name}, with {percent(point.x)} on {view.x} and {percent(point.y)} on {view.y}{verdict}."
            )
        elif name:
            lines.append(f"{rule}: {name}, which is not confirmed yet.")
    return lines


def cautions(findings: Findings) -> list[str]:
    record, view = findings.record, findings.main
    notes = [*findings.missing, *record.manifest.warnings]
    if one_class := sum(each.degenerate_runs for each in view.controls.values()):
        notes.append(f"{one_class} run(s) give one answer to 99% or more of {view.y}, and are marked one-class.")
    notes += [
        f"{name} is a subset ({about.rows:,} of {about.full_rows:,} pairs), so scores differ from papers'."
        for name, about in record.manifest.splits.items()
        if about.subset
    ]
    if record.manifest.augmentation and is_hans(record.sets[view.y].pairs):
        notes.append(
            "The generated pairs use no sentence of HANS, but their transformations were chosen with knowledge of it. "
            "A gain on the subcases that resemble them is no evidence of robustness to other shortcuts."
        )
    if record.manifest.earlier_versions:
        notes.append("Some runs were made under other package versions or commits, which study.json lists.")
    if changed := record.manifest.changed_code:
        notes.append(f"The code of {', '.join(changed)} differs between those commits, and runs of both are pooled.")
    if again := [run for run in record.where() if run.scored_by_other_weights]:
        sets = ", ".join(dict.fromkeys(name for run in again for name in run.scored_by_other_weights))
        notes.append(
            f"{len(again)} run(s) were trained again to score {sets}, and came out otherwise than at first, as "
            "happens on other hardware. Their other scores are those of the first training."
        )
    return notes
