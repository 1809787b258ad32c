"""Linear models that show how far a data set's labels can be told without reading both sentences properly."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs, words
from raydebias.models.bias.overlap import word_features

TRAINING_ROWS = 50_000
WHAT_EACH_DOES = {
    "majority": "always gives the commonest label",
    "hypothesis_only": "reads only the hypothesis",
    "overlap": "sees only how the two texts overlap",
    "bag_of_words": "reads the words, but not their order",
}


@dataclass(frozen=True)
class LinearModels:
    accuracies: dict[str, float]  # majority, then hypothesis_only and overlap, or bag_of_words for single texts
    training_rows: int
    held_out_rows: int
    hard_pairs: Pairs  # the held-out pairs that the hypothesis-only classifier gets wrong

    @property
    def showing_a_shortcut(self) -> list[str]:
        """The models that beat the commonest label by three standard errors, and by two points.

        A bag of words reads all of a single text, so its success is no sign of a shortcut.
        """
        needed = self.accuracies["majority"] + max(0.02, 3 * np.sqrt(0.25 / self.held_out_rows))
        return [name for name, accuracy in self.accuracies.items() if accuracy > needed and name != "bag_of_words"]


def held_out_fifth(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Cuts the pairs into training and held-out ones, with no premise in both."""
    is_held_out = splits.selection_rows(pairs, by_subcase=False)
    return pairs.take(np.flatnonzero(~is_held_out).tolist()), pairs.take(np.flatnonzero(is_held_out).tolist())


def fit_linear_models(
    train: Pairs, held_out: Pairs, classes: Mapping[str, Sequence[str]] | None = None
) -> LinearModels:
    """`classes` has the training labels that count as each held-out label, where the two sets name them differently."""
    from sklearn.linear_model import LogisticRegression

    gold = np.array(held_out.label)
    counted_as = {member: label for label, members in (classes or {}).items() for member in members}

    def is_right(predicted: np.ndarray) -> np.ndarray:
        return gold == np.array([counted_as.get(label, label) for label in predicted])

    right_by_words = is_right(splits.hypothesis_only_predictions(train, held_out.hypothesis))
    commonest_label = Counter(held_out.label).most_common(1)[0][0]
    right = {"majority": gold == commonest_label}
    if train.is_single:
        right["bag_of_words"] = right_by_words
    else:
        overlap_model = LogisticRegression(max_iter=1000).fit(_overlap_features(train), train.label)
        right["hypothesis_only"] = right_by_words
        right["overlap"] = is_right(overlap_model.predict(_overlap_features(held_out)))
    accuracies = {name: float(hits.mean()) for name, hits in right.items()}
    hard_pairs = held_out.take(np.flatnonzero(~right_by_words).tolist())
    return LinearModels(accuracies, len(train), len(held_out), hard_pairs)


def _overlap_features(pairs: Pairs) -> np.ndarray:
    return np.array([word_features(words(premise), words(hypothesis)) for premise, hypothesis in pairs.texts()], float)
