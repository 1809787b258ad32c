"""Bias models, a file each. A bias model is its features; the network over them is built from its description."""

from raydebias.definitions import plugins
from raydebias.models.bias._protocol import BiasModel, Corpus

__all__ = ["BiasModel", "Corpus", "find_bias_model"]


def find_bias_model(name: str) -> BiasModel:
    return plugins.find(name, BiasModel, "bias model", __name__, "raydebias.bias_models")
