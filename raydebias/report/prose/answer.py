"""The result in words, for any kind of folder: a study, several models' studies, or imports alone."""

from raydebias.analysis.across_models import AcrossModels
from raydebias.analysis.findings import Findings
from raydebias.analysis.groups import GroupScore
from raydebias.analysis.verdict import BETTER, COLLAPSED
from raydebias.data.groups import FEW_ROWS, WORST_GROUP
from raydebias.report.formatting import percent, points, sentences
from raydebias.report.prose.headline import headline
from raydebias.report.prose.origins import definitions_of_means, overlap_note, single_files_note

_LARGE_OVERLAP = 0.01  # a smaller one is stated under the tables only
_FAR_ABOVE_CHANCE = 0.05
_MOST_GROUPS_NAMED = 3


def answer(findings: Findings) -> str:
    return sentences(*lead(findings), further(findings))


def lead(findings: Findings) -> list[str]:
    """Returns the first paragraphs."""
    if findings.across_models:
        return [_gains_by_model(findings, findings.across_models)]
    if not findings.results.search:
        return [_scores_of_imports(findings)]
    return headline(findings) if findings.main.points else ["No run has finished yet."]


def further(findings: Findings) -> str:
    """Says what else bears on a study's result."""
    results = findings.results
    if findings.across_models or not (results.search and findings.main.points):
        return ""
    view = findings.main
    overlapping = [name for name in view.sets if name in results.overlaps]
    return sentences(
        _against_chance(findings),
        _count_of_gains(findings) if results.confirmed else None,
        *_worst_groups(findings),
        *(
            overlap_note(results, name, results.names.other(name))
            for name in overlapping
            if results.overlaps[name].share >= _LARGE_OVERLAP
        ),
        *definitions_of_means(results, (view.across, view.up)),
    )


def _gains_by_model(findings: Findings, models: AcrossModels) -> str:
    lines = [f"{', '.join(models.unfinished)}: not yet confirmed over fresh seeds."] if models.unfinished else []
    for model, baseline in models.baselines.items():
        if baseline.verdict == COLLAPSED:
            lines.append(f"{model}: the baseline collapsed to one answer, so no gain can be tested.")
    for method, points_by_model in models.methods.items():
        gains = ", ".join(
            f"{'no tested gain' if point.difference is None else points(point.difference)} with {model}"
            for model, point in points_by_model.items()
        )
        if models.survives(method):
            outcome = "Its gain is clear with every model"
        elif models.better_on(method):
            outcome = f"Its gain is clear only with {', '.join(models.better_on(method))}"
        else:
            outcome = "It has no clear gain with any model"
        lines.append(f"On {findings.results.axes[1].name}, {method} gives {gains}. {outcome}.")
    return sentences(*lines) or "Only the baselines were confirmed."


def _scores_of_imports(findings: Findings) -> str:
    """Lists every score, since no search has picked a configuration to lead with."""
    results, names = findings.results, findings.results.names
    lines = [f"These predictions were imported, and the first, {names.config(results.reference)}, is the baseline."]
    for measure in results.measures.values():
        scores = []
        for config in results.having(measure):
            gain = findings.differences.from_reference(config, measure)
            verdict = f" ({points(gain.difference)}, {gain.verdict or 'not tested'})" if gain else ""
            scores.append(f"{names.config(config)} {percent(results.score(config, measure).mean)}{verdict}")
        lines.append(f"On {names.measure(measure)}: {', '.join(scores)}.")
    return sentences(*lines, single_files_note(results))


def _against_chance(findings: Findings) -> str | None:
    view = findings.main
    if any(controls.above_chance for controls in view.controls.values()):
        return None
    gains_over_chance = [controls.from_chance for controls in view.controls.values()]
    chance = f"chance ({percent(view.chance)}%) on {findings.results.names.measure(view.up)}"
    if any(gain.difference > 0 and gain.more_seeds for gain in gains_over_chance):
        claim = f"Too few seeds to tell whether anything beats {chance}"
    elif any(gain.difference > _FAR_ABOVE_CHANCE for gain in gains_over_chance):
        claim = f"Too few test rows to tell whether anything beats {chance}"
    else:
        claim = f"Nothing beats {chance} by more than noise"
    scores = [point.y for point in view.points]
    return f"{claim}: scores run from {percent(min(scores))} to {percent(max(scores))}."


def _count_of_gains(findings: Findings) -> str:
    results, view = findings.results, findings.main
    reference = view.point(results.reference)
    if reference and reference.verdict == COLLAPSED:
        return "No gain can be tested."
    tested = [point for point in view.points if point.verdict]
    if not tested:
        return "No gain can be tested: that needs two seeds each of the baseline and of another configuration."
    better = [point for point in tested if point.verdict == BETTER]
    claim = f"clearly better than {results.the_reference} on {results.names.measure(view.up)}"
    if not better:
        return f"No configuration is {claim}."
    near_chance = sum(not view.controls[point.name].above_chance for point in better)
    how_many = f"{near_chance} of them " if len(better) > 1 else ""
    caveat = f", {how_many}without clearly beating chance" if near_chance else ""
    if len(tested) == 1:
        return f"The one configuration that was tested is {claim}{caveat}."
    verb = "is" if len(better) == 1 else "are"
    return f"{len(better)} of {len(tested)} configurations {verb} {claim}{caveat}."


def _group_with_size(score: GroupScore) -> str:
    caveat = ", too few to judge" if score.rows < FEW_ROWS else ""
    return f"{score.group} ({score.rows:,} rows{caveat})"


def _worst_groups(findings: Findings) -> list[str]:
    """Names the worst group of the reference and of the pick, on the out-of-domain set."""
    results = findings.results
    set_name = str(findings.main.up.only_set)
    if set_name == results.edited:  # the first lines have given the score of each of its groups
        return []
    lines = []
    for config, scores in findings.groups.get(set_name, {}).items():
        if config not in (results.reference, results.pick):
            continue
        worst = sorted((score for score in scores if score.is_worst), key=lambda score: score.accuracy)
        groups = [_group_with_size(score) for score in worst[:_MOST_GROUPS_NAMED]]
        if len(worst) > _MOST_GROUPS_NAMED:
            groups.append("another")
        caveat = ", depending on the run" if len(worst) > 1 else ""
        worst_score = percent(results.configs[config].mean(f"{set_name}/{WORST_GROUP}"))
        lines.append(
            f"The worst group of “{results.label(config)}” is {' or '.join(groups)}{caveat}, and scores {worst_score}%."
        )
    return lines
