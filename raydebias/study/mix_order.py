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

_MOST_FITTED_ROWS = 20_000


def ordered_for_mixing(task: Task, confident_first: Mapping[str, str]) -> dict[str, Pairs]:
    """Each mixed set in a fixed shuffle or, if `confident_first` gives it a bias model, by that one's confidence."""
    ordered = {name: splits.shuffled(pairs) for name, pairs in task.mixed.items()}
    for name in confident_first.keys() & ordered.keys():
        confidence = _confidence(confident_first[name], task.rows_for_bias(_MOST_FITTED_ROWS), ordered[name])
        most_confident_first = np.argsort(-confidence.round(3), kind="stable")
        ordered[name] = ordered[name].take(most_confident_first.tolist())
    return ordered


def _confidence(name: str, train: Pairs, pairs: Pairs) -> np.ndarray:
    """For each pair, a linear model's probability of the label that the bias model detects, or else of its answer."""
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    bias_model = find_bias_model(name)
    require(
        bias_model.reads == "features", f"data.confident_first needs a bias model such as overlap or bow, not {name}."
    )
    features = features_of([name], [train, pairs], len(train), None, None)[name]
    if isinstance(features, Ragged):
        ids = features.values.astype(np.int32)
        features = csr_array((np.ones(len(ids)), ids, features.offsets.astype(np.int32)))
    detects_a_label = bias_model.detects in train.label
    targets = np.array(train.label) == bias_model.detects if detects_a_label else train.label
    classifier = LogisticRegression(max_iter=1000).fit(features[: len(train)], targets)
    probabilities = classifier.predict_proba(features[len(train) :])
    return probabilities[:, 1] if detects_a_label else probabilities.max(axis=1)
