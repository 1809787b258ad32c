"""The original model beside a repaired one, on every set."""

from collections.abc import Mapping

from raydebias.analysis.findings import Findings
from raydebias.analysis.scores import AUC, CALIBRATION_ERROR
from raydebias.report.notes import set_notes
from raydebias.report.tables import NOTHING, Table, percent, points, sentences, span

_KEY = (
    "The area under the ROC curve (AUC) shows how well a model ranks the rows, so it does not move if only a threshold "
    "has. Calibration error is the mean gap between confidence and accuracy, over 15 bins; lower is better."
)


def before_and_after(
    findings: Findings, config: str | None, one_run: Mapping[str, float] | None = None
) -> Table | None:
    """Of a configuration's mean or, given its metrics, of one of its runs."""
    results, reference = findings.results, str(findings.results.reference)
    if not (results.has_original and config and config in results.configs and config != reference):
        return None

    def after(metric: str) -> float | None:
        return one_run.get(metric) if one_run else results.configs[config].mean(metric)

    def both(metric: str) -> str:
        before = results.configs[reference].mean(metric)
        return NOTHING if before is None else f"{percent(before)} to {percent(after(metric))}"

    rows = []
    for measure in results.measures.values():
        if gap := findings.differences.from_reference(config, measure):
            score = measure.of(one_run) if one_run else gap.b
            tested = [] if one_run else [span(gap.low, gap.high), gap.verdict or NOTHING]
            scores = [percent(gap.a), percent(score), points(score - gap.a)]
            others = [both(f"{measure.only_set}/{metric}") for metric in (AUC, CALIBRATION_ERROR)]
            rows.append([results.names.measure(measure), *scores, *tested, *others])
    tested = [] if one_run else ["95% interval", "verdict"]
    whose = (
        "this model" if one_run else f"the mean of {len(results.configs[config].rows)} runs of {results.label(config)}"
    )
    caption = sentences(
        f"Per cent. Before is the original model, and after is {whose}.", _KEY, set_notes(results, results.scorers)
    )
    return Table(["set", "before", "after", "change", *tested, "AUC", "calibration error"], rows, caption)
