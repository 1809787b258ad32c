"""A study's result in words."""

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import COLLAPSED, Point
from raydebias.analysis.recommendation import objection
from raydebias.analysis.resemblance import imitated_hans
from raydebias.analysis.transfer import transfer
from raydebias.data.groups import FEW_ROWS, GROUP, WORST_GROUP
from raydebias.record.folder import Record
from raydebias.report.tables import drawn_from, percent, points, rows_noun, sample_note
from raydebias.report.transfer import in_words
from raydebias.spec.fields import BASELINE

_LARGE_OVERLAP = 0.01  # any smaller is stated under the tables only


def selection_rule(record: Record) -> str:
    x, y = (each.name.removeprefix("the ") for each in record.spec.data.objectives)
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
    sentences.append(_confirmed(findings) if findings.confirmed else _unconfirmed(findings))
    sentences += _worst_groups(findings)
    if carried := transfer(findings):
        sentences += in_words(findings, carried)
    large = {name: each for name, each in findings.overlaps.items() if each.share >= _LARGE_OVERLAP}
    sentences += [large[name].in_words(name, rows_noun(findings.record)) for name in view.sets if name in large]
    sentences += filter(None, (each.definition() for each in (view.across, view.up)))
    return " ".join(sentences)


def _trade(view: View, point: Point) -> str:
    trade = f"{points(point.difference)} points on {view.y} for {points(point.x_difference)} on {view.x}"
    if (own := view.controls[point.name]).control:
        against = f"{points(own.difference_from_control)} for {points(own.x_difference_from_control)}"
        trade += f" ({against} against a control that trains as long on ordinary rows)"
    return trade


def _unconfirmed(findings: Findings) -> str:
    view, pick = findings.main, findings.main.point(findings.search_pick)
    lead = f"the search picks {pick.name}, with {_trade(view, pick)}" if pick and pick.difference is not None else ""
    return (
        f"Unconfirmed: {lead or 'the search has no pick but the baseline'}. "
        "These are single runs on the selection sets, so any gain may be seed noise."
    )


def _confirmed(findings: Findings) -> str:
    """It leads with what was chosen beforehand, since the best test score is itself a choice made on the test set."""
    view, pick = findings.main, findings.main.point(findings.search_pick)
    if view.points[0].verdict == COLLAPSED:
        return "The baseline collapsed to one answer, so no gain can be tested."
    if not (tested := [point for point in view.points if point.verdict]):
        return "No gain can be tested: that needs two seeds each of the baseline and of another configuration."
    sentences = []
    if pick and pick in tested:
        beyond = "beyond" if view.controls[pick.name].beyond_threshold else "not clearly beyond"
        outcome = {
            "better": f"a gain of more than seed noise, and {beyond} what shifting the baseline's threshold gives",
            "worse": "a loss of more than seed noise",
            "unclear": "which may be seed noise",
        }.get(str(pick.verdict))
        result = f"gives {_trade(view, pick)}: {outcome}" if outcome else "collapsed to one answer"
        sentences.append(f"The search's pick, {pick.name}, {result}.".replace(": which", ", which"))
    better = [point for point in tested if point.verdict == "better"]
    if not better:
        return " ".join([*sentences, f"No configuration is clearly better than the baseline on {view.y}."])
    low = sum(not view.controls[point.name].above_chance for point in better)
    count = f"{len(better)} of {len(tested)} configurations are clearly better than the baseline on {view.y}"
    return " ".join([*sentences, count + f", {low} of them without clearly beating chance" * bool(low) + "."])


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
        f"{findings.record.spec.data.objectives[0].name} of its {findings.baseline_trials} runs"
        f"{' that has been confirmed' * (findings.baseline != selection.tuned_baseline(findings.record))}. "
        f"Runs in the search: {counts}."
    )


