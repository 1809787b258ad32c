"""The names that a reader sees for configurations, and the one way from any name back to its configuration.

A configuration has a stored name, which lists its settings (`Setting.name`), and a short name in words. A user may give
it a display name, which replaces the short one. The page, the terminal, the figures and MLflow all show the same name.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raydebias.analysis.selection import search_of
from raydebias.analysis.throttling import Throttled
from raydebias.data.objective import Objective
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.methods import built_in_short_name
from raydebias.record import display_names
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage
from raydebias.train.recipe import TOP_LAYERS
from raydebias.train.setting import BASELINE, ORIGINAL, Setting

PICK = "pick"
UNTUNED = "untuned"
ROLE_WORDS = (BASELINE, PICK, UNTUNED)  # a command takes these in place of a configuration's name

EDITS_IN_WORDS = {"remove": "removed", "swap": "swapped at random"}
_ADDED_IN_WORDS = {("augment",): "counterexamples", ("mix",): "mixed-in rows", ("augment", "mix"): "added rows"}
_NUMBERED_ORIGINS = (Origin.SAMPLED, Origin.DEEPER, Origin.INTERPOLATED, Origin.ABLATION)
_MOST_DETAILS = 3  # a name that needs more has its trial's number instead
_MOST_RIVALS = 300  # finding the details takes time in the square of this


@dataclass(frozen=True)
class Names:
    """What a reader sees. Nothing is ever stored or grouped under one of these names."""

    configs: Mapping[str, str] = field(default_factory=dict)  # the user's display names, or else short names
    others: Mapping[str, str] = field(default_factory=dict)  # the user's names for sets, means and the study
    given: Mapping[str, str] = field(default_factory=dict)  # the user's names for configurations and methods
    has_original: bool = False
    usual: Mapping[str, str] = field(default_factory=dict)  # the sets' plain names, such as SNLI

    def method(self, arm: str) -> str:
        return method_name(arm, self.given, self.has_original)

    def config(self, key: str | None) -> str:
        return self.configs.get(str(key), str(key))

    def other(self, name: str) -> str:
        return self.others.get(name) or self.usual.get(name, name)

    def shown(self, measure: Objective) -> Objective:
        return measure.shown_as({**self.usual, **self.others})

    def measure(self, measure: Objective) -> str:
        return self.shown(measure).name


@dataclass(frozen=True)
class Aliases:
    """What `resolve` needs to know of one configuration."""

    stored_name: str
    label: str  # as a table shows it
    arm: str | None  # None for an import
    setting: Mapping[str, Any]


def resolve(
    asked: str,
    configs: Mapping[str, Aliases],
    shown: Names,
    *,
    reference: str | None,
    tuned_baseline: str | None,
    pick: str | None,
) -> list[str]:
    """The keys of the configurations that a command's argument stands for. Every command resolves a name here.

    The argument is tried as a role, a key, any other name of one configuration, a method, and a method's shown name.
    The first of those that fits decides. Only a method should fit several configurations.
    """
    # A key comes before the last two roles, since an import may be named `baseline` or `untuned`.
    key_of_role = {BASELINE: tuned_baseline, PICK: pick}.get(asked)
    fallback_key = {BASELINE: reference, UNTUNED: BASELINE}.get(asked)
    for key in (key_of_role, asked, fallback_key):
        if key is not None and key in configs:
            return [key]

    by_name, by_method, by_shown_method = [], [], []
    for key, config in configs.items():
        # A stored name leaves out `frozen` where the method always freezes its bias model, but a user may write it.
        if asked in (config.label, shown.config(key), config.stored_name, f"{config.stored_name} frozen"):
            by_name.append(key)
        if config.arm != ORIGINAL and asked == config.setting.get("method"):
            by_method.append(key)
        if config.arm and asked == shown.method(config.arm):
            by_shown_method.append(key)
    return by_name or by_method or by_shown_method


def method_key(method: str) -> str:
    """The key under which a method's display name is stored."""
    return f"method {method}"


def method_name(arm: str, users_names: Mapping[str, str], has_original: bool = False) -> str:
    if users_names.get(method_key(arm)):
        return users_names[method_key(arm)]
    if arm == BASELINE and has_original:
        return "plain training"
    attribute = arm.rpartition(":")[2]  # a user's method is an import path, MODULE:ATTRIBUTE
    return built_in_short_name(arm) or attribute.replace("_", " ")


def number(value: Any) -> str:
    """A setting's value as a reader sees it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,}" if isinstance(value, int) else f"{value:.10g}"


def phrase(name: str, value: Any) -> str:
    """A setting or a method's parameter in words, such as "rate 0.001"."""
    key = SETTING_KEYS.get(name)
    if key and key.phrase:
        return key.phrase.format(number(value))
    words = name.replace("_", " ")
    return words if value is True else f"{words} {number(value)}"


