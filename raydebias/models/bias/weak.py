"""The main architecture, trained on a few rows (Utama et al. 2020). Its capacity is their number."""

from raydebias.definitions.ranges import Range
from raydebias.models.bias._protocol import BiasModel

EPOCHS = 5

DEFINITION = BiasModel(None, capacity=2000, search=Range(250, 8000, log=True), reads="pair")
