"""A run's identity: what determines its weights, the code included."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from raydebias.data import augment
from raydebias.definitions import plugins
from raydebias.io.files import digest
from raydebias.plan import reach
from raydebias.record.values import Manifest
from raydebias.train.setting import Definition, Setting

_LIBRARIES = {"torch", "numpy", "scipy", "sklearn", "transformers", *sys.stdlib_module_names}
_NOT_CODE = ("parameters", "capacity", "search", "version", "needs", "needs_groups", "teachers")
_ONLY_IF_SET = ("sample", "refit", "restrained")  # older studies hold hashes made without these fields
# The weights' hash covers the first four, and the others change no result.
_NOT_THE_MODEL = ("name", "revision", "vectors", "labels", "gradient_checkpointing", "trained_on")
_IN_EVERY_ID = (  # the fields that format 2 had. Never add to them
    "architecture", "max_length", "dropout", "layers", "width", "template", "lora", "rank", "alpha", "targets",
    "epochs", "batch_size", "lr", "weight_decay", "warmup", "max_grad_norm", "bias_lr", "bias_epochs", "score_in_fp32",
)  # fmt: skip
_HOMES = {
    "bias model ": "raydebias.models.bias",
    "transformation ": "raydebias.data.augment.kinds",
    "": "raydebias.methods",
}


def run_id(manifest: Manifest, setting: Setting, seed: int) -> str:
    spec = manifest.spec
    model = {key: value for key, value in _identifying(spec.model).items() if key not in _NOT_THE_MODEL}
    code = {name: [manifest.method_versions[name], manifest.code.get(name)] for name in parts_of(setting)}
    rows = [manifest.splits[spec.data.train].hash, manifest.labels]
    recipe = _identifying(spec.train) | {"precision": manifest.precision}
    return digest([rows, manifest.model.hash, model, recipe, setting.values(), code, seed])[:12]


def steps_basis(manifest: Manifest) -> str:
    """A hash of all that a study's steps share: the rows and their tokens, the model and the recipe."""
    splits = filter(None, [*manifest.splits.values(), manifest.further, manifest.augmentation])
    rows = [[split.hash, split.tokens] for split in splits]
    return digest([run_id(manifest, Setting(), 0), manifest.model.config, rows, manifest.bias_rows_hash])


def _identifying(part: Any) -> dict[str, Any]:
    """A field counts only where it departs from its default, so that adding one changes no id."""
    values = ((field, getattr(part, field.name)) for field in dataclasses.fields(part))
    return {
        field.name: _identifying(value) if dataclasses.is_dataclass(value) else value
        for field, value in values
        if value != field.default or field.name in _IN_EVERY_ID
    }


def parts_of(setting: Setting) -> list[str]:
    """The names of the code that a setting runs."""
    kinds = augment.kinds_in(setting.added, "augment")
    own = [f"transformation {kind}" for kind in kinds if kind not in augment.ALL]
    biases = [f"bias model {name}" for name in setting.bias_models]
    return [setting.method, *biases, *(["augmentation"] if kinds else []), *own]


def _home(part: str) -> tuple[str, str]:
    return next((package, part.removeprefix(noun)) for noun, package in _HOMES.items() if part.startswith(noun))


def is_built_in(part: str) -> bool:
    package, name = _home(part)
    return name in plugins.built_in(package)


def users_definitions(settings: Iterable[Setting]) -> dict[tuple[str, str], Definition]:
    found = (item for setting in settings for item in setting.definitions().items())
    return {_home(part): definition for part, definition in found if not is_built_in(part)}


def versions_and_code(settings: Iterable[Setting]) -> tuple[dict[str, int | str], dict[str, str]]:
    """Each part's version, with a hash of the source for a user's; and a hash of the code that is loaded."""
    versions: dict[str, int | str] = {}
    code = {}
    for setting in settings:
        versions |= {"augmentation": augment.VERSION} if "augment" in setting.values() else {}
        for name, definition in setting.definitions().items():
            if name not in code:
                versions[name], code[name] = definition.version, LoadedCode(definition, is_built_in(name)).hash
                with contextlib.suppress(OSError, TypeError):
                    if not is_built_in(name):
                        function = getattr(definition, dataclasses.fields(definition)[0].name)
                        versions[name] = f"{definition.version} ({digest(inspect.getsource(function))[:8]})"
    return versions, code


