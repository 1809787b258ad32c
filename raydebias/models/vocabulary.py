"""Word-level tokenizers, for models from scratch and for GloVe-format vectors."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from raydebias.errors import RaydebiasError, cause_of, require

_SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_SPLITTER = pre_tokenizers.BertPreTokenizer()


def count_words(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word, _ in _SPLITTER.pre_tokenize_str(text.lower()))


def most_words(pairs: Iterable[tuple[str, str]], least: int) -> int:
    """In any one pair, or `least`. A text has no more words than characters."""
    texts = (text for pair in pairs if len(text := " ".join(pair)) > least)
    return max([least, *(len(_SPLITTER.pre_tokenize_str(text)) for text in texts)])


def word_tokenizer(words: Iterable[str]) -> Any:
    from transformers import PreTrainedTokenizerFast

    ids = {word: i for i, word in enumerate([*_SPECIAL.values(), *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = _SPLITTER
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        split_special_tokens=True,
        **_SPECIAL,
    )


def read_vectors(path: Path, wanted: Counter[str]) -> tuple[Any, np.ndarray]:
    """A tokenizer and a table for the wanted words that the file has. Special tokens get zeros."""
    vectors: dict[str, np.ndarray] = {}
    width = number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):  # noqa: B007
                word, _, numbers = line.rstrip().partition(" ")
                if word.isdigit() and numbers.isdigit() and not width:
                    continue  # word2vec's header of counts
                width = width or len(numbers.split())
                # GloVe has a few words with spaces in them, which no tokenizer here can produce.
                if word in wanted and word not in vectors and len(fields := numbers.split()) <= width:
                    vectors[word] = np.array(fields, np.float32).reshape(width)
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot read the vectors in {path}, line {number}: {cause_of(error)}") from error
    require(vectors, f"{path} has a vector for none of the data's words. Each line is a word, then numbers.")
    return word_tokenizer(vectors), np.vstack([np.zeros((len(_SPECIAL), width), np.float32), *vectors.values()])
