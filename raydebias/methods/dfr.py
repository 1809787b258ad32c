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
    """The weight and bias of an output layer that is the mean of L1 logistic fits to standardised features.

    Each fit has equally many rows of every group.
    """
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    centre = rows.features.mean(0) * rows.has_bias  # a layer without a bias term could not undo the centring
    spread = rows.features.std(0).clip(1e-6)
    standardised = (rows.features - centre) / spread
    rows_by_group = [np.flatnonzero(rows.groups == group) for group in np.unique(rows.groups)]
    smallest_group = min(map(len, rows_by_group))
    model = LogisticRegression(
        C=1 / rows.parameters["penalty"], l1_ratio=1, solver="liblinear", fit_intercept=rows.has_bias, random_state=0
    )
    random = np.random.RandomState(0)
    layer = np.zeros((rows.classes, len(spread) + 1))  # the last column is the bias term
    for _ in range(FITS):
        chosen = np.concatenate([random.permutation(group_rows)[:smallest_group] for group_rows in rows_by_group])
        for label in range(rows.classes):  # liblinear fits one label against the rest
            is_label = rows.labels[chosen] == label
            if is_label.any() and not is_label.all():
                model.fit(standardised[chosen], is_label)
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
