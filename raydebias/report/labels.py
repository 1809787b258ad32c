"""What a configuration or a measure is called in a table, and in a legend."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from raydebias.analysis.results import Configuration, Names, Results
from raydebias.data.augment import KEYS
from raydebias.data.objective import Objective
from raydebias.train.setting import BASELINE, ORIGINAL

_ADDED = {"augment": "pairs", "mix": "mix"}
_AMOUNTS = {"bias_model": "bias_capacity"} | {key: f"{key}_pairs" for key in KEYS}


def heading(names: Names, name: str, measure: Objective) -> str:
    """Of one of `Results.measures`."""
    return names.others.get(name, names.measure(measure)) if name != measure.only_set else names.measure(measure)


def with_frozen(name: str, setting: Mapping[str, Any]) -> str:
    """A name leaves out `frozen` where the method always freezes its bias model. This puts it back."""
    return f"{name} frozen" if setting.get("frozen") and " frozen" not in name else name


def full_label(results: Results, key: str) -> str:
    label = results.label(key)
    return label if key in results.names.configs else with_frozen(label, results.configs[key].setting)


def _method_and_additions(config: Configuration) -> str:
    added = [word for key, word in _ADDED.items() if key in config.setting]
    if config.arm in (BASELINE, ORIGINAL) or config.setting["method"] != "none":
        return " + ".join([str(config.arm), *added])
    return " + ".join(added) or ("control" if "further_rows" in config.setting else "none")


def _details(setting: Mapping[str, Any]) -> list[str]:
    def word(key: str, value: Any) -> str:
        if key in _AMOUNTS:
            return f"{value}:{setting[_AMOUNTS[key]]}"
        return key if value is True else f"{key}={value:.10g}"

    hidden = ("method", "interpolate", *_AMOUNTS.values())
    return [word(key, value) for key, value in setting.items() if key not in hidden]


def _told_apart(config: Configuration, others: Collection[Configuration]) -> str:
    """With only so many of its settings as tell it from the others of that method."""
    words = [_method_and_additions(config)]
    rivals = [_details(other.setting) for other in others if _method_and_additions(other) == words[0]]
    for word in _details(config.setting):
        if any(word not in rival for rival in rivals):
            words.append(word)
            rivals = [rival for rival in rivals if word in rival]
    share = config.setting.get("interpolate")
    return " ".join(words) + (f", t={share:.10g}" if share else "")


def short_labels(results: Results, keys: Collection[str]) -> dict[str, str]:
    """Imports and display names stay whole. An interpolation is named after its second stage."""
    own = {
        key: results.configs[key] for key in keys if results.configs[key].setting and key not in results.names.configs
    }
    found = {key: _told_apart(own[key], own.values()) if key in own else results.label(key) for key in keys}
    counts = Counter(found.values())
    return {key: short if counts[short] == 1 else results.label(key) for key, short in found.items()}
