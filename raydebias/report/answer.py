"""A folder's result in words."""

from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import Point
from raydebias.analysis.recommendation import objection
from raydebias.analysis.results import REAL_NAMES, Names
from raydebias.analysis.verdict import BETTER, COLLAPSED, WORSE
from raydebias.data.groups import WORST_GROUP
from raydebias.record.folder import Record
from raydebias.record.values import Stage, Status
from raydebias.report import across_models, transfer
from raydebias.report.groups import worst_groups
from raydebias.report.main_table import single_runs
from raydebias.report.notes import noun_of
from raydebias.report.tables import percent, points, sentences
from raydebias.train.setting import BASELINE

_LARGE_OVERLAP = 0.01  # any smaller is stated under the tables only
_FAR_ABOVE_CHANCE = 0.05


def selection_rule(record: Record) -> str:
    x, y = (axis.name.removeprefix("the ") for axis in record.spec.data.objectives)
    within = record.spec.confirm.within
    tuned = "tuned " if len(record.where(stage=Stage.SEARCH, status=Status.COMPLETE, arm=BASELINE)) > 1 else ""
    reference = "original model" if record.manifest.has_original else f"{tuned}baseline"
    return f"the best {y} within {within:g} {'point' if within == 1 else 'points'} of the {reference}'s {x}"


def answer(findings: Findings, names: Names = REAL_NAMES) -> str:
    results = findings.results
    if findings.across_models:
        return across_models.in_words(findings, findings.across_models)
    if not results.search:
        return _every_score(findings, names)
    if not (view := findings.main).points:
        return "No run has finished yet."
    large = {name: overlap for name, overlap in results.overlaps.items() if overlap.share >= _LARGE_OVERLAP}
    return sentences(
        "This study ran on generated data." if results.record and results.record.manifest.generated else None,
        _against_chance(view, names),
        _confirmed(findings, names) if results.confirmed else _unconfirmed(findings, names),
        *worst_groups(findings, names),
        *(transfer.in_words(findings, findings.transfer, names) if findings.transfer else ()),
        *(large[name].in_words(name, noun_of(results)) for name in view.sets if name in large),
        *(axis.shown_as(names.others).definition() for axis in (view.across, view.up)),
    )


def _every_score(findings: Findings, names: Names) -> str:
    """Where no search has picked anything to lead with."""
    results = findings.results
    said = [f"These predictions were imported, and the first, {names.config(results.reference)}, is the baseline."]
    for measure in results.measures.values():
        scores = []
        for config in results.having(measure):
            gap = findings.differences.from_reference(config, measure)
            verdict = f" ({points(gap.difference)}, {gap.verdict or 'not tested'})" if gap else ""
            scores.append(f"{names.config(config)} {percent(results.score(config, measure).mean)}{verdict}")
        said.append(f"On {names.measure(measure)}: {', '.join(scores)}.")
    return sentences(*said, single_runs(results))


def _against_chance(view: View, names: Names) -> str | None:
    if any(controls.above_chance for controls in view.controls.values()):
        return None
    scores, gaps = [point.y for point in view.points], [controls.from_chance for controls in view.controls.values()]
    chance = f"chance ({percent(view.chance)}%) on {names.measure(view.up)}"
    if any(gap.difference > 0 and gap.more_seeds for gap in gaps):
        claim = f"Too few seeds to tell whether anything beats {chance}"
    elif any(gap.difference > _FAR_ABOVE_CHANCE for gap in gaps):
        claim = f"Too few test rows to tell whether anything beats {chance}"
    else:
        claim = f"Nothing beats {chance} by more than noise"
    return f"{claim}: scores run from {percent(min(scores))} to {percent(max(scores))}."


def _trade(view: View, point: Point, names: Names) -> str:
    x, y = names.measure(view.across), names.measure(view.up)
    trade = f"{points(point.difference)} points on {y} for {points(point.x_difference)} on {x}"
    if from_control := view.controls[point.name].from_control:
        cost, gain = (points(gap.difference) for gap in from_control)
        trade += f" ({gain} for {cost} against a control that trains as long on ordinary rows)"
    return trade


def _unconfirmed(findings: Findings, names: Names) -> str:
    view, lead = findings.main, f"the search has no pick but {findings.results.the_reference}"
    if (pick := view.point(findings.results.pick)) and pick.difference is not None:
        lead = f"the search picks {names.config(pick.name)}, with {_trade(view, pick, names)}"
    return f"Unconfirmed: {lead}. These are single runs on the selection sets, so any gain may be seed noise."


