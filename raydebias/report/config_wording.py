"""How a report describes a configuration, and heads a measure's column."""

from collections.abc import Mapping
from typing import Any

from raydebias.analysis.frontier import Point
from raydebias.analysis.naming import EDITS_IN_WORDS, Names, phrase
from raydebias.analysis.results import Results
from raydebias.data.objective import Objective
from raydebias.definitions.setting_keys import Home, keys_in
from raydebias.train.recipe import TOP_LAYERS
from raydebias.train.setting import ORIGINAL, Setting


def heading(names: Names, name: str, measure: Objective) -> str:
    """The column heading for one of `Results.measures`.

    Programs read these headings, so a set is renamed only by the user, and never to its usual name, such as SNLI.
    """
    shown = measure.shown_as(names.others).name
    return shown if name == measure.only_set else names.others.get(name, shown)


def method_of(results: Results, config: str) -> str:
    """The shown name of a configuration's method. An import has no known method, so it stands for itself."""
    arm = results.configs[config].arm
    return results.names.method(arm) if arm else results.label(config)


def filter_tags(results: Results, point: Point) -> dict[str, Any]:
    """What the page's filters read of a point. They never hide the reference or the pick."""
    return {
        "method": method_of(results, point.name),
        "x": round(100 * point.x, 1),  # rounded as the tables show it
        "stays": bool(results.role(point.name)),
        "on_request": point.name in results.controls,
    }


def in_words(values: Mapping[str, Any]) -> str:
    return ", ".join(phrase(key, value) for key, value in values.items())


def described(results: Results, config: str) -> str:
    """How a configuration is trained, in a sentence or two."""
    values = results.configs[config].setting
    if results.configs[config].arm == ORIGINAL:
        return "It is the checkpoint as it came."
    if not values:
        return "Its predictions were imported."
    setting = Setting.stored(values)
    opening = "It goes on from the baseline, and trains" if setting.from_baseline else "It trains"
    layers = _layers_in_words(values.get(TOP_LAYERS, results.usual.get(TOP_LAYERS)))
    loss = "the usual loss" if setting.method == "none" else f"the method “{results.names.method(setting.method)}”"
    first_sentence = f"{opening} {layers} on {_rows_in_words(setting)}, with {loss}."

    covered = ["method", "from_baseline", "further_rows", TOP_LAYERS, *(key.name for key in keys_in(Home.ADDED))]
    remaining = {name: value for name, value in values.items() if name not in covered}
    return f"{first_sentence} Its settings: {in_words(remaining)}." if remaining else first_sentence


def _layers_in_words(top_layers: int | None) -> str:
    if not top_layers:
        return "the whole model"
    return "the top layer" if top_layers == 1 else f"the top {top_layers} layers"


def _rows_in_words(setting: Setting) -> str:
    sources = []
    if setting.edit:
        sources.append(f"the training rows with the shortcut's words {EDITS_IN_WORDS[setting.edit]}")
    elif setting.rows.with_sample:
        sources.append("the training rows")
    if setting.further_rows:
        sources.append(f"{setting.further_rows:,} further rows of the training set")
    for part in setting.added:
        if part.key == "mix":
            sources.append(f"{part.pairs:,} rows of {' and '.join(part.kinds)}")
        elif not part.replaces:
            sources.append(f"{part.pairs:,} generated counterexamples")
    return ", plus ".join(sources)
