"""Measures whether a bias model has found a shortcut, and how many training rows go against it. Imports no torch."""

import numpy as np
from scipy import special

ACCURACY, EXPLAINED, ROWS_AGAINST = "bias/accuracy", "bias/explained", "bias/rows_against"
METRICS = (ACCURACY, EXPLAINED, ROWS_AGAINST)
CONFIDENT = 0.8


def on_validation_rows(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """EXPLAINED is the share of the labels' entropy that the bias model removes.

    Accuracy alone would miss a real shortcut where one label is so common that it always stays the likeliest.
    """
    cross_entropy = -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()
    entropy = special.entr(np.bincount(labels) / len(labels)).sum()
    return {
        ACCURACY: float((logits.argmax(1) == labels).mean()),
        EXPLAINED: float(1 - cross_entropy / entropy) if entropy else 0.0,
    }


def share_against(logits: np.ndarray, labels: np.ndarray) -> float:
    """The share of rows on which the bias model is confident and wrong."""
    is_confident = special.softmax(logits, axis=1).max(1) >= CONFIDENT
    return float((is_confident & (logits.argmax(1) != labels)).mean())
