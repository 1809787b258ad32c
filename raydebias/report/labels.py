"""What a report says of a configuration or a measure, beside its short name."""

from collections.abc import Mapping
from typing import Any

from raydebias.analysis.frontier import Point
from raydebias.analysis.naming import Names, number, phrase
from raydebias.analysis.results import Results
from raydebias.data.objective import Objective
from raydebias.report.tables import Table, sentences
from raydebias.train.recipe import TOP_LAYERS
from raydebias.train.setting import ORIGINAL

_TOLD_AS_ROWS = ("method", "augment", "augment_pairs", "mix", "mix_pairs", "further_rows", "from_baseline", TOP_LAYERS)


def heading(names: Names, name: str, measure: Objective) -> str:
    """Of one of `Results.measures`. Programs read these headings, so a set has only a name that the user gave it."""
    given = measure.shown_as(names.others).name
    return names.others.get(name, given) if name != measure.only_set else given


def method_of(results: Results, config: str) -> str:
    arm = results.configs[config].arm
    return results.names.method(arm) if arm else results.label(config)


def filter_tags(results: Results, point: Point) -> dict[str, Any]:
    """The page's filters never hide the reference or the pick."""
    return {
        "method": method_of(results, point.name),
        "x": round(100 * point.x, 1),  # as the tables show it
        "stays": bool(results.role(point.name)),
        "on_request": point.name in results.controls,
    }


def in_words(values: Mapping[str, Any]) -> str:
    return ", ".join(phrase(key, value) for key, value in values.items())


def described(results: Results, config: str) -> str:
    """What it does, in a sentence or two."""
    setting, names = results.configs[config].setting, results.names
    if results.configs[config].arm == ORIGINAL:
        return "It is the checkpoint as it came."
    if not setting:
        return "Its predictions were imported."
    layers = setting.get(TOP_LAYERS, results.usual.get(TOP_LAYERS))
    part = "the whole model" if not layers else "the top layer" if layers == 1 else f"the top {layers} layers"
    is_second, further = setting.get("from_baseline"), setting.get("further_rows")
    rows = [] if is_second and further else ["the training rows"]
    if further:
        rows.append(f"{further:,} further rows of the training set")
    if edited := {"remove": "removed", "swap": "swapped at random"}.get(str(setting.get("augment"))):
        rows[0] += f" with the shortcut's words {edited}"
    elif "augment" in setting:
        rows.append(f"{number(setting['augment_pairs'])} generated counterexamples")
    if "mix" in setting:
        rows.append(f"{number(setting['mix_pairs'])} rows of {' and '.join(setting['mix'].split('+'))}")
    loss = "the usual loss" if setting["method"] == "none" else f"the method “{names.method(setting['method'])}”"
    others = in_words({key: value for key, value in setting.items() if key not in _TOLD_AS_ROWS})
    start = "It goes on from the baseline, and trains" if is_second else "It trains"
    return sentences(f"{start} {part} on {', plus '.join(rows)}, with {loss}.", others and f"Its settings: {others}.")


def key_table(results: Results, why: Mapping[str, list[str]]) -> Table:
    rows = [
        [results.marked(key), described(results, key), ", ".join(why.get(key, [])), config.name]
        for key, config in results.configs.items()
    ]
    caption = "A command takes either name. trials.csv and frontier.json have the stored one."
    return Table(["name", "what it is", "why it was confirmed", "stored name"], rows, caption, text_columns=4)
