"""Trains only on the rows that a weak model forgets or never learns (Yaghoobzadeh et al. 2021)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.data.pairs import words
from raydebias.methods._protocol import Method, Preparation
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray

EPOCHS = 5
UPDATES_AN_EPOCH = 50
PENALTY = 1e-3  # keeps the weak model from learning every row by heart


def forgettable(is_right: ndarray) -> ndarray:
    """Which rows were right in one epoch and wrong in the next, or were never right. `is_right` is [epochs, rows]."""
    was_forgotten = (is_right[:-1] & ~is_right[1:]).any(axis=0)
    return was_forgotten | ~is_right.any(axis=0)


def _features(texts: tuple[str, str]) -> list[str]:
    premise, hypothesis = (set(words(text)) for text in texts)
    word_features = [f"{word} {word in premise}" for word in sorted(hypothesis)]
    return [*word_features, f"{len(hypothesis - premise)} new words"]


def forgotten_rows(training: Preparation) -> ndarray:
    """Which rows to train on, by a weak model's mistakes.

    The weak model is a logistic regression on the hypothesis's words, and on whether the premise has each.
    """
    import numpy as np
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import SGDClassifier

    labels = training.labels
    random = np.random.RandomState(0)
    texts = zip(training.premises, training.hypotheses, strict=True)
    features = CountVectorizer(analyzer=_features).fit_transform(texts)
    model = SGDClassifier("log_loss", alpha=PENALTY, learning_rate="constant", eta0=0.03, random_state=0)
    is_right = np.zeros((EPOCHS, len(labels)), bool)
    for epoch in range(EPOCHS):
        for rows in np.array_split(random.permutation(len(labels)), min(UPDATES_AN_EPOCH, len(labels))):
            if hasattr(model, "coef_"):  # a row is judged just before it is trained on
                is_right[epoch, rows] = model.predict(features[rows]) == labels[rows]
            model.partial_fit(features[rows], labels[rows], np.unique(labels))
    return forgettable(is_right)


SHORT_NAME = "forgotten examples"
DEFINITION = Method(none, sample=forgotten_rows)
