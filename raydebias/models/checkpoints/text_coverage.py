"""How much of the pairs a tokenizer lets a model see: the words that it knows, and those within its length."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from raydebias.data.pairs import Pairs
from raydebias.data.word_breaks import is_word, pieces
from raydebias.errors import require

MOST_UNKNOWN = 0.5  # of the words
CUT_WARNING = 0.01  # of the pairs
_ROWS_FOR_WORDS, _ROWS_FOR_LENGTHS = 500, 20_000


def _sample(rows: int, size: int) -> Sequence[int]:
    return range(rows) if rows <= size else random.Random(0).sample(range(rows), size)


def known(tokenizer: Any, words: Sequence[str]) -> list[bool]:
    """Whether anything of each word comes back from its tokens. Some tokenizers drop what they do not know."""
    rows = tokenizer(list(words), add_special_tokens=False)["input_ids"] if words else []
    special = set(tokenizer.all_special_ids)
    return [bool(tokenizer.decode([i for i in ids if i not in special]).strip()) for ids in rows]


def unknown_share(tokenizer: Any, premises: Sequence[str], hypotheses: Sequence[str]) -> float:
    """The share of the words that it drops, or of the tokens of words that are its unknown token, if that is more.

    Tokens are counted in the running text, since a tokenizer may know a word only with its neighbours, or only a part.
    """
    cuts = [pieces(f"{premises[row]} {hypotheses[row]}") for row in _sample(len(premises), _ROWS_FOR_WORDS)]
    counts = Counter(word for cut in cuts for word in filter(is_word, cut))
    if not counts:
        return 0.0
    alone = tokenizer(list(counts), add_special_tokens=False)["input_ids"]
    dropped = sum(count for count, ids in zip(counts.values(), alone, strict=True) if not tokenizer.decode(ids).strip())
    without_marks = [" ".join("".join(piece if is_word(piece) else " " for piece in cut).split()) for cut in cuts]
    encoded = tokenizer(without_marks, add_special_tokens=False, verbose=False)["input_ids"]
    token_counts = Counter(token for row in encoded for token in row)
    return max(dropped / counts.total(), token_counts[tokenizer.unk_token_id] / max(1, token_counts.total()))


def require_known_words(name: str, tokenizer: Any, premises: Sequence[str], hypotheses: Sequence[str]) -> None:
    share = unknown_share(tokenizer, premises, hypotheses)
    require(
        share <= MOST_UNKNOWN,
        f"The tokenizer of {name} does not know {share:.0%} of the words in these pairs, so the model cannot read "
        "them. Check that it is the model's own tokenizer, and made for such text.",
    )


def coverage_warnings(tokenizer: Any, sets: Mapping[str, Pairs]) -> list[str]:
    """One warning for the sets whose pairs the tokenizer's length cuts, and one for those whose words it lacks."""
    limit = tokenizer.model_max_length
    cut_shares, unknown_shares = [], []
    for name, pairs in sets.items():
        rows = _sample(len(pairs), _ROWS_FOR_LENGTHS)
        cut = _count_longer(tokenizer, [(pairs.premise[row], pairs.hypothesis[row]) for row in rows], limit)
        if cut and cut >= CUT_WARNING * len(rows):
            counted = f"{cut:,} of {'a sample of ' if len(rows) < len(pairs) else ''}{len(rows):,}"
            cut_shares.append(f"{cut / len(rows):.1%} of the {pairs.noun} in {name} ({counted})")
        if (share := unknown_share(tokenizer, pairs.premise, pairs.hypothesis)) > MOST_UNKNOWN:
            unknown_shares.append(f"{share:.0%} of the words in {name}")
    warnings = []
    if cut_shares:
        warnings.append(
            f"{' and '.join(cut_shares)} are over {limit:,} tokens, so the model does not see all their words, here or "
            "wherever it is used."
        )
    if unknown_shares:
        warnings.append(f"The model's tokenizer does not know {' or '.join(unknown_shares)}.")
    return warnings


def _count_longer(tokenizer: Any, texts: Sequence[tuple[str, str]], limit: int) -> int:
    # An ASCII sentence has at most a token a character, and one more to mark its start.
    fits = limit - tokenizer.num_special_tokens_to_add(pair=True) - 2
    texts = [pair for pair in texts if len(both := "".join(pair)) > fits or not both.isascii()]
    if not texts:
        return 0
    # One token over the limit tells as much as all of them, and bounds the memory.
    encoded = tokenizer(*filter(any, map(list, zip(*texts, strict=True))), truncation=True, max_length=limit + 1)
    return sum(len(ids) > limit for ids in encoded["input_ids"])