def _outcome(view: View, pick: Point, names: Names, reference_words: str) -> str:
    if pick.verdict == COLLAPSED:
        return "collapsed to one answer"
    trade = f"gives {_trade(view, pick, names)}"
    if pick.verdict == BETTER:
        beyond = "beyond" if view.controls[pick.name].beyond_threshold else "not clearly beyond"
        return f"{trade}: a gain of more than noise, and {beyond} what shifting {reference_words}'s threshold gives"
    if pick.verdict == WORSE:
        return f"{trade}: a loss of more than noise"
    return f"{trade}: too few seeds to tell it from noise" if pick.more_seeds else f"{trade}, which may be noise"


def _confirmed(findings: Findings, names: Names) -> str:
    """It leads with what was chosen beforehand, since the best test score is itself a choice made on the test set."""
    view, y, reference_words = findings.main, names.measure(findings.main.up), findings.results.the_reference
    pick, reference = view.point(findings.results.pick), view.point(findings.results.reference)
    if reference and reference.verdict == COLLAPSED:
        return f"{reference_words.capitalize()} collapsed to one answer, so no gain can be tested."
    if not (tested := [point for point in view.points if point.verdict]):
        return "No gain can be tested: that needs two seeds each of the baseline and of another configuration."
    lead = None
    if pick and pick.verdict:
        lead = f"The search's pick, {names.config(pick.name)}, {_outcome(view, pick, names, reference_words)}."
    if not (better := [point for point in tested if point.verdict == BETTER]):
        return sentences(lead, f"No configuration is clearly better than {reference_words} on {y}.")
    count = f"{len(better)} of {len(tested)} configurations are clearly better than {reference_words} on {y}"
    if low := sum(not view.controls[point.name].above_chance for point in better):
        count += f", {low} of them without clearly beating chance"
    return sentences(lead, f"{count}.")


def tuning(findings: Findings, names: Names) -> str:
    """Whether the comparison was fair to the baseline."""
    results, search = findings.results, findings.results.search
    counts = ", ".join(f"{arm} {effort.trials + effort.grid}" for arm, effort in findings.efforts.items())
    if results.has_original:
        return (
            "Verdicts are against the original model, which is the checkpoint untouched. The baseline is plain further "
            f"training. Runs in the search: {counts}."
        )
    if not search or len(search.baselines) < 2:
        return (
            "The baseline was not tuned, so a gain may owe something to its learning rate. To tune it, give "
            f"search.ranges.lr and more trials. Runs in the search: {counts}."
        )
    confirmed = "" if results.reference == search.tuned_baseline() else " that has been confirmed"
    return (
        f"Verdicts are against the tuned baseline, {names.config(results.reference)}: the best on "
        f"{findings.record.spec.data.objectives[0].name} of its {len(search.baselines)} runs{confirmed}. "
        f"Runs in the search: {counts}."
    )


def use_of_groups(findings: Findings) -> str | None:
    """Labelling every training row's group costs more than labelling a selection set's."""
    study = findings.record.manifest
    if not any(about.groups for about in study.splits.values()):
        return None
    trained, others = dict[str, None](), dict[str, None]()
    for run in findings.record.where(status=Status.COMPLETE):
        biases = [name for name in run.setting.bias_models if name in study.reads_groups]
        (trained if biases or run.arm in study.reads_groups else others)[" with ".join([run.arm, *biases])] = None
    selected = any(WORST_GROUP in axis.metrics for axis in findings.record.spec.data.objectives)
    return (
        f"Group labels were used in training by {', '.join(trained) or 'no method'}, and "
        f"{'only in selection' if selected else 'not at all'} by {', '.join(others) or 'no other'}."
    )


def picks(findings: Findings, names: Names = REAL_NAMES) -> list[str]:
    """What each selection rule chose, and how that choice then scored."""
    if not (search := findings.results.search):
        return []
    record, view = findings.record, findings.main
    lines = [tuning(findings, names), *filter(None, [use_of_groups(findings)])] if view.points else []
    rule, chosen = f"by target-informed selection ({selection_rule(record)})", {}
    if against := objection(findings, names):
        lines.append(f"Nothing is recommended {rule}: {against}.")
    else:
        chosen[f"Recommended, {rule}"] = search.pick
    chosen[f"In-domain-only selection (the best on {record.spec.data.objectives[0].name})"] = search.in_domain_pick
    for words, config in chosen.items():
        if point := view.point(config):
            verdict = f" (verdict: {point.verdict})" if point.verdict else ""
            x, y = names.measure(view.across), names.measure(view.up)
            scores = f"{percent(point.x)} on {x} and {percent(point.y)} on {y}"
            lines.append(f"{words}: {names.config(config)}, with {scores}{verdict}.")
        elif config:
            lines.append(f"{words}: {names.config(config)}, which is not confirmed yet.")
    return lines
