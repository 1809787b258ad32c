"""A folder's result in words."""

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.results import Names
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.verdict import BETTER, COLLAPSED
from raydebias.data.groups import WORST_GROUP
from raydebias.report import across_models, transfer
from raydebias.report.groups import worst_groups
from raydebias.report.headline import headline
from raydebias.report.main_table import single_runs
from raydebias.report.notes import noun_of
from raydebias.report.tables import percent, points, sentences
from raydebias.train.setting import BASELINE

_LARGE_OVERLAP = 0.01  # any smaller is stated under the tables only
_FAR_ABOVE_CHANCE = 0.05


def selection_rule(study: StudyFacts) -> str:
    x, y = (axis.name.removeprefix("the ") for axis in study.spec.data.objectives)
    within = study.spec.confirm.within
    tuned = "tuned " if sum(run.arm == BASELINE for run in study.complete_search_runs) > 1 else ""
    reference = "original model" if study.manifest.has_original else f"{tuned}baseline"
    kept = " and ".join([x, *(name for name in study.spec.data.protect if name in study.spec.data.selection)])
    return f"the best {y} within {within:g} {'point' if within == 1 else 'points'} of the {reference}'s {kept}"


def lead(findings: Findings) -> list[str]:
    """The first paragraphs, of any kind of folder."""
    if findings.across_models:
        return [across_models.in_words(findings, findings.across_models)]
    if not findings.results.search:
        return [_every_score(findings)]
    return headline(findings) if findings.main.points else ["No run has finished yet."]


def further(findings: Findings) -> str:
    """What else bears on a study's result."""
    results = findings.results
    if findings.across_models or not (results.search and (view := findings.main).points):
        return ""
    large = {name: overlap for name, overlap in results.overlaps.items() if overlap.share >= _LARGE_OVERLAP}
    return sentences(
        _against_chance(view, results.names),
        _count_of_gains(findings) if results.confirmed else None,
        *worst_groups(findings),
        *(transfer.in_words(findings, findings.transfer) if findings.transfer else ()),
        *(large[name].in_words(name, noun_of(results)) for name in view.sets if name in large),
        *(axis.shown_as(results.names.others).definition() for axis in (view.across, view.up)),
    )


def answer(findings: Findings) -> str:
    return sentences(*lead(findings), further(findings))


def _every_score(findings: Findings) -> str:
    """Where no search has picked anything to lead with."""
    results, names = findings.results, findings.results.names
    said = [f"These predictions were imported, and the first, {names.config(results.reference)}, is the baseline."]
    for measure in results.measures.values():
        scores = []
        for config in results.having(measure):
            gap = findings.differences.from_reference(config, measure)
            verdict = f" ({points(gap.difference)}, {gap.verdict or 'not tested'})" if gap else ""
            scores.append(f"{names.config(config)} {percent(results.score(config, measure).mean)}{verdict}")
        said.append(f"On {names.measure(measure)}: {', '.join(scores)}.")
    return sentences(*said, single_runs(results))


def _against_chance(view: FrontierView, names: Names) -> str | None:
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


def _count_of_gains(findings: Findings) -> str:
    view, y, reference_words = (
        findings.main,
        findings.results.names.measure(findings.main.up),
        findings.results.the_reference,
    )
    if (reference := view.point(findings.results.reference)) and reference.verdict == COLLAPSED:
        return "No gain can be tested."
    if not (tested := [point for point in view.points if point.verdict]):
        return "No gain can be tested: that needs two seeds each of the baseline and of another configuration."
    if not (better := [point for point in tested if point.verdict == BETTER]):
        return f"No configuration is clearly better than {reference_words} on {y}."
    count = f"{len(better)} of {len(tested)} configurations are clearly better than {reference_words} on {y}"
    if low := sum(not view.controls[point.name].above_chance for point in better):
        count += f", {low} of them without clearly beating chance"
    return f"{count}."


def tuning(findings: Findings) -> str:
    """Whether the comparison was fair to the baseline."""
    results, search, names = findings.results, findings.results.search, findings.results.names
    counts = ", ".join(f"{names.method(arm)} {own.trials + own.grid}" for arm, own in findings.efforts.items())
    if favoured := findings.study.favoured_methods:
        counts += (
            f". The grid gives {' and '.join(map(names.method, favoured))} more tries than the other methods had, so "
            "those grid runs are reported and cannot be recommended"
        )
    if results.has_original:
        return (
            f"Verdicts are against the original model, which is the checkpoint untouched. Runs in the search: {counts}."
        )
    if not search or len(search.baselines) < 2:
        return (
            "The baseline was not tuned, so a gain may owe something to its learning rate. To tune it, give "
            f"search.ranges.lr and more trials. Runs in the search: {counts}."
        )
    confirmed = "" if results.reference == search.tuned_baseline() else " that has been confirmed"
    return (
        "Verdicts are against the tuned baseline: the best on "
        f"{findings.study.spec.data.objectives[0].name} of its {len(search.baselines)} runs{confirmed}. "
        f"Runs in the search: {counts}."
    )


def use_of_groups(findings: Findings) -> str | None:
    """Labelling every training row's group costs more than labelling a selection set's."""
    manifest = findings.study.manifest
    if manifest.spec.data.shortcut or not any(about.groups for about in manifest.splits.values()):
        return None
    trained, others = dict[str, None](), dict[str, None]()
    for run in findings.study.complete_runs:
        biases = [name for name in run.setting.bias_models if name in manifest.reads_groups]
        (trained if biases or run.arm in manifest.reads_groups else others)[" with ".join([run.arm, *biases])] = None
    selected = any(WORST_GROUP in axis.metrics for axis in findings.study.spec.data.objectives)
    return (
        f"Group labels were used in training by {', '.join(trained) or 'no method'}, and "
        f"{'only in selection' if selected else 'not at all'} by {', '.join(others) or 'no other'}."
    )


def picks(findings: Findings) -> list[str]:
    """What each selection rule chose, and how that choice then scored."""
    if not (search := findings.results.search):
        return []
    study, view, names = findings.study, findings.main, findings.results.names
    lines = [tuning(findings), *filter(None, [use_of_groups(findings)])] if view.points else []
    in_domain = study.spec.data.objectives[0].name
    chosen = {
        f"The pick, which is {selection_rule(study)}": search.pick,
        f"The best on {in_domain} alone, as one would choose with no challenge set": search.in_domain_pick,
    }
    for words, config in chosen.items():
        if point := view.point(config):
            verdict = f" (verdict: {point.verdict})" if point.verdict else ""
            x, y = names.measure(view.across), names.measure(view.up)
            scores = f"{percent(point.x)} on {x} and {percent(point.y)} on {y}"
            lines.append(f"{words}: {names.config(config)}, with {scores}{verdict}.")
        elif config:
            lines.append(f"{words}: {names.config(config)}, which is not confirmed yet.")
    return lines
