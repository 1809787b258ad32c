"""What a reader of a study needs first: what they had, what to use, what that gains and costs, and what to do next."""

import shlex

from raydebias.analysis.contributions import LOSS, LOSS_WITH_ROWS, ROWS, TRAINING
from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import Point
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.shortcut import leans_on_words
from raydebias.analysis.verdict import BETTER, COLLAPSED, WORSE
from raydebias.data.spec import parts_of
from raydebias.report.formatting import percent, points, sentences, span
from raydebias.report.prose import shortcut_scores
from raydebias.report.prose.limits import harms_in_words, how_far_it_carries
from raydebias.report.prose.loss_gains import losses_in_words

_LEAST_SEEDS = 3
_FAR_FROM_CHANCE = 0.1


def export_command(findings: Findings) -> str | None:
    """Returns the command that exports the recommended model, if there is one that can be exported."""
    study = findings.results.study
    config = recommended(findings) if study else None
    if not (study and config and all(run.exportable for run in study.runs if run.config == config)):
        return None
    return shlex.join(["raydebias", "export", str(findings.results.folder), "--out", "model"])


def _what_you_had(findings: Findings) -> str | None:
    results, view = findings.results, findings.main
    reference = view.point(results.reference)
    if not reference:
        return None
    subject = "The original model" if results.has_original else "The baseline, which is plain training,"
    if results.edited:
        words = shortcut_scores.quoted(findings.study.spec.data.shortcut)
        return f"The shortcut is {words}. {subject} {shortcut_scores.three_scores(findings, reference.name)}."
    return (
        f"{subject} scores {percent(reference.x)} on {results.names.measure(view.across)} and "
        f"{percent(reference.y)} on {results.names.measure(view.up)}."
    )


def _warning_of_seen_rows(findings: Findings) -> str | None:
    """Only a model from `train` lists the rows that it was trained on, which a study then leaves out."""
    study = findings.results.study
    if not (study and findings.results.has_original):
        return None
    data = study.spec.data
    training_file = parts_of(data.train, data.sets)[0]
    test_file = parts_of(data.in_domain.sets("test")[0], data.sets)[0]
    if training_file != test_file or training_file not in data.sets or study.manifest.model.lists_its_rows:
        return None
    return (
        "The test rows are cut from the training file. If that model was trained on it, every score here is too high."
    )


def _trade(findings: Findings, point: Point) -> str:
    """Gives a configuration's gain out of domain and its cost in domain, with their intervals if they were tested."""
    results, view = findings.results, findings.main
    target = "the lowest of those three scores" if results.edited else results.names.measure(view.up)
    gain = f"{points(point.difference)} points on {target}"
    cost = f"{points(point.x_difference)} on {results.names.measure(view.across)}"
    if not results.confirmed or point.verdict is None:
        return f"{gain}, and {cost}"
    return f"{gain} (95% interval {span(point.low, point.high)}), and {cost} ({span(point.x_low, point.x_high)})"


def _what_to_use(findings: Findings) -> str:
    """This is about what was chosen beforehand, since the best test score is itself a choice made on the test set."""
    results, view = findings.results, findings.main
    pick = view.point(results.pick)
    name = f"“{results.names.config(results.pick)}”"
    trade = _trade(findings, pick) if pick and pick.difference is not None else None
    if not results.confirmed:
        outcome = f"picks {name}, with {trade}" if trade else f"has no pick but {results.the_reference}"
        return (
            f"Unconfirmed: the search {outcome}. These are single runs on the selection sets, so any gain may be seed "
            "noise."
        )
    if reason := objection(findings):
        return sentences(f"Nothing is recommended: {reason}.", trade and f"The pick gives {trade}.")
    assert pick
    if results.edited:
        return (
            f"Use {name}, provided that the words say nothing real about the label. It "
            f"{shortcut_scores.three_scores(findings, pick.name)}. It gives {trade}."
        )
    comparison = "and more than" if view.controls[pick.name].beyond_threshold else "but not clearly more than"
    return (
        f"Use {name}. It gives {trade}. That gain is more than noise, {comparison} moving "
        f"{results.the_reference}'s decision threshold would give."
    )


def _tie_with_front_runner(findings: Findings) -> str | None:
    results = findings.results
    front_runner = results.search.front_runner if results.search else None
    if not front_runner or front_runner.name == results.pick:
        return None
    method = results.names.method(front_runner.arm)
    return f"The method “{method}” led on the selection sets, but not by a clear margin."


