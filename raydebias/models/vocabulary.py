"""Word-level tokenizers, for models from scratch and for GloVe-format vectors."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from raydebias.errors import RaydebiasError, cause_of, require

_SPECIAL_TOKENS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_SPLITTER = pre_tokenizers.BertPreTokenizer()


def count_words(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word, _ in _SPLITTER.pre_tokenize_str(text.lower()))


def most_words(pairs: Iterable[tuple[str, str]], least: int) -> int:
    """The most words in any one pair, or `least` if that is more."""
    texts = (" ".join(pair) for pair in pairs)
    long_texts = (text for text in texts if len(text) > least)  # a text has no more words than characters
    return max((max(least, len(_SPLITTER.pre_tokenize_str(text))) for text in long_texts), default=least)


def word_tokenizer(words: Iterable[str]) -> Any:
    from transformers import PreTrainedTokenizerFast

    ids = {word: i for i, word in enumerate([*_SPECIAL_TOKENS.values(), *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = _SPLITTER
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        split_special_tokens=True,
        **_SPECIAL_TOKENS,
    )


def read_vectors(path: Path, wanted: Counter[str]) -> tuple[Any, np.ndarray]:
    """A tokenizer and a table for the wanted words that the file has. Special tokens get zeros."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    line_number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):  # noqa: B007
                word, _, numbers = line.rstrip().partition(" ")
                if word.isdigit() and numbers.isdigit() and not width:
                    continue  # word2vec's header of counts
                width = width or len(numbers.split())
                if word in wanted and word not in vectors:
                    fields = numbers.split()
                    if len(fields) <= width:  # GloVe has a few words with spaces, which no tokenizer here can produce
                        vectors[word] = np.array(fields, np.float32).reshape(width)
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot read the vectors in {path}, line {line_number}: {cause_of(error)}") from error
    require(vectors, f"{path} has a vector for none of the data's words. Each line is a word, then numbers.")
    special_vectors = np.zeros((len(_SPECIAL_TOKENS), width), np.float32)
    return word_tokenizer(vectors), np.vstack([special_vectors, *vectors.values()])