def use_of_groups(findings: Findings) -> str | None:
    """Labelling every training row's group costs more than labelling a selection set's."""
    study = findings.record.manifest
    if not any(about.groups for about in study.splits.values()):
        return None
    trained, others = dict[str, None](), dict[str, None]()
    for run in findings.record.where(status="complete"):
        biases = [name for name in run.setting.get("bias_model", "").split("+") if name in study.reads_groups]
        (trained if biases or run.arm in study.reads_groups else others)[" with ".join([run.arm, *biases])] = None
    selected = any(WORST_GROUP in each.metrics for each in findings.record.spec.data.objectives)
    return (
        f"Group labels were used in training by {', '.join(trained) or 'no method'}, and "
        f"{'only in selection' if selected else 'not at all'} by {', '.join(others) or 'no other'}."
    )


def _worst_groups(findings: Findings) -> list[str]:
    """The baseline's and the pick's, on the out-of-domain set."""
    name, found = findings.main.up.only_set, []
    sizes = (name and findings.record.manifest.splits[name].groups) or {}
    for config in dict.fromkeys(each for each in (findings.baseline, findings.search_pick) if each in findings.runs):
        if scores := {group: findings.mean(str(config), f"{name}/{GROUP}/{group}") or 0 for group in sizes}:
            worst = min(scores, key=scores.__getitem__)
            few = ", too few to judge" * (sizes[worst] < FEW_ROWS)
            found.append(
                f"The worst group of {config} is {worst}: {percent(scores[worst])}% of {sizes[worst]:,} rows{few}."
            )
    return found


def picks(findings: Findings) -> list[str]:
    """What each selection rule chose, and how that choice then scored."""
    record, view = findings.record, findings.main
    against, rule = objection(findings), f"by target-informed selection ({selection_rule(record)})"
    lines = [tuning(findings), *filter(None, [use_of_groups(findings)])] * bool(view.points)
    lines += [f"Nothing is recommended {rule}: {against}."] * bool(against)
    rules = [(f"Recommended, {rule}", findings.search_pick)] * (not against)
    for words, name in [
        *rules,
        (f"In-domain-only selection (the best on {record.spec.data.objectives[0].name})", findings.in_domain_pick),
    ]:
        if point := view.point(name):
            verdict = f" (verdict: {point.verdict})" if point.verdict else ""
            scores = f"{percent(point.x)} on {view.x} and {percent(point.y)} on {view.y}"
            lines.append(f"{words}: {name}, with {scores}{verdict}.")
        elif name:
            lines.append(f"{words}: {name}, which is not confirmed yet.")
    return lines


def _bias_models_at_chance(findings: Findings) -> list[str]:
    """Those within two standard errors of always giving the commonest label."""
    held = findings.record.manifest.splits[findings.record.spec.data.validation]
    ceiling = max(held.labels.values()) / held.rows + 2 * (0.25 / held.rows) ** 0.5
    scores = {config: findings.mean(config, "bias/accuracy") for config in findings.runs}
    return [
        f"{config} ({percent(score)}%)" for config, score in scores.items() if score is not None and score <= ceiling
    ]


def cautions(findings: Findings) -> list[str]:
    record, view = findings.record, findings.main
    notes = [*findings.missing, *record.manifest.warnings]
    for name in dict.fromkeys(each.name for each in record.imported):
        lacks = f" It lacks scores on {view.x} or {view.y}, so it is not on the frontier." * (name not in findings.runs)
        notes.append(f"{name} is imported: how it was trained, tuned and chosen is not known here.{lacks}")
    if one_class := sum(each.degenerate_runs for each in view.controls.values()):
        notes.append(f"{one_class} run(s) give one answer to 99% or more of {view.y}, and are marked one-class.")
    if idle := _bias_models_at_chance(findings):
        listed = "; ".join(idle[:8]) + f"; and {len(idle) - 8} more" * (len(idle) > 8)
        notes.append(f"The bias model is at chance in {listed}. A result there says little about any shortcut.")
    notes += [
        f"{name} is a subset ({about.rows:,} {rows_noun(record)}, {drawn_from(about)}), so scores differ from papers'."
        for name, about in record.manifest.splits.items()
        if about.subset
    ]
    if findings.confirmed and (samples := [note for name in view.sets if (note := sample_note(record, name))]):
        notes.append(" ".join([*samples, "The study's command with --whole-tests scores them whole."]))
    if imitated_hans(findings):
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
