"""Explains the report's own terms, so that each can be given where it first appears."""

from collections.abc import Iterable

from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Configuration, Results

TWIN = "the same training with the usual loss"
AUC_MEANS = (
    "The area under the ROC curve (AUC) shows how well a model ranks the rows, so it does not move if only a threshold "
    "has."
)
CONTROL_MEANS = "A control is plain training for as many steps, on ordinary rows."
_PICK_MEANS = "The pick is what the search chose on separate selection sets, before any test was scored."
_UNTOUCHED_MEANS = "An untouched set is one that the study neither used nor imitated."
_BLEND_MEANS = "A blend takes its weights part of the way from the starting model's to the trained model's."
_ANCHOR_MEANS = "An anchor holds a model near its starting predictions on the ordinary training rows."
_COUNTEREXAMPLES_MEAN = "Counterexamples are generated training rows on which the shortcut gives the wrong answer."
_BIAS_MODEL_MEANS = "A bias model is a small model that is meant to learn the shortcut, so that a loss can discount it."


def _terms_describing(results: Results, config: Configuration) -> list[str]:
    is_used = {
        _BLEND_MEANS: "interpolate" in config.setting,
        _ANCHOR_MEANS: "anchor" in config.setting,
        _COUNTEREXAMPLES_MEAN: "augment" in config.setting and not results.edited,
        _BIAS_MODEL_MEANS: "bias_model" in config.setting,
    }
    return [explanation for explanation, applies in is_used.items() if applies]


def terms_of(results: Results, config_keys: Iterable[str | None]) -> list[str]:
    """Explains, once each, the terms that describe these configurations."""
    configs = [results.configs[key] for key in config_keys if key in results.configs]
    return list(dict.fromkeys(term for config in configs for term in _terms_describing(results, config)))


def first_screen_terms(findings: Findings) -> list[str]:
    """Explains the terms that the page's first lines and the frontier use."""
    results, transfer = findings.results, findings.transfer
    terms = [f"The reference, from which differences are measured, is {results.the_reference}."]
    if results.search:
        terms.append(_PICK_MEANS)
    if transfer and results.pick in transfer.configs:
        terms.append(_UNTOUCHED_MEANS)
        if transfer.configs[results.pick].mean_from_control:
            terms.append(CONTROL_MEANS)
    return terms + terms_of(results, [results.pick])
