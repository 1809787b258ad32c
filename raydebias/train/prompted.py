"""A language model as a classifier, with no training: each label scores the likelihood of its word after a prompt."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raydebias.data.labels import canonical
from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models.checkpoints import overrides as options
from raydebias.models.checkpoints.files import load_language_model
from raydebias.models.config import TEXT_NAMES, ModelConfig
from raydebias.models.fast_path.kernels import to_device
from raydebias.models.memory_needs import memory_bytes, require_room
from raydebias.models.tokens import Ragged
from raydebias.train.hardware import in_pieces_that_fit, local_device
from raydebias.train.predict import map_rows

NLI_PROMPT = (
    "Premise: {premise}\nHypothesis: {hypothesis}\nDoes the premise entail the hypothesis? Answer yes, maybe or no."
)
DEFAULT_WORDS = {"entailment": "yes", "neutral": "maybe", "contradiction": "no"}
_MOST_TOKENS = 2048
_PIECES = 4  # a batch holds a score for every word of the vocabulary


@dataclass(frozen=True)
class Prompted:
    model: Any
    tokenizer: Any
    prompt: str
    words: dict[str, str]  # by label

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.words)

    def logits(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        """The log-likelihood of each label's word, summed over its tokens."""
        pairs = Pairs("", list(premises), list(hypotheses), [""] * len(premises))
        require(
            set(TEXT_NAMES.findall(self.prompt)) == (needed := pairs.text_columns()).keys(),
            f"For these rows, --prompt must have {' and '.join(f'{{{name}}}' for name in needed)}, and no other.",
        )
        before, after = self._frame()
        space = "" if self.model.config.is_encoder_decoder or self.tokenizer.chat_template else " "
        answers = [self._ids(space + word) for word in self.words.values()]
        unknown = any(self.tokenizer.unk_token_id in ids for ids in answers)
        require(
            len(set(map(tuple, answers))) == len(answers) and not unknown,
            "The model cannot read one of --label-words, or reads two of them alike.",
        )
        room = self.tokenizer.model_max_length - len(before) - len(after) - max(map(len, answers))
        rows = Ragged.of([before + self._filled(texts, room) + after for texts in pairs.records()])

        def scores(batch: np.ndarray) -> Tensor:
            # Words that differ only in their last token, as words of one token do, share a forward pass.
            starts = {tuple(ids[:-1]) for ids in answers}
            chances = {start: self._log_chances(rows.take(batch), list(start)) for start in starts}
            return torch.stack([chances[tuple(ids[:-1])][:, range(len(ids)), ids].sum(1) for ids in answers], 1)

        with torch.no_grad():
            return in_pieces_that_fit(lambda here: map_rows(scores, rows.lengths, here), _PIECES)

    def _ids(self, text: str, **options: bool) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, **options)["input_ids"]

    def _frame(self) -> tuple[list[int], list[int]]:
        """The tokens around the prompt. Only here is the name of a special token read as one."""
        if self.tokenizer.chat_template:
            chat = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": "{text}"}], tokenize=False, add_generation_prompt=True
            )
            before, after = (self._ids(part, split_special_tokens=False) for part in chat.split("{text}", 1))
            return before, after
        marked, bare = self.tokenizer("a")["input_ids"], self._ids("a")
        at = marked.index(bare[0])
        return marked[:at], marked[at + len(bare) :] if self.model.config.is_encoder_decoder else []

    def _filled(self, texts: dict[str, str], room: int) -> list[int]:
        """The longest text is cut until the prompt fits, so the question is never lost."""
        while len(ids := self._ids(TEXT_NAMES.sub(lambda name: texts[name[1]], self.prompt))) > room:
            longest = max(TEXT_NAMES.findall(self.prompt), key=lambda name: len(texts[name]))
            require(texts[longest], f"The prompt alone is over the model's limit of {room:,} tokens.")
            texts[longest] = texts[longest][: int(len(texts[longest]) * min(0.95, max(0.5, room / len(ids))))]
        return ids

    def _log_chances(self, prompts: Ragged, start: list[int]) -> Tensor:
        """[rows, places, vocabulary]: of an answer's first token, and of the one after each token of `start`."""
        model, device = self.model, self.model.device
        if not model.config.is_encoder_decoder:
            prompts = Ragged.of([[*prompts[row], *start] for row in range(len(prompts))])
        index, real = prompts.grid()
        inputs = {
            "input_ids": to_device(prompts.values[index], device),
            "attention_mask": to_device(real, device).long(),
        }
        if model.config.is_encoder_decoder:
            answer = torch.tensor([[model.config.decoder_start_token_id, *start]] * len(prompts), device=device)
            return model(**inputs, decoder_input_ids=answer, use_cache=False).logits.log_softmax(-1)
        places = prompts.lengths[:, None] + np.arange(-len(start) - 1, 0)
        if "logits_to_keep" in inspect.signature(model.forward).parameters:  # the rows are of similar length
            kept = np.unique(places)
            inputs["logits_to_keep"], places = to_device(kept, device), kept.searchsorted(places)
        logits = model(**inputs, use_cache=False).logits
        return logits.take_along_dim(to_device(places[..., None], device), 1).log_softmax(-1)


def load_prompted(name: str, prompt: str, words: Mapping[str, str]) -> Prompted:
    by_label = {canonical(label): word for label, word in (words or DEFAULT_WORDS).items()}
    require(len(by_label) > 1, "--label-words needs a word for each label, as in positive=great,negative=bad.")
    require_room(ModelConfig(name), memory_bytes(local_device()), training=False)
    model, tokenizer = load_language_model(name)
    tokenizer.model_max_length = min(tokenizer.model_max_length, options.length_limit(model), _MOST_TOKENS)
    written = (NLI_PROMPT if prompt == "nli" else prompt).replace(
        "\\n", "\n"
    )  # a shell makes a line break hard to type
    return Prompted(model.to(local_device()).eval(), tokenizer, written, by_label)
