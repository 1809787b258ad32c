"""Measures whether a bias model has found a shortcut, and how many training rows go against it."""

import numpy as np

ACCURACY = "bias/accuracy"
EXPLAINED = "bias/explained"
ROWS_AGAINST = "bias/rows_against"
METRICS = (ACCURACY, EXPLAINED, ROWS_AGAINST)
CONFIDENT = 0.8  # An answer with at least this probability counts as confident.


def _log_probabilities(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def on_validation_rows(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The bias model's accuracy, and the share of the labels' entropy that it removes, as EXPLAINED.

    Accuracy alone would miss a real shortcut where one label is so common that it always stays the likeliest.
    """
    cross_entropy = -_log_probabilities(logits)[np.arange(len(labels)), labels].mean()
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    entropy = -(shares * np.log(shares)).sum()
    return {
        ACCURACY: float((logits.argmax(1) == labels).mean()),
        EXPLAINED: float(1 - cross_entropy / entropy) if entropy else 0.0,
    }


def share_against(logits: np.ndarray, labels: np.ndarray) -> float:
    """The share of rows on which the bias model is confident and wrong."""
    is_confident = _log_probabilities(logits).max(1) >= np.log(CONFIDENT)
    return float((is_confident & (logits.argmax(1) != labels)).mean())
