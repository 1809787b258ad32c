"""Each configuration's one short name in words, which the page, the terminal, figures and MLflow all show."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from raydebias.record.values import Origin, Run
from raydebias.train.recipe import TOP_LAYERS
from raydebias.train.setting import BASELINE, ORIGINAL, Setting

_METHODS = {
    "none": "added rows alone", "poe": "product of experts", "poe_distil": "distilled product", "rubi": "RUBi",
    "rubi_log": "log RUBi", "rubi_norm": "normalised RUBi", "dfl": "focal loss", "mce": "mixed-capacity ensemble",
    "mce_ci": "independent ensemble", "reweight": "reweighting", "conf_reg": "confidence regularisation",
    "ngram_reweight": "n-gram reweighting", "adv_cls": "adversarial classifier", "adv_dat": "adversarial data",
    "z_filter": "z-filtering", "forgotten": "forgotten examples", "group_balanced": "group balancing",
    "group_dro": "group DRO", "jtt": "just train twice", "dfr": "last-layer retraining",
}  # fmt: skip
_ADDED = {("augment",): "counterexamples", ("mix",): "mixed-in rows", ("augment", "mix"): "added rows"}
_EDITED = {"remove": "words removed", "swap": "words swapped at random"}
_PHRASES = {
    "bias_model": "{} bias", "bias_capacity": "capacity {}", "lr": "rate {}", "bias_lr": "bias rate {}",
    "epochs": "{} epochs", "batch_size": "batch {}", "augment": "kinds {}", "mix": "mix of {}",
    "augment_pairs": "{} generated rows", "mix_pairs": "{} mixed-in rows",
    "further_rows": "{} further rows", "from_baseline": "second stage",
    "anneal": "annealed", "bias_augmented": "bias sees added rows", "lora_rank": "rank {}", TOP_LAYERS: "top {} layers",
}  # fmt: skip
_MOST_DETAILS, _MOST_RIVALS = 3, 300
_NUMBERED = (Origin.SAMPLED, Origin.DEEPER, Origin.INTERPOLATED)


def method_key(method: str) -> str:
    """What a method's display name is stored under."""
    return f"method {method}"


def method_name(arm: str, given: Mapping[str, str], has_original: bool = False) -> str:
    usual = "plain training" if arm == BASELINE and has_original else _METHODS.get(arm)
    return given.get(method_key(arm)) or usual or arm.rpartition(":")[2].replace("_", " ")


def number(value: Any) -> str:
    if isinstance(value, bool | str):
        return str(value).lower() if isinstance(value, bool) else value
    return f"{value:,}" if isinstance(value, int) else f"{value:.10g}"


def phrase(key: str, value: Any) -> str:
    """One setting in words."""
    words = key.replace("_", " ")
    return _PHRASES.get(key, words if value is True else f"{words} {{}}").format(number(value))


def _kind(setting: Setting, given: Mapping[str, str], has_original: bool) -> str:
    words = method_name(setting.arm, given, has_original)
    if setting.edit:
        words = _EDITED[setting.edit] + (" + mixed-in rows" if setting.added_pairs else "")
    elif added := _ADDED.get(tuple(part.key for part in setting.added)):
        words = added if setting.method == "none" else f"{words} + {added}"
    elif setting.arm == "none":
        words = "anchored training" if setting.anchor else "control" if setting.further_rows else "plain training again"
    if layers := setting.recipe.get(TOP_LAYERS):
        words += f", {phrase(TOP_LAYERS, layers)}" if layers > 1 else ", top layer"
    return words if setting.interpolate == 1 else f"{words}, {100 * setting.interpolate:g}% blend"


def _details(own: Setting, rivals: Sequence[Setting]) -> list[str] | None:
    """The fewest settings that tell it from the others of its kind, or None if that takes too many."""
    others, found = [rival.values() for rival in rivals if rival != own], []
    for key, value in own.values().items():
        if any(other.get(key) != value for other in others):
            found.append(phrase(key, value))
            others = [other for other in others if other.get(key) == value]
    return found if len(found) <= _MOST_DETAILS else None


def short_names(runs: Sequence[Run], tuned: str | None, given: Mapping[str, str], has_original: bool) -> dict[str, str]:
    """By stored name. A drawn trial has its number, and any other has what tells it from its like."""
    firsts: dict[str, Run] = {}
    for run in runs:
        firsts.setdefault(run.config, run)
    kinds = {config: _kind(run.setting, given, has_original) for config, run in firsts.items()}
    listed = defaultdict(list)
    for config, run in firsts.items():
        if run.origin not in (*_NUMBERED, Origin.ABLATION):
            listed[kinds[config]].append(run.setting)

    def numbered(run: Run) -> str:
        return f"{kinds[run.config]}, trial {run.number}"

    def name(run: Run) -> str:
        kind = kinds[run.config]
        if run.config in (ORIGINAL, tuned or BASELINE):
            return kind
        if run.config == BASELINE:
            return f"untuned {kind}"
        if run.setting not in (like := listed[kind])[:_MOST_RIVALS]:
            return numbered(run)
        details = _details(run.setting, like)
        return numbered(run) if details is None else ", ".join([kind, *details])

    names = {config: name(run) for config, run in firsts.items()}
    counts, plain = Counter(names.values()), (ORIGINAL, tuned or BASELINE)
    return {
        config: own if config in plain or counts[own] == 1 else numbered(firsts[config])
        for config, own in names.items()
    }
