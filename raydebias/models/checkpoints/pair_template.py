"""Joins a decoder's texts by a template. It lives in the tokenizer, so a saved model needs nothing of ours."""

from typing import Any

from tokenizers.processors import TemplateProcessing

from raydebias.errors import require
from raydebias.models.config import template_parts

DEFAULT = "{premise}\n{hypothesis}\n"


def template_for(tokenizer: Any, requested: str | None, is_tuned: bool) -> str:
    """The template to use. There is none if the tokenizer marks a pair's end, or a head was trained without one."""
    if requested is not None:
        return requested
    marks_end = tokenizer("a", "a")["input_ids"][-1] in tokenizer.all_special_ids
    return "" if marks_end or is_tuned or not hasattr(tokenizer, "backend_tokenizer") else DEFAULT


def apply(tokenizer: Any, template: str) -> None:
    """Makes the tokenizer join texts by the template. A single text gets the same start and end.

    The template's words count as special tokens, so truncation spares them.
    """
    require(hasattr(tokenizer, "backend_tokenizer"), "model.template needs a tokenizer with a tokenizer.json.")

    def plain_ids(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False)["input_ids"]

    with_marks = tokenizer("a", add_special_tokens=True)["input_ids"]
    leading_marks = with_marks[: with_marks.index(plain_ids("a")[0])]
    start, middle, end = map(plain_ids, template_parts(template))
    parts = {name: ids for name, ids in (("start", leading_marks + start), ("middle", middle), ("end", end)) if ids}

    def without_empty_parts(*names: str) -> list[str]:
        return [name for name in names if name.startswith("$") or name in parts]

    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=without_empty_parts("start", "$A", "end"),
        pair=without_empty_parts("start", "$A", "middle", "$B:0", "end"),
        special_tokens=[
            {"id": name, "ids": ids, "tokens": tokenizer.convert_ids_to_tokens(ids)} for name, ids in parts.items()
        ],
    )
