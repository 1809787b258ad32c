"""What a user's function names in the user's own code: directly, through a module, or by an import of its own."""

import ast
import contextlib
import dis
import functools
import importlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def named_by(function: FunctionType, packages: set[str]) -> dict[str, Any]:
    """The helpers and constants, by path. Adds to `packages` those that a worker needs in order to run it."""
    codes, home = [function.__code__], _package_of(function)
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    names = sorted({name for code in codes for name in code.co_names if not name.startswith("__")})
    bound = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    found: dict[str, Any] = {}
    seen: set[str] = set()

    def is_users(value: Any) -> bool:
        return _package_of(value) == home or _is_users(_package_of(value))

    def follow(module: ModuleType) -> None:
        if is_users(module) and module.__name__ not in seen:
            seen.add(module.__name__)
            # A module travels whole, with whatever it has imported.
            packages.update(_package_of(value) for value in (module, *vars(module).values()) if is_users(value))
            look_in(vars(module), f"{module.__name__}.")

    def look_in(space: dict[str, Any], prefix: str) -> None:
        for name in filter(space.__contains__, names):
            value = space[name]
            if isinstance(value, ModuleType):
                follow(value)
            elif (
                isinstance(value, int | float | str | bytes | tuple | frozenset | functools.partial | None)
                or callable(value)
                and is_users(value)
            ):
                found[prefix + name] = value
            else:  # it may be a cache, or hold state, so what counts is how it was made, and the helpers in it
                held = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
                helpers = [item for item in (type(value), *held) if callable(item) and is_users(item)]
                found[prefix + name] = [_assignments(space.get("__name__", ""), name), helpers]

    look_in(function.__globals__, "")
    for module in (*bound, *_imported_in(codes, function)):
        if isinstance(module, ModuleType):
            follow(module)
    return found


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def _is_users(package: str) -> bool:
    """Whether it lies outside Python's own library and the installed packages."""
    if package in ("", "raydebias", *sys.stdlib_module_names):
        return False
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # it is loaded, and came from no file
        return package == "__main__"
    places = [spec.origin] if spec and spec.has_location else list(spec and spec.submodule_search_locations or ())
    return any(not any(map(Path(str(place)).is_relative_to, _INSTALLED)) for place in places)


def _imported_in(codes: list[CodeType], function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that the function imports when it runs."""
    for code in codes:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or _is_users(step.argval.partition(".")[0])):
                with contextlib.suppress(ImportError):  # the run that meets it reports it
                    yield importlib.__import__(step.argval, function.__globals__, None, taken.argval, level.argval)


def _assignments(module: str, name: str) -> list[str]:
    """The statements at a module's top level that set or change a name."""
    try:
        statements = ast.parse(inspect.getsource(sys.modules[module])).body
    except (KeyError, OSError, TypeError, SyntaxError):
        return []
    return [
        ast.unparse(statement)
        for statement in statements
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
        for target in (statement.targets if isinstance(statement, ast.Assign) else [statement.target])
        if any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(target))
    ]
