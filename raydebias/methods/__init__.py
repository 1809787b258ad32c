"""Debiasing methods, a file each. The files use tensor methods, so reading a study file imports no torch."""

from raydebias.definitions import plugins
from raydebias.methods._protocol import HeldOut, Method, Parameter, Preparation

__all__ = ["HeldOut", "Method", "Parameter", "Preparation", "find_method"]


def find_method(name: str) -> Method:
    return plugins.find(name, Method, "method", __name__, "raydebias.methods")
