"""Deep feature reweighting (Kirichenko et al. 2023): a new output layer, from group-balanced held-out rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._protocol import HeldOut, Method, Parameter
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray

FITS = 20


def balanced_layer(rows: HeldOut) -> tuple[ndarray, ndarray]:
    """The mean of L1 logistic fits to standardised features. Each fit has equally many rows of every group."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    centre, spread = rows.features.mean(0) * rows.has_bias, rows.features.std(0).clip(1e-6)
    standard, random = (rows.features - centre) / spread, np.random.RandomState(0)
    members = [np.flatnonzero(rows.groups == group) for group in np.unique(rows.groups)]
    layer = np.zeros((rows.classes, len(spread) + 1))
    model = LogisticRegression(
        C=1 / rows.parameters["penalty"], l1_ratio=1, solver="liblinear", fit_intercept=rows.has_bias, random_state=0
    )
    for _ in range(FITS):
        chosen = np.concatenate([random.permutation(own)[: min(map(len, members))] for own in members])
        for label in range(rows.classes):  # each against the rest
            if 0 < (is_label := rows.labels[chosen] == label).sum() < len(chosen):
                model.fit(standard[chosen], is_label)
                layer[label] += np.append(model.coef_, model.intercept_) / FITS
    weight = layer[:, :-1] / spread
    return weight, layer[:, -1] - weight @ centre


SHORT_NAME = "last-layer retraining"
DEFINITION = Method(
    none,
    parameters={
        "penalty": Parameter(
            1.0,
            Range(0.3, 30, log=True),
            minimum=0.001,
            meaning="the strength of the penalty on the new output layer's weights",
        )
    },
    refit=balanced_layer,
    needs_groups=True,
)
