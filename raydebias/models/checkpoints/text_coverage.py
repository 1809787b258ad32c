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
_ROWS_FOR_WORDS = 500
_ROWS_FOR_LENGTHS = 20_000


def _sample(rows: int, size: int) -> Sequence[int]:
    return range(rows) if rows <= size else random.Random(0).sample(range(rows), size)


def known(tokenizer: Any, words: Sequence[str]) -> list[bool]:
    """Whether anything of each word comes back from its tokens. Some tokenizers drop what they do not know."""
    rows = tokenizer(list(words), add_special_tokens=False)["input_ids"] if words else []
    special = set(tokenizer.all_special_ids)
    return [bool(tokenizer.decode([token for token in ids if token not in special]).strip()) for ids in rows]


def unknown_share(tokenizer: Any, premises: Sequence[str], hypotheses: Sequence[str]) -> float:
    """The larger of two shares: the words that the tokenizer drops, and the tokens that are its unknown token.

    Tokens are counted in the running text, since a tokenizer may know a word only with its neighbours, or only a part.
    """
    rows = _sample(len(premises), _ROWS_FOR_WORDS)
    pieces_of_rows = [pieces(f"{premises[row]} {hypotheses[row]}") for row in rows]
    word_counts = Counter(piece for row in pieces_of_rows for piece in row if is_word(piece))
    if not word_counts:
        return 0.0
    ids_of_words = tokenizer(list(word_counts), add_special_tokens=False)["input_ids"]
    counted_ids = zip(word_counts.values(), ids_of_words, strict=True)
    dropped_words = sum(count for count, ids in counted_ids if not tokenizer.decode(ids).strip())
    ids_of_rows = tokenizer(list(map(_without_marks, pieces_of_rows)), add_special_tokens=False, verbose=False)
    token_counts = Counter(token for row in ids_of_rows["input_ids"] for token in row)
    unknown_tokens = token_counts[tokenizer.unk_token_id]
    return max(dropped_words / word_counts.total(), unknown_tokens / max(1, token_counts.total()))


def _without_marks(text_pieces: Sequence[str]) -> str:
    spaced = "".join(piece if is_word(piece) else " " for piece in text_pieces)
    return " ".join(spaced.split())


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
    cut_shares = []
    unknown_shares = []
    for name, pairs in sets.items():
        rows = _sample(len(pairs), _ROWS_FOR_LENGTHS)
        too_long = _count_longer(tokenizer, [(pairs.premise[row], pairs.hypothesis[row]) for row in rows], limit)
        if too_long and too_long >= CUT_WARNING * len(rows):
            counts = f"{too_long:,} of {'a sample of ' if len(rows) < len(pairs) else ''}{len(rows):,}"
            cut_shares.append(f"{too_long / len(rows):.1%} of the {pairs.noun} in {name} ({counts})")
        share = unknown_share(tokenizer, pairs.premise, pairs.hypothesis)
        if share > MOST_UNKNOWN:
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


def _count_longer(tokenizer: Any, pairs: Sequence[tuple[str, str]], limit: int) -> int:
    """How many of the pairs have more than `limit` tokens."""
    # An ASCII sentence has at most a token for each character, and one more to mark its start.
    safe_characters = limit - tokenizer.num_special_tokens_to_add(pair=True) - 2
    doubtful = [pair for pair in pairs if sum(map(len, pair)) > safe_characters or not all(map(str.isascii, pair))]
    if not doubtful:
        return 0
    columns = [list(column) for column in zip(*doubtful, strict=True) if any(column)]
    # One token over the limit tells as much as all of them, and bounds the memory.
    encoded = tokenizer(*columns, truncation=True, max_length=limit + 1)
    return sum(len(ids) > limit for ids in encoded["input_ids"])
