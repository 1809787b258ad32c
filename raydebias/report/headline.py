"""What a reader needs first: what they had, what to use, what that gains and costs, and what to do next."""

import shlex

from raydebias.analysis.contributions import LOSS, LOSS_WITH_ROWS, ROWS, TRAINING
from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import Point
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.shortcut import leans_on_words
from raydebias.analysis.verdict import BETTER, COLLAPSED, WORSE
from raydebias.data.spec import parts_of
from raydebias.report import shortcut
from raydebias.report.harms import harms_in_words
from raydebias.report.losses import losses_in_words
from raydebias.report.tables import percent, points, sentences, span

_LEAST_SEEDS = 3


def export_command(findings: Findings) -> str | None:
    results = findings.results
    if not (results.study and (config := recommended(findings))):
        return None
    if not all(run.exportable for run in results.study.runs if run.config == config):
        return None
    return shlex.join(["raydebias", "export", str(results.folder), "--out", "model"])


def what_you_had(findings: Findings) -> str | None:
    results, view = findings.results, findings.main
    if not (point := view.point(results.reference)):
        return None
    x, y = map(results.names.measure, (view.across, view.up))
    who = "The original model" if results.has_original else "The baseline, which is plain training,"
    if results.edited:
        words = shortcut.named(findings.study.spec.data.shortcut)
        return f"The shortcut is {words}. {who} {shortcut.scores_in_words(findings, point.name)}."
    return f"{who} scores {percent(point.x)} on {x} and {percent(point.y)} on {y}."


def _may_have_seen(findings: Findings) -> str | None:
    """Only a model from `train` lists the rows that it was trained on, which a study then leaves out."""
    if not (findings.results.has_original and findings.results.study):
        return None
    data = findings.study.spec.data
    file, tested = (parts_of(name, data.sets)[0] for name in (data.train, data.in_domain.sets("test")[0]))
    if file != tested or file not in data.sets or findings.study.manifest.model.lists_its_rows:
        return None
    return (
        "The test rows are cut from the training file. If that model was trained on it, every score here is too high."
    )


def _trade(findings: Findings, point: Point) -> str:
    view = findings.main
    x, y = map(findings.results.names.measure, (view.across, view.up))
    y = "the lowest of those three scores" if findings.results.edited else y
    if not findings.results.confirmed or point.verdict is None:
        return f"{points(point.difference)} points on {y}, and {points(point.x_difference)} on {x}"
    return (
        f"{points(point.difference)} points on {y} (95% interval {span(point.low, point.high)}), "
        f"and {points(point.x_difference)} on {x} ({span(point.x_low, point.x_high)})"
    )


def what_to_use(findings: Findings) -> str:
    """It is about what was chosen beforehand, since the best test score is itself a choice made on the test set."""
    results, view = findings.results, findings.main
    pick, name = view.point(results.pick), f"“{results.names.config(results.pick)}”"
    has_trade = pick is not None and pick.difference is not None
    if not results.confirmed:
        lead = f"the search has no pick but {results.the_reference}"
        if pick and has_trade:
            lead = f"the search picks {name}, with {_trade(findings, pick)}"
        return f"Unconfirmed: {lead}. These are single runs on the selection sets, so any gain may be seed noise."
    if against := objection(findings):
        trade = f"The pick gives {_trade(findings, pick)}." if pick and has_trade else None
        return sentences(f"Nothing is recommended: {against}.", trade)
    assert pick
    if results.edited:
        return (
            f"Use {name}, provided that the words say nothing real about the label. It "
            f"{shortcut.scores_in_words(findings, pick.name)}. It gives {_trade(findings, pick)}."
        )
    beyond = "and more than" if view.controls[pick.name].beyond_threshold else "but not clearly more than"
    return (
        f"Use {name}. It gives {_trade(findings, pick)}. That gain is more than noise, {beyond} moving "
        f"{results.the_reference}'s decision threshold would give."
    )