def short_names(
    runs: Sequence[Run], tuned_baseline: str | None, users_names: Mapping[str, str], has_original: bool
) -> dict[str, str]:
    """Each configuration's short name, by its stored name.

    A short name starts with the kind of training. A drawn trial adds its number, and a listed configuration adds the
    settings that tell it from the other listed ones of its kind. A trial that is the only confirmed one of its kind
    needs no number, since the report's tables have no other row of that kind.
    """
    first_runs: dict[str, Run] = {}
    for run in runs:
        first_runs.setdefault(run.config, run)
    kinds = {config: _kind(run.setting, users_names, has_original) for config, run in first_runs.items()}
    listed_by_kind = defaultdict(list)
    for config, run in first_runs.items():
        if run.origin not in _NUMBERED_ORIGINS:
            listed_by_kind[kinds[config]].append(run.setting)
    references = (ORIGINAL, tuned_baseline or BASELINE)

    def numbered_name(run: Run) -> str:
        return f"{kinds[run.config]}, trial {run.number}"

    def preferred_name(run: Run) -> str:
        kind = kinds[run.config]
        if run.config in references:
            return kind
        if run.config == BASELINE:
            return f"untuned {kind}"
        rivals = listed_by_kind[kind]
        if run.setting not in rivals[:_MOST_RIVALS]:
            return numbered_name(run)
        details = _telling_details(run.setting, rivals)
        return numbered_name(run) if len(details) > _MOST_DETAILS else ", ".join([kind, *details])

    preferred = {config: preferred_name(run) for config, run in first_runs.items()}
    confirmed = {run.config for run in runs if run.stage == Stage.CONFIRM}
    rows_of_kind = Counter(kinds[config] for config in {*confirmed, *references} if config in kinds)
    named_first = set(references)  # these keep their names where two configurations prefer the same
    for config in confirmed:
        if preferred[config] == numbered_name(first_runs[config]) and rows_of_kind[kinds[config]] == 1:
            preferred[config] = kinds[config]
            named_first.add(config)
    uses = Counter(preferred.values())
    return {
        config: name if config in named_first or uses[name] == 1 else numbered_name(first_runs[config])
        for config, name in preferred.items()
    }


def short_names_of(record: Record, among: Collection[str] | None = None) -> dict[str, str]:
    """A study's short names. The best plain run, of all or `among` some configurations, is called the baseline."""
    tuned_baseline = search_of(record).tuned_baseline(among)
    return short_names(record.where(), tuned_baseline, display_names.load(record.folder), record.manifest.has_original)


class RunningNames:
    """The short names of a study that is still adding runs. They are worked out again only now and then."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._recent_names = Throttled(lambda: short_names_of(record))

    def of(self, run: Run) -> str:
        known_name = self._recent_names().get(run.config)
        if known_name:
            return known_name
        # The run is newer than the names, so it is named as if it had no rival.
        users_names = display_names.load(self._record.folder)
        return short_names([run], None, users_names, self._record.manifest.has_original)[run.config]


def _kind(setting: Setting, users_names: Mapping[str, str], has_original: bool) -> str:
    """The kind of training in words, such as "focal loss + counterexamples, top layer"."""
    words = method_name(setting.arm, users_names, has_original)
    if setting.edit:
        words = f"words {EDITS_IN_WORDS[setting.edit]}"
        if setting.added_pairs:
            words += " + mixed-in rows"
    elif setting.added:
        added = _ADDED_IN_WORDS[tuple(part.key for part in setting.added)]
        words = added if setting.method == "none" else f"{words} + {added}"
    elif setting.arm == "none" and setting.anchor:
        words = "anchored training"
    elif setting.arm == "none":
        words = "control" if setting.further_rows else "plain training again"

    layers = setting.recipe.get(TOP_LAYERS)
    if layers:
        words += f", {phrase(TOP_LAYERS, layers)}" if layers > 1 else ", top layer"
    if setting.interpolate != 1:
        words += f", {100 * setting.interpolate:g}% blend"
    return words


def _telling_details(setting: Setting, rivals: Sequence[Setting]) -> list[str]:
    """Phrases for those of a setting's values that tell it from its rivals."""
    still_alike = [rival.values() for rival in rivals if rival != setting]
    details = []
    for name, value in setting.values().items():
        if any(rival.get(name) != value for rival in still_alike):
            details.append(phrase(name, value))
            still_alike = [rival for rival in still_alike if rival.get(name) == value]
    return details