def _what_causes_it(findings: Findings) -> str | None:
    """Splits the recommended model's gain into parts. Each is measured against the same training without it."""
    results = findings.results
    if not recommended(findings):
        return None
    pick = results.configs[str(results.pick)]
    if pick.has_loss and not pick.twin:
        return "Its loss has not been compared with the same training without it, so the gain may have another cause."
    part_names = {
        TRAINING: "the control's plain training" if pick.control else "plain training",
        ROWS: "the edited rows" if results.edited else "the added rows",
        LOSS: "the loss",
        LOSS_WITH_ROWS: "the loss",
    }
    parts = [part for part in findings.contributions if part.of in part_names]
    causes = [part_names[part.of] for part in parts if part.verdict == BETTER]
    steps = []
    for part in parts:
        step = f"{points(part.difference)} from {part_names[part.of]}"
        steps.append(step if part.verdict in (BETTER, WORSE) else f"{step} (unclear)")
    return sentences(
        f"The gain comes from {' and '.join(causes)}." if causes else "No one part of it gives a clear gain.",
        f"Step by step, it is {', then '.join(steps)}." if len(steps) > 1 else None,
        _tie_with_front_runner(findings),
    )


def _advice_on_the_edit(findings: Findings) -> str | None:
    study = findings.results.study
    if study and study.manifest.edit_is_unchecked:
        return "Run the study's command again, which checks the edit. If that is refused, choose another --out."
    if findings.edit_check and findings.edit_check.leftovers:
        return shortcut_scores.advice_on_leftovers(findings, findings.edit_check)
    return None


def _advice_on_the_reference(findings: Findings, reference: Point) -> str | None:
    """Says so if the reference has not learnt the task, since nothing can then be compared with it."""
    results, in_domain = findings.results, findings.main.across
    subject = results.the_reference.capitalize()
    set_name = results.names.measure(in_domain)
    from_chance = findings.differences.from_chance([reference.name], in_domain)[reference.name]
    is_collapsed = reference.verdict == COLLAPSED
    is_shortcut_study = results.edited and results.confirmed
    if not is_collapsed and is_shortcut_study and leans_on_words(findings.differences, reference.name):
        return None  # A model that has learnt only the words may score anything without them.
    if not is_collapsed and from_chance.verdict == WORSE and from_chance.difference < -_FAR_FROM_CHANCE:
        return (
            f"{subject} is far below chance on {set_name}. Check that the labels mean what its outputs do, and that "
            "those rows are ordinary ones and not its own errors."
        )
    is_at_chance = from_chance.difference < _FAR_FROM_CHANCE and from_chance.verdict != BETTER
    if is_collapsed or is_at_chance:
        return (
            f"{subject} is near chance on {set_name}, so it has not learnt the task. Try more rows or epochs, another "
            "train.lr, or a pretrained model."
        )
    return None


def _advice_on_seeds(findings: Findings) -> str | None:
    results, view = findings.results, findings.main
    pick = view.point(results.pick)
    if results.pick != results.reference and (pick is None or pick.verdict is None):
        return f"One run cannot tell a gain from noise. Run the study's command again with --seeds {_LEAST_SEEDS}."
    if not (pick and (pick.difference or 0) > 0):
        return None
    from_chance = view.controls[pick.name].from_chance
    more_seeds = pick.more_seeds or (from_chance.more_seeds if from_chance.difference > 0 else None)
    if more_seeds:
        return f"There are too few seeds to tell. Run the study's command again with --seeds {pick.n + more_seeds}."
    return None


def _advice_on_costlier_gains(findings: Findings) -> str | None:
    results, view = findings.results, findings.main
    gaining = [point for point in view.points if point.verdict == BETTER and view.controls[point.name].above_chance]
    if not gaining:
        return None
    cheapest = max(gaining, key=lambda point: point.x)
    return sentences(
        f"“{results.label(cheapest.name)}” gains clearly, with {_trade(findings, cheapest)}.",
        harms_in_words(findings, cheapest.name) if cheapest.name != results.pick else None,
        "If that trade suits you, name it to `raydebias export` with --config, or raise confirm.within in a new study.",
    )


def _what_to_try(findings: Findings) -> str | None:
    """Where nothing is recommended, gives the likeliest cause with its remedy."""
    reference = findings.main.point(findings.results.reference)
    if not (reference and objection(findings)):
        return None
    return (
        _advice_on_the_edit(findings)
        or _advice_on_the_reference(findings, reference)
        or (findings.objection_to_words and shortcut_scores.advice_on_words(findings))
        or _advice_on_seeds(findings)
        or _advice_on_costlier_gains(findings)
        or "Try more trials, another bias model, or added rows that go against the shortcut."
    )


def headline(findings: Findings) -> list[str]:
    """Returns the first paragraphs on a study that has a finished run."""
    study = findings.results.study
    generated = "This study ran on generated data." if study and study.manifest.generated else None
    paragraphs = [
        sentences(generated, _what_you_had(findings), _warning_of_seen_rows(findings)),
        sentences(_what_to_use(findings), _what_causes_it(findings)),
        how_far_it_carries(findings),
        harms_in_words(findings, findings.results.pick),
        losses_in_words(findings),
        _what_to_try(findings),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]
