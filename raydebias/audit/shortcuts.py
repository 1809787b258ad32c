"""How far a data set's labels can be told without reading both sentences properly."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs, words
from raydebias.models.bias.overlap import word_features

TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class Shortcuts:
    accuracies: dict[str, float]  # majority, then hypothesis_only and overlap, or bag_of_words for single texts
    hard: Pairs  # the held-out pairs that the hypothesis-only classifier gets wrong

    def present(self, rows: int) -> list[str]:
        """Those that beat the commonest label by three standard errors of `rows` guesses, and by two points.

        A bag of words reads all of a single text, so its success is no sign of a shortcut.
        """
        needed = self.accuracies["majority"] + max(0.02, 3 * np.sqrt(0.25 / rows))
        return [name for name, accuracy in self.accuracies.items() if accuracy > needed and name != "bag_of_words"]


def held_out_fifth(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Training and held-out pairs, with no premise in both."""
    held = splits.selection_rows(pairs, by_subcase=False)
    return pairs.take(np.flatnonzero(~held).tolist()), pairs.take(np.flatnonzero(held).tolist())


def find_shortcuts(train: Pairs, held_out: Pairs, classes: Mapping[str, Sequence[str]] | None = None) -> Shortcuts:
    """`classes` has the training labels that count as each held-out label, where the two sets name them differently."""
    from sklearn.linear_model import LogisticRegression

    def overlap(pairs: Pairs) -> np.ndarray:
        return np.array([word_features(words(premise), words(claim)) for premise, claim in pairs.texts()], float)

    def is_right(predicted: np.ndarray) -> np.ndarray:
        counted_as = {member: label for label, members in (classes or {}).items() for member in members}
        return gold == np.array([counted_as.get(label, label) for label in predicted])

    gold = np.array(held_out.label)
    by_words = is_right(splits.hypothesis_only_predictions(train, held_out.hypothesis))
    right = {"majority": gold == Counter(held_out.label).most_common(1)[0][0]}
    if train.is_single:
        right["bag_of_words"] = by_words
    else:
        by_overlap = LogisticRegression(max_iter=1000).fit(overlap(train), train.label).predict(overlap(held_out))
        right |= {"hypothesis_only": by_words, "overlap": is_right(by_overlap)}
    hard = held_out.take(np.flatnonzero(~by_words).tolist())
    return Shortcuts({name: float(hits.mean()) for name, hits in right.items()}, hard)
