"""The debiasing methods, one in each file. Each file sets `DEFINITION`, and `SHORT_NAME` for reports.

The files call tensors' methods, or import torch inside a function, so that reading a study file imports no torch.
"""

import importlib

from raydebias.definitions import plugins
from raydebias.methods._protocol import HeldOut, Method, Parameter, Preparation

__all__ = ["HeldOut", "Method", "Parameter", "Preparation", "built_in_short_name", "find_method"]


def find_method(name: str) -> Method:
    return plugins.find(name, Method, "method", __name__, "raydebias.methods")


def built_in_short_name(name: str) -> str | None:
    """What a report calls a built-in method. A user's method has None, since a report never imports a user's code."""
    if name not in plugins.built_in(__name__):
        return None
    return importlib.import_module(f"{__name__}.{name}").SHORT_NAME
