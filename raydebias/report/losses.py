"""Each loss against its twin, as a table and in words."""

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.losses import LossGain, obstacles
from raydebias.report.main_table import beyond_shift
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import NOTHING, Table, percent, points, sentences, span

TWIN = "the same training with the usual loss"
_MOST_NAMED = 6


def losses_table(findings: Findings, view: FrontierView) -> Table | None:
    if not view.losses:
        return None
    results = findings.results
    x, y = map(results.names.measure, (view.across, view.up))

    def cells(loss: LossGain) -> dict[str, str]:
        gain, auc = loss.out_of_domain, loss.auc
        return {
            "loss": results.marked(loss.config),
            x: percent(loss.in_domain.b),
            "change in domain": points(loss.in_domain.difference),
            y: percent(gain.b),
            "its twin": percent(gain.a),
            "gain": points(gain.difference),
            "its interval": span(gain.low, gain.high),
            "verdict": "not tried" if loss.bias_at_chance else (gain.verdict or NOTHING),
            "beyond shift": beyond_shift(loss.from_threshold),
            "AUC": percent(auc.b if auc else None),
            "AUC gain": points(auc.difference if auc else None),
        }

    rows = list(map(cells, view.losses))
    header = [heading for heading in rows[0] if any(row[heading] != NOTHING for row in rows)]
    is_untried = any(loss.bias_at_chance for loss in view.losses)
    caption = sentences(
        f"Mean scores in per cent, and each loss's difference from its twin, which is {TWIN}: it has the same start, "
        "rows, layers, rate, steps and seeds. The 95% interval and the verdict cover seeds and test rows, and "
        "both are corrected for the number of configurations. A loss is "
        "beyond shift if it clearly beats every shift of its twin's threshold that costs no more in domain.",
        "A loss was not tried if its bias model learnt nothing." if is_untried else None,
        origin(results),
        set_notes(results, view.sets),
    )
    return Table(header, [[row[heading] for heading in header] for row in rows], caption)


def _trade(findings: Findings, loss: LossGain) -> str:
    name = findings.results.names.config(loss.config)
    return f"“{name}” {points(loss.out_of_domain.difference)} ({points(loss.in_domain.difference)} in domain)"


def losses_in_words(findings: Findings) -> str | None:
    """The losses that gain are named in the table's order, since the largest gain is a choice made on the test set."""
    results, losses = findings.results, findings.main.losses
    tested = [loss for loss in losses if loss.out_of_domain.verdict and not loss.bias_at_chance]
    y = results.names.measure(findings.main.up)
    if gaining := [loss for loss in tested if loss.is_clear]:
        named = [_trade(findings, loss) for loss in gaining[:_MOST_NAMED]]
        more = f", and {len(gaining) - _MOST_NAMED} more" if len(gaining) > _MOST_NAMED else ""
        return (
            f"Each loss is compared with its twin, which is {TWIN}. It gains clearly on {y} in {len(gaining)} of "
            f"{len(tested)} cases: {'; '.join(named)}{more}."
        )
    causes = _why_no_loss_gains(findings) if results.confirmed else []
    if not tested:
        return causes[0] if causes and obstacles(results, losses).untried_methods else None
    if not causes and any(loss.out_of_domain.more_seeds and loss.out_of_domain.difference > 0 for loss in tested):
        causes = ["More seeds could show a gain."]
    if not causes:
        causes = ["The losses had a shortcut and new rows to work with, so that set may test another shortcut."]
    return sentences(f"No loss gains clearly on {y} over its twin, which is {TWIN}.", *causes)


def _why_no_loss_gains(findings: Findings) -> list[str]:
    results, causes = findings.results, []
    failed = obstacles(results, findings.main.losses)
    if failed.untried_methods:
        methods = ", ".join(map(results.names.method, failed.untried_methods))
        causes.append(
            f"The bias model learnt nothing under {methods}, so there was no shortcut to remove. Try another bias "
            "model."
        )
    if failed.already_fitted:
        causes.append(
            "The model had already fitted these rows, so a loss had little left to change. Train on rows that it has "
            "not seen, or start from a checkpoint that has not seen these."
        )
    if failed.few_rows_against is not None:
        causes.append(
            f"Few rows go against the shortcut: the bias model is confident and wrong on about "
            f"{failed.few_rows_against} training rows. Train on more rows, or add counterexamples."
        )
    return causes
