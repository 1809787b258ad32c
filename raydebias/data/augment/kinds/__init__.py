"""Transformations, a file each."""

from raydebias.data.augment.kinds._protocol import Row, Transformation
from raydebias.definitions import plugins

__all__ = ["Row", "Transformation", "find_transformation"]


def find_transformation(name: str) -> Transformation:
    return plugins.find(name, Transformation, "kind of augmentation", __name__, "raydebias.transformations")
