"""Reads a module, and those of the user's that it imports, as syntax trees. No module is imported for that.

A hash of the trees ignores comments, docstrings and layout, and changes with any other edit.
"""

import ast
import contextlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from raydebias.io.files import digest

_INSTALL_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# These are nobody's own code, even where they are installed from a checkout.
_LIBRARIES = {"raydebias", "torch", "numpy", "scipy", "sklearn", "transformers", *sys.stdlib_module_names}


@dataclass(frozen=True)
class _Source:
    code: str | None  # None where the module has no Python file, as in a notebook
    imports: tuple[str, ...]  # names that may be modules


# Each loaded module's source as it was first read, with the spec of that load. Reloading makes a new spec.
_sources_as_loaded: dict[str, tuple[object, _Source]] = {}


def trees_from(module: str, follows: Callable[[str], bool]) -> dict[str, str | None]:
    """Returns the normalised code of a module and of the imports that `follows` accepts, by name.

    A module without a Python file is left out, unless it is the first, whose code is then None.
    """
    sources: dict[str, _Source] = {}
    waiting = list(_with_parents([module, *_imports_without_file(module)]))
    while waiting:
        name = waiting.pop()
        if name not in sources and (name == module or follows(name)):
            sources[name] = _source_of(name)
            waiting += _with_parents(sources[name].imports)
    return {name: source.code for name, source in sources.items() if source.code is not None or name == module}


def users_trees(module: str) -> dict[str, str | None]:
    """Returns the code of a user's module, following its own package and every package that is not installed."""
    own_package = top_package(module)
    return trees_from(module, lambda name: _is_users(top_package(name), own_package))


def hash_of(trees: dict[str, str | None]) -> str | None:
    """Returns None if any of the code could not be read."""
    return None if None in trees.values() else digest(trees)[:8]


def top_package(module: str) -> str:
    return module.partition(".")[0]


def _with_parents(modules: Iterable[str]) -> Iterator[str]:
    """Importing `a.b` runs `a` too."""
    for module in modules:
        while module:
            yield module
            module = module.rpartition(".")[0]


def _is_users(package: str, own_package: str) -> bool:
    if package in _LIBRARIES:
        return False
    return package == own_package or any(not _is_installed(place) for place in _places_of(package))


def _is_installed(place: Path) -> bool:
    return any(place.is_relative_to(folder) for folder in _INSTALL_FOLDERS)


def _places_of(package: str) -> list[Path]:
    """Returns the folders of a top-level package, or the file of a top-level module."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a script or a notebook, which is loaded without a spec
        script = getattr(sys.modules[package], "__file__", None)
        return [Path(script)] if script else []
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def _file_of(module: str) -> Path | None:
    package, *inner_names = module.split(".")
    for place in _places_of(package):
        path = place.joinpath(*inner_names)
        for candidate in (path / "__init__.py", path.with_suffix(".py")):
            if candidate.is_file():
                return candidate
    return None


def _source_of(name: str) -> _Source:
    """A file that is edited after its module was loaded still counts as it was, since that is the code that runs."""
    module = sys.modules.get(name)
    path = _file_of(name)
    if path is None:
        return _Source(None, ())
    if module is None:
        return _parsed(name, path)
    load = module.__spec__ or module
    if name not in _sources_as_loaded or _sources_as_loaded[name][0] is not load:
        _sources_as_loaded[name] = (load, _parsed(name, path))
    return _sources_as_loaded[name][1]


def _imports_without_file(module: str) -> list[str]:
    """A notebook has no source to read, so its imports are known by the values that it holds."""
    if _file_of(module) or module not in sys.modules:
        return []
    values = list(vars(sys.modules[module]).values())
    names = (value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "") for value in values)
    return [name for name in names if isinstance(name, str)]


def _parsed(name: str, path: Path) -> _Source:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # the run that imports it reports that
        return _Source(None, ())
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # a relative import outside any package
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                imports += [f"{origin}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return _Source(ast.unparse(tree), tuple(imports))
