"""The order in which runs take the rows of a set that is mixed in."""

from collections.abc import Mapping

import numpy as np

from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs
from raydebias.data.task import Task
from raydebias.errors import require
from raydebias.models.bias import find_bias_model
from raydebias.models.tokens import Ragged
from raydebias.train.bias_rows import features_of

_FITTED_ROWS = 20_000


def ordered_for_mixing(task: Task, confident_first: Mapping[str, str]) -> dict[str, Pairs]:
    """A fixed shuffle, or first the rows on which a bias model is most confident."""
    ordered = {name: splits.shuffled(pairs) for name, pairs in task.mixed.items()}
    for name in confident_first.keys() & ordered.keys():
        confidence = _confidence(confident_first[name], task.rows_for_bias(_FITTED_ROWS), ordered[name])
        ordered[name] = ordered[name].take(np.argsort(-confidence.round(3), kind="stable").tolist())
    return ordered


def _confidence(name: str, train: Pairs, pairs: Pairs) -> np.ndarray:
    """Of a linear model of the features: in the label that the bias model detects, or else in its likeliest."""
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    model = find_bias_model(name)
    require(model.reads == "features", f"data.confident_first needs a bias model such as overlap or bow, not {name}.")
    features = features_of([name], [train, pairs], len(train), None, None)[name]
    if isinstance(features, Ragged):
        ids, starts = features.values.astype(np.int32), features.offsets.astype(np.int32)
        features = csr_array((np.ones(len(ids)), ids, starts))
    detects = model.detects in train.label
    labels = np.array(train.label) == model.detects if detects else train.label
    chances = (
        LogisticRegression(max_iter=1000).fit(features[: len(train)], labels).predict_proba(features[len(train) :])
    )
    return chances[:, 1] if detects else chances.max(axis=1)
