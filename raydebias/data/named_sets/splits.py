"""Cuts that make one set from another: the selection fifth, samples and a hard set."""

import hashlib
import re
from collections import defaultdict

import numpy as np

from raydebias.data.groups import GROUP
from raydebias.data.labels import MISSING, canonical
from raydebias.data.pairs import Pairs, words
from raydebias.errors import require
from raydebias.plurals import counted

_YES = ("true", "t", "yes", "y", "1", "1.0", "hard")
_NO = ("false", "f", "no", "n", "0", "0.0", "easy", "", "-")
THREE_WAYS = {"train": (0, 1, 2), "validation": (3,), "holdout": (4,)}  # the fifths of a single file in each part


def _rank(*texts: str) -> int:
    """A pseudo-random number that depends on the runs of letters alone, so row order and spacing cannot move a split.

    It does not use `words`, or a new release of ICU's dictionaries would move test rows into training.
    """
    key = "\0".join(" ".join(re.findall(r"[^\W_]+", text.lower())) for text in texts)
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])


def selection_rows(pairs: Pairs, by_subcase: bool) -> np.ndarray:
    """A mask of the rows to select on: a fixed fifth of each subcase for HANS, and otherwise of the premises."""
    if not by_subcase:
        return np.array([_rank(premise) % 5 == 0 for premise in pairs.subjects])
    subcases = defaultdict(list)
    for row, subcase in enumerate(pairs.extra["subcase"]):
        subcases[subcase].append(row)
    chosen = np.zeros(len(pairs), bool)
    for rows in subcases.values():
        rows.sort(key=lambda row: _rank(pairs.premise[row], pairs.hypothesis[row]))
        chosen[rows[: len(rows) // 5]] = True
    return chosen


def three_way_rows(pairs: Pairs, part: str) -> np.ndarray:
    """A mask of the rows in one part of THREE_WAYS. They are drawn independently of the selection fifth."""
    return np.isin([_rank("three ways", subject) % 5 for subject in pairs.subjects], THREE_WAYS[part])


def related_selection_rows(pairs: Pairs) -> np.ndarray:
    """A mask of the fixed fifth of the families: pairs that are joined, at any remove, by a sentence in common."""
    from scipy.sparse import coo_array, csgraph

    ranks = np.array([list(map(_rank, texts)) for texts in (pairs.premise, pairs.hypothesis)], np.uint64)
    sentences, sentence_numbers = np.unique(ranks, return_inverse=True)
    premises, hypotheses = sentence_numbers.reshape(ranks.shape)
    links = coo_array((np.ones(len(pairs)), (premises, hypotheses)), shape=(len(sentences),) * 2)
    _, family_of = csgraph.connected_components(links, directed=False)
    _, first_sentences = np.unique(family_of, return_index=True)
    family_ranks = sentences[first_sentences]
    return family_ranks[family_of[premises]] % 5 == 0


def why_uncut(pairs: Pairs) -> str:
    """Why a fifth of the premises is none of the rows, or all of them."""
    premises = len(set(map(_rank, pairs.premise)))
    if premises == len(pairs) or pairs.is_single:
        return f"its {len(pairs):,} rows are too few to cut"
    return (
        f"pairs that share a premise stay on one side of the cut, and its {len(pairs):,} rows have only "
        f"{counted(premises, 'different premise')}"
    )


def sample(pairs: Pairs, rows: int | None) -> Pairs:
    """A fixed random sample, since files are often sorted by label or premise."""
    if rows is None or rows >= len(pairs):
        return pairs
    return pairs.take(_fixed_order(pairs)[:rows].tolist())


def further(pairs: Pairs, after: int, rows: int) -> Pairs:
    """The rows that follow `sample(pairs, after)`. Once the set is used up, they start again from its first."""
    return pairs.take(np.resize(np.roll(_fixed_order(pairs), -after), rows).tolist())


def shuffled(pairs: Pairs) -> Pairs:
    return pairs.take(_fixed_order(pairs).tolist())


def _fixed_order(pairs: Pairs) -> np.ndarray:
    return np.random.RandomState(0).permutation(len(pairs))


def stratified(pairs: Pairs, rows: int, by_subcase: bool) -> Pairs:
    """A fixed sample with the set's own share of each label, group or subcase. A larger one holds every smaller."""
    strata = defaultdict(list)
    for row, stratum in enumerate(pairs.extra["subcase"] if by_subcase else pairs.extra.get(GROUP, pairs.label)):
        strata[stratum].append((_rank("sample", pairs.premise[row], pairs.hypothesis[row]), row))
    # Each stratum is spread evenly from 0 to 1, so the rows up to any point hold its share of them.
    spread = []
    for members in strata.values():
        spread += [((place + 0.5) / len(members), rank, row) for place, (rank, row) in enumerate(sorted(members))]
    return pairs.take(sorted(row for _, _, row in sorted(spread)[:rows]))


def hypothesis_only_predictions(train: Pairs, hypotheses: list[str]) -> np.ndarray:
    """What a linear classifier of words and bigrams answers without the premise."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    vectoriser = TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2))
    classifier = LinearSVC(C=0.2, random_state=0).fit(vectoriser.fit_transform(train.hypothesis), train.label)
    return classifier.predict(vectoriser.transform(hypotheses))


def hard_rows(pairs: Pairs, train: Pairs) -> np.ndarray:
    """A mask of the pairs that need the premise. A file's own `hard` column comes first."""
    if "hard" in pairs.extra:
        flags = list(map(canonical, pairs.extra["hard"]))
        for flag in dict.fromkeys(flags):
            require(
                flag in (*_YES, *_NO) or MISSING.fullmatch(flag),
                f"{pairs.source}: {flag[:40]!r} in the hard column is neither true nor false.",
            )
        return np.isin(flags, _YES)
    return hypothesis_only_predictions(train, pairs.hypothesis) != np.array(pairs.label)
