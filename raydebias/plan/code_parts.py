"""The parts of code that a setting runs, and the versions and hashes by which a study knows them.

A part is a method, a bias model or a transformation. Its name is "poe", "bias model bow" or "transformation negation".
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points

from raydebias.data import augment
from raydebias.definitions import plugins
from raydebias.plan import source_trees
from raydebias.train.setting import Definition, Setting

Plugin = tuple[str, str]  # the package that holds the built-in parts of its kind, and its own name

_PACKAGES_BY_PREFIX = {
    "bias model ": "raydebias.models.bias",
    "transformation ": "raydebias.data.augment.kinds",
    "": "raydebias.methods",
}
_ENTRY_POINT_GROUPS = {
    "raydebias.models.bias": "raydebias.bias_models",
    "raydebias.data.augment.kinds": "raydebias.transformations",
    "raydebias.methods": "raydebias.methods",
}
_AUGMENTATION = "augmentation"  # one version covers the built-in transformations in `all`

# Run ids hold these tags, so never edit one. A new part needs none, and raising its `version` gives it new ids.
_BUILT_IN_TAGS = {
    "adv_cls": "524724a0", "adv_dat": "6918042f", "conf_reg": "ac041252", "dfl": "b21c4a78", "dfr": "864e28cd",
    "forgotten": "556b9eff", "group_balanced": "0c15ecd8", "group_dro": "d0d10615", "jtt": "21960c38",
    "learned_mixin": "b9bac4e5", "mce": "332d8550", "mce_ci": "949e95b9", "ngram_reweight": "73633a15",
    "none": "f55bd9db", "poe": "f868f4b5", "poe_distil": "d790cf6e", "reweight": "cdded2e1", "rubi": "392c1d9a",
    "rubi_log": "94e8ae02", "rubi_norm": "f6192476", "z_filter": "4aafc624", "transformation clause": "b0a47a19",
    "transformation inversion": "36a2015f", "transformation negation": "fb245acf", "transformation passive": "327063ed",
    "transformation phrase": "e1684afa", "transformation quantifier": "72ea626c", "transformation remove": "edc30d9c",
    "transformation swap": "7d2e377a", "bias model bow": "e39703f2", "bias model columns": "727f02c3",
    "bias model hypothesis": "76966371", "bias model hypothesis_ngrams": "edcccaec", "bias model overlap": "000c0940",
    "bias model weak": "fa9aeba5", "bias model words": "908533fc",
}  # fmt: skip


@dataclass
class CodeRecord:
    """What a manifest records of each part, by name."""

    versions: dict[str, int | str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)  # for run ids. That of a user's part is its source's hash
    source_hashes: dict[str, str] = field(default_factory=dict)


def parts_of(setting: Setting) -> list[str]:
    """Returns the names of the parts that a setting runs."""
    kinds = augment.kinds_in(setting.added, "augment")
    parts = [setting.method, *(f"bias model {name}" for name in setting.bias_models)]
    if kinds:
        parts.append(_AUGMENTATION)
    return parts + [f"transformation {kind}" for kind in kinds if kind not in augment.ALL]


def is_built_in(part: str) -> bool:
    package, name = _as_plugin(part)
    return part == _AUGMENTATION or name in plugins.built_in(package)


def record_code(settings: Iterable[Setting]) -> CodeRecord:
    code = CodeRecord()
    for setting in settings:
        if "augment" in setting.values():
            code.versions[_AUGMENTATION] = augment.VERSION
        for part, definition in setting.definitions().items():
            code.versions[part] = definition.version
    for part in code.versions:
        if part == _AUGMENTATION:
            continue
        source_hash = source_hash_of(part)
        tag = _BUILT_IN_TAGS.get(part) if is_built_in(part) else source_hash
        if source_hash:
            code.source_hashes[part] = source_hash
        if tag:
            code.tags[part] = tag
    return code


def source_hash_of(part: str) -> str | None:
    """Hashes a part's module with those that it imports: the user's own, or a built-in part's neighbours."""
    package, name = _as_plugin(part)
    if is_built_in(part):
        trees = source_trees.trees_from(f"{package}.{name}", lambda module: module.startswith(f"{package}."))
    else:
        trees = source_trees.users_trees(_module_of((package, name)))
    return source_trees.hash_of(trees)


def users_definitions(settings: Iterable[Setting]) -> dict[Plugin, Definition]:
    return {
        _as_plugin(part): definition
        for setting in settings
        for part, definition in setting.definitions().items()
        if not is_built_in(part)
    }


def users_packages(definitions: Mapping[Plugin, Definition]) -> set[str]:
    """Returns the user's top-level packages that a worker needs in order to run these definitions."""
    modules = (module for plugin in definitions for module in source_trees.users_trees(_module_of(plugin)))
    return set(map(source_trees.top_package, modules)) - {"raydebias"}


def _as_plugin(part: str) -> Plugin:
    prefix = next(prefix for prefix in _PACKAGES_BY_PREFIX if part.startswith(prefix))
    return _PACKAGES_BY_PREFIX[prefix], part.removeprefix(prefix)


def _module_of(plugin: Plugin) -> str:
    package, name = plugin
    if ":" in name:
        return name.partition(":")[0]
    return entry_points(group=_ENTRY_POINT_GROUPS[package])[name].module