def what_causes_it(findings: Findings) -> str | None:
    """The recommended model's gain, part by part. Each part is measured against the same training without it."""
    results = findings.results
    if not recommended(findings):
        return None
    words = {TRAINING: "plain training", ROWS: "the edited rows" if results.edited else "the added rows"}
    words |= dict.fromkeys((LOSS, LOSS_WITH_ROWS), "the loss")
    parts = [part for part in findings.contributions if part.of in words]
    pick = results.configs[str(results.pick)]
    if pick.has_loss and not pick.twin:
        return "Its loss has not been compared with the same training without it, so the gain may have another cause."
    causes = [words[part.of] for part in parts if part.verdict == BETTER]
    lead = f"The gain comes from {' and '.join(causes)}." if causes else "No one part of it gives a clear gain."
    steps = [
        f"{points(part.difference)} from {words[part.of]}" + ("" if part.verdict in (BETTER, WORSE) else " (unclear)")
        for part in parts
    ]
    shares = f"Step by step, it is {', then '.join(steps)}." if len(steps) > 1 else None
    leader = results.search.front_runner if results.search else None
    if not leader or leader.name == results.pick:
        return sentences(lead, shares)
    tie = f"The method “{results.names.method(leader.arm)}” on top of that was no clear gain on the selection sets."
    return sentences(lead, shares, tie)


def what_to_try(findings: Findings) -> str | None:
    """Where nothing is recommended: the likeliest cause, with its remedy."""
    results, view = findings.results, findings.main
    pick, reference = view.point(results.pick), view.point(results.reference)
    if not (reference and objection(findings)):
        return None
    if results.study and results.study.manifest.edit_is_unchecked:
        return "Run the study's command again, which checks the edit. If that is refused, choose another --out."
    if findings.edit_check and findings.edit_check.leftovers:
        return shortcut.remedy(findings, findings.edit_check)
    in_domain = findings.differences.from_chance([reference.name], view.across)[reference.name]
    is_at_chance = in_domain.difference < 0.1 and in_domain.verdict != BETTER
    if results.edited and results.confirmed:  # a model that has learnt only the words is at chance without them
        is_at_chance = is_at_chance and not leans_on_words(findings.differences, reference.name)
    if reference.verdict != COLLAPSED and in_domain.verdict == WORSE and in_domain.difference < -0.1:
        return (
            f"{results.the_reference.capitalize()} is far below chance on {results.names.measure(view.across)}. Check "
            "that the labels mean what its outputs do, and that those rows are ordinary ones and not its own errors."
        )
    if reference.verdict == COLLAPSED or is_at_chance:
        return (
            f"{results.the_reference.capitalize()} is near chance on {results.names.measure(view.across)}, so it has "
            "not learnt the task. Try more rows or epochs, another train.lr, or a pretrained model."
        )
    if findings.objection_to_words:
        return shortcut.instead(findings)
    has_pick = results.pick != results.reference
    if has_pick and (pick is None or pick.verdict is None):
        return f"One run cannot tell a gain from noise. Run the study's command again with --seeds {_LEAST_SEEDS}."
    if pick and (pick.difference or 0) > 0:
        chance = view.controls[pick.name].from_chance
        if more := pick.more_seeds or (chance.difference > 0 and chance.more_seeds):
            return f"There are too few seeds to tell. Run the study's command again with --seeds {pick.n + more}."
    if clear := [point for point in view.points if point.verdict == BETTER and view.controls[point.name].above_chance]:
        cheapest = max(clear, key=lambda point: point.x)
        return sentences(
            f"“{results.label(cheapest.name)}” gains clearly, with {_trade(findings, cheapest)}.",
            harms_in_words(findings, cheapest.name) if cheapest.name != results.pick else None,
            "If that trade suits you, name it to `raydebias export` with --config, or raise confirm.within in a new "
            "study.",
        )
    return "Try more trials, another bias model, or added rows that go against the shortcut."


def headline(findings: Findings) -> list[str]:
    """Of a study that has a finished run."""
    study = findings.results.study
    generated = "This study ran on generated data." if study and study.manifest.generated else None
    parts = [
        sentences(generated, what_you_had(findings), _may_have_seen(findings)),
        sentences(what_to_use(findings), what_causes_it(findings)),
        harms_in_words(findings, findings.results.pick),
        losses_in_words(findings),
        what_to_try(findings),
    ]
    return list(filter(None, parts))
