"""Which debiasing method buys how much robustness for how much accuracy, and is the gain real?

The names below and `raydebias.losses` are the public interface. Every other module may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raydebias.api import Study, load_study, run_study
    from raydebias.data.augment.kinds import Transformation
    from raydebias.definitions.ranges import Range
    from raydebias.errors import RaydebiasError
    from raydebias.methods import HeldOut, Method, Parameter, Preparation
    from raydebias.models.bias import BiasModel, Corpus
    from raydebias.paper import Comparison, compare, figure, import_predictions, remove_import, set_name, table

__all__ = [
    "BiasModel", "Comparison", "Corpus", "HeldOut", "Method", "Parameter", "Preparation", "Range", "RaydebiasError",
    "Study", "Transformation", "compare", "figure", "import_predictions", "load_study", "remove_import", "run_study",
    "set_name", "table",
]  # fmt: skip

_HOMES = ("errors", "definitions.ranges", "api", "paper", "methods", "models.bias", "data.augment.kinds")


def __getattr__(name: str) -> Any:
    """Imports on first use, which keeps `--help` quick."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
