"""Says what a setting is, and what changing it did."""

from raydebias.analysis.effects import MATTERS, NO_EFFECT, Effect, HeatMap
from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.analysis.verdict import BETTER, WORSE, Difference
from raydebias.definitions.setting_keys import meaning_of
from raydebias.report.formatting import percent, points, sentences

_LEAST_SHARE_KEPT = 0.75  # a curve turns back if its last value keeps less than this of its largest change


def is_amount(effect: Effect) -> bool:
    """Whether the setting's values have an order, as rates do and bias models do not."""
    return not isinstance(effect.values[0], str | bool)


def _definition(findings: Findings, method: str, parameter: str) -> str:
    study = findings.results.study
    declared = study.manifest.meanings.get(f"{method}.{parameter}") if study else None
    meaning = declared or meaning_of(parameter) or f"a number that the method {method} takes"
    return f"{parameter} is {meaning}."


def _extent(effect: Effect) -> str:
    values = [number(value) for value in effect.values]
    return f"From {values[0]} to {values[-1]}" if is_amount(effect) else f"Among {', '.join(values)}"


def _unclear_effect(findings: Findings, effect: Effect) -> str:
    reason = "each value has only one run"
    if effect.bound is not None:
        reason = f"no change is clear of noise, and one of up to {percent(effect.bound)} points is still possible"
    means = effect.means[1]
    set_name = findings.results.names.measure(effect.axes[1])
    trend = f"{_extent(effect)}, the score on {set_name} goes from {percent(means[0])} to {percent(means[-1])}."
    return sentences(
        f"The study cannot tell what {effect.parameter} does: {reason}.", trend if is_amount(effect) else None
    )


def _clear_change(change: Difference, set_name: str) -> str:
    assert change.low is not None and change.high is not None
    low, high = sorted((abs(change.low), abs(change.high)))
    verb = "raises" if change.difference > 0 else "lowers"
    size = percent(abs(change.difference))
    return f"{verb} the score on {set_name} by {size} points (95% interval {percent(low)} to {percent(high)})"


def _shape_of_curve(effect: Effect, changes: list[Difference], set_name: str) -> list[str]:
    """Gives the largest clear rise and the largest clear fall, and says so if the curve then turns back."""
    first, *later_values = map(number, effect.values)
    verb = "Raising" if is_amount(effect) else "Changing"
    last_change = changes[-1].difference
    lines = []
    for verdict in (BETTER, WORSE):
        clear = {value: gap for value, gap in zip(later_values, changes, strict=True) if gap.verdict == verdict}
        if not clear:
            continue
        value, largest = max(clear.items(), key=lambda item: abs(item[1].difference))
        lines.append(f"{verb} {effect.parameter} from {first} to {value} {_clear_change(largest, set_name)}.")
        if is_amount(effect) and last_change / largest.difference < _LEAST_SHARE_KEPT:
            lines.append(f"It then turns back, and at {later_values[-1]} the change is {points(last_change)}.")
    return lines or [f"It makes no clear change on {set_name}."]


def finding(findings: Findings, effect: Effect) -> str:
    if effect.verdict == NO_EFFECT:
        bound = percent(effect.bound)
        return f"{_extent(effect)}, {effect.parameter} has no effect larger than {bound} points on either set."
    if effect.verdict != MATTERS:
        return _unclear_effect(findings, effect)
    lines = []
    for axis, changes in zip(reversed(effect.axes), reversed(effect.changes), strict=True):  # out of domain first
        lines += _shape_of_curve(effect, changes, findings.results.names.measure(axis))
    return sentences(*lines)


def effect_title(findings: Findings, effect: Effect | HeatMap) -> str:
    settings = effect.parameter if isinstance(effect, Effect) else " and ".join(effect.parameters)
    return f"Effect of {settings} ({findings.results.names.method(effect.method)})"


def effect_in_words(findings: Findings, effect: Effect | HeatMap) -> str:
    if isinstance(effect, HeatMap):
        return sentences(*(_definition(findings, effect.method, name) for name in effect.parameters))
    return sentences(_definition(findings, effect.method, effect.parameter), finding(findings, effect))
