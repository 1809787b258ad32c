"""Says which losses gain over their twins, or why none does."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.losses import LossGain, Obstacles, obstacles
from raydebias.analysis.naming import Names
from raydebias.report.formatting import points, sentences
from raydebias.report.prose.terms import TWIN

_MOST_NAMED = 6


def _gaining_losses(names: Names, gaining: list[LossGain]) -> str:
    """The losses keep the table's order, since to lead with the largest gain would be to choose on the test set."""
    trades = [
        f"“{names.config(loss.config)}” {points(loss.out_of_domain.difference)} "
        f"({points(loss.in_domain.difference)} in domain)"
        for loss in gaining[:_MOST_NAMED]
    ]
    more = f", and {len(gaining) - _MOST_NAMED} more" if len(gaining) > _MOST_NAMED else ""
    return "; ".join(trades) + more


def _threshold_caveat(gaining: list[LossGain]) -> str | None:
    if any(loss.beyond_threshold for loss in gaining):
        return None
    return "No such gain is clearly more than moving the twin's threshold would give."


def _causes(names: Names, unmet: Obstacles) -> list[str]:
    causes = []
    if unmet.untried_methods:
        methods = ", ".join(map(names.method, unmet.untried_methods))
        causes.append(
            f"The bias model learnt nothing under {methods}, so there was no shortcut to remove. Try another bias "
            "model."
        )
    if unmet.already_fitted:
        causes.append(
            "The model had already fitted these rows, so a loss had little left to change. Train on rows that it has "
            "not seen, or start from a checkpoint that has not seen these."
        )
    if unmet.few_rows_against is not None:
        causes.append(
            f"Few rows go against the shortcut: the bias model is confident and wrong on about "
            f"{unmet.few_rows_against} training rows. Train on more rows, or add counterexamples."
        )
    return causes


def losses_in_words(findings: Findings) -> str | None:
    results, losses = findings.results, findings.main.losses
    target = results.names.measure(findings.main.up)
    tested = [loss for loss in losses if loss.out_of_domain.verdict and not loss.bias_at_chance]
    gaining = [loss for loss in tested if loss.is_clear]
    if gaining:
        gains = (
            f"Each loss is compared with its twin, which is {TWIN}. It gains clearly on {target} in {len(gaining)} of "
            f"{len(tested)} cases: {_gaining_losses(results.names, gaining)}."
        )
        return sentences(gains, _threshold_caveat(gaining))
    unmet = obstacles(results, losses) if results.confirmed else Obstacles([], False, None)
    causes = _causes(results.names, unmet)
    if not tested:
        return causes[0] if unmet.untried_methods else None
    if not causes and any(loss.out_of_domain.more_seeds and loss.out_of_domain.difference > 0 for loss in tested):
        causes = ["More seeds could show a gain."]
    if not causes:
        causes = ["The losses had a shortcut and new rows to work with, so that set may test another shortcut."]
    return sentences(f"No loss gains clearly on {target} over its twin, which is {TWIN}.", *causes)
