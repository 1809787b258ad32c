"""Joins a decoder's texts by a template. It lives in the tokenizer, so a saved model needs nothing of ours."""

from typing import Any

from tokenizers.processors import TemplateProcessing

from raydebias.errors import require
from raydebias.models.config import template_parts

DEFAULT = "{premise}\n{hypothesis}\n"


def template_for(tokenizer: Any, asked: str | None, is_tuned: bool) -> str:
    """Empty where the tokenizer's own way stays: it marks a pair's end, or the head was trained on it."""
    if asked is not None:
        return asked
    plain = tokenizer("a", "a")["input_ids"][-1] not in tokenizer.all_special_ids
    return DEFAULT if plain and not is_tuned and hasattr(tokenizer, "backend_tokenizer") else ""


def apply(tokenizer: Any, template: str) -> None:
    """Its words count as special tokens, so truncation spares them. A single text has the same start and end."""
    require(hasattr(tokenizer, "backend_tokenizer"), "model.template needs a tokenizer with a tokenizer.json.")
    marked, bare = (tokenizer("a", add_special_tokens=special)["input_ids"] for special in (True, False))
    start, middle, end = (tokenizer(part, add_special_tokens=False)["input_ids"] for part in template_parts(template))
    parts = {"start": marked[: marked.index(bare[0])] + start, "middle": middle, "end": end}
    parts = {name: ids for name, ids in parts.items() if ids}
    single, pair = (
        [piece for piece in pieces if piece.startswith("$") or piece in parts]
        for pieces in (["start", "$A", "end"], ["start", "$A", "middle", "$B:0", "end"])
    )
    tokens = [{"id": name, "ids": ids, "tokens": tokenizer.convert_ids_to_tokens(ids)} for name, ids in parts.items()]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(single=single, pair=pair, special_tokens=tokens)