def reached_code(settings: Iterable[Setting]) -> dict[str, str]:
    """For each of the user's parts, a hash of all the user's code that it reaches."""
    parts = {name: definition for setting in settings for name, definition in setting.definitions().items()}
    return {name: LoadedCode(definition).reached_hash for name, definition in parts.items() if not is_built_in(name)}


class LoadedCode:
    """Walks a definition's functions, the helpers and constants that they name, and the values bound to them.

    `hash` follows only bare names within one package, and cannot change, since runs' ids hold it. `reached_hash` and
    `packages` also follow modules and the user's other packages.
    """

    def __init__(self, definition: Definition, built_in: bool = False) -> None:
        self._skipped = _LIBRARIES if built_in else _LIBRARIES | {"raydebias"}
        self._open: list[int] = []
        self.packages: set[str] = set()
        names = [field.name for field in dataclasses.fields(definition) if field.name not in _NOT_CODE]
        names = [name for name in names if name not in _ONLY_IF_SET or getattr(definition, name)]
        fields = [getattr(definition, name) for name in names]
        self._named: Callable[[FunctionType], dict[str, Any]] = _named
        self.hash = self.reached_hash = digest(self._describe(fields))[:8]
        if not built_in:
            self._named = lambda function: reach.named_by(function, self.packages)
            self.reached_hash = digest(self._describe(fields))[:8]

    def _describe(self, value: Any) -> Any:
        if id(value) in self._open:
            return "itself"
        self._open.append(id(value))
        try:
            return self._contents(value)
        finally:
            self._open.pop()

    def _contents(self, value: Any) -> Any:
        match value:
            case None | int() | float() | str() | bytes():
                return repr(value)
            case list() | tuple():
                return list(map(self._describe, value))
            case set() | frozenset() | dict():
                items = value.items() if isinstance(value, dict) else value
                return sorted(digest(self._describe(item)) for item in items)
            case CodeType():
                return [value.co_code.hex(), value.co_names, self._describe(value.co_consts)]
            case functools.partial():
                return self._describe([value.func, value.args, value.keywords])
            case FunctionType() | type() if _package(value) in self._skipped:
                return [value.__qualname__, self._describe(getattr(value, "__wrapped__", None))]
            case FunctionType():
                self.packages.add(_package(value))
                bound = [cell.cell_contents for cell in value.__closure__ or ()]
                return self._describe(
                    [value.__code__, value.__defaults__, value.__kwdefaults__, bound, self._named(value)]
                )
            case type():
                self.packages.add(_package(value))
                own = {k: v for k, v in vars(value).items() if not k.startswith("__") or inspect.isfunction(v)}
                return self._describe([own, value.__bases__])
        if hasattr(value, "tolist"):  # an array or a tensor
            return self._describe(value.tolist())
        held = [getattr(value, name, None) for name in ("__func__", "__self__", "__wrapped__", "fget")]
        holds_state = _package(type(value)) not in self._skipped or (callable(value) and hasattr(value, "forward"))
        return self._describe([type(value), held, getattr(value, "__dict__", None) if holds_state else None])


def _package(value: Any) -> str:
    return (value.__module__ or "").partition(".")[0]


def _named(function: FunctionType) -> dict[str, Any]:
    """The constants and its own package's helpers that a function names. A list or a dict may be a mere cache."""
    codes, found = [function.__code__], {}
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in code.co_names:
            value = function.__globals__.get(name)
            helper = isinstance(value, FunctionType | type) and _package(value) == _package(function)
            if helper or (isinstance(value, int | float | str | tuple) and not name.startswith("__")):
                found[name] = value
    return found
