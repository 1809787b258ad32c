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
_PIECES = 4  # Batches are smaller than a classifier's, since each holds a score for every word of the vocabulary.


@dataclass(frozen=True)
class Prompted:
    model: Any
    tokenizer: Any
    prompt: str
    words: dict[str, str]  # Each label's answer.

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.words)

    def logits(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        """The log-likelihood of each label's word, summed over its tokens."""
        pairs = Pairs("", list(premises), list(hypotheses), [""] * len(premises))
        text_names = pairs.text_columns().keys()
        require(
            set(TEXT_NAMES.findall(self.prompt)) == text_names,
            f"For these rows, --prompt must have {' and '.join(f'{{{name}}}' for name in text_names)}, and no other.",
        )
        ids_before, ids_after = self._ids_around_prompt()
        answers = self._answer_ids()
        room = self.tokenizer.model_max_length - len(ids_before) - len(ids_after) - max(map(len, answers))
        prompts = Ragged.of([ids_before + self._filled_prompt(texts, room) + ids_after for texts in pairs.records()])

        def scores(batch: np.ndarray) -> Tensor:
            return self._answer_scores(prompts.take(batch), answers)

        with torch.no_grad():
            return in_pieces_that_fit(lambda workers: map_rows(scores, prompts.lengths, workers), _PIECES)

    def _ids(self, text: str, **tokenizer_options: bool) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, **tokenizer_options)["input_ids"]

    def _answer_ids(self) -> list[list[int]]:
        answer_starts_a_text = self.model.config.is_encoder_decoder or self.tokenizer.chat_template
        space = "" if answer_starts_a_text else " "
        answers = [self._ids(space + word) for word in self.words.values()]
        are_distinct = len(set(map(tuple, answers))) == len(answers)
        are_known = not any(self.tokenizer.unk_token_id in ids for ids in answers)
        require(are_distinct and are_known, "The model cannot read one of --label-words, or reads two of them alike.")
        return answers

    def _ids_around_prompt(self) -> tuple[list[int], list[int]]:
        """The tokens that go before and after the prompt. Only in these is the name of a special token read as one."""
        if self.tokenizer.chat_template:
            chat = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": "{text}"}], tokenize=False, add_generation_prompt=True
            )
            before, after = chat.split("{text}", 1)
            return self._ids(before, split_special_tokens=False), self._ids(after, split_special_tokens=False)
        # What the tokenizer adds around one word shows what it would add around the prompt.
        with_special_tokens = self.tokenizer("a")["input_ids"]
        word = self._ids("a")
        word_start = with_special_tokens.index(word[0])
        ids_after = with_special_tokens[word_start + len(word) :] if self.model.config.is_encoder_decoder else []
        return with_special_tokens[:word_start], ids_after

    def _filled_prompt(self, texts: dict[str, str], room: int) -> list[int]:
        """The prompt's ids for one row. The longest text is cut until they fit, so the question is never lost."""
        while True:
            ids = self._ids(TEXT_NAMES.sub(lambda match: texts[match[1]], self.prompt))
            if len(ids) <= room:
                return ids
            longest = max(TEXT_NAMES.findall(self.prompt), key=lambda name: len(texts[name]))
            require(texts[longest], f"The prompt alone is over the model's limit of {room:,} tokens.")
            share_kept = min(0.95, max(0.5, room / len(ids)))
            texts[longest] = texts[longest][: int(len(texts[longest]) * share_kept)]

    def _answer_scores(self, prompts: Ragged, answers: list[list[int]]) -> Tensor:
        # Answers that differ only in their last token, as answers of one token do, share a forward pass.
        prefixes = {tuple(ids[:-1]) for ids in answers}
        by_prefix = {prefix: self._log_probabilities(prompts, list(prefix)) for prefix in prefixes}
        return torch.stack([by_prefix[tuple(ids[:-1])][:, range(len(ids)), ids].sum(1) for ids in answers], 1)

    def _log_probabilities(self, prompts: Ragged, prefix: list[int]) -> Tensor:
        """The distribution of the token after each prompt, and after each token of `prefix` when that follows.

        Its shape is [rows, 1 + len(prefix), vocabulary].
        """
        model = self.model
        device = model.device
        if not model.config.is_encoder_decoder:
            prompts = Ragged.of([[*prompts[row], *prefix] for row in range(len(prompts))])
        index, is_real = prompts.grid()
        inputs = {
            "input_ids": to_device(prompts.values[index], device),
            "attention_mask": to_device(is_real, device).long(),
        }
        if model.config.is_encoder_decoder:
            decoder_ids = torch.tensor([[model.config.decoder_start_token_id, *prefix]] * len(prompts), device=device)
            return model(**inputs, decoder_input_ids=decoder_ids, use_cache=False).logits.log_softmax(-1)

        positions = prompts.lengths[:, None] + np.arange(-len(prefix) - 1, 0)
        if "logits_to_keep" in inspect.signature(model.forward).parameters:
            kept_positions = np.unique(positions)  # These are few, since a batch's rows are of similar length.
            inputs["logits_to_keep"] = to_device(kept_positions, device)
            positions = kept_positions.searchsorted(positions)
        logits = model(**inputs, use_cache=False).logits
        return logits.take_along_dim(to_device(positions[..., None], device), 1).log_softmax(-1)


def load_prompted(name: str, prompt: str, words: Mapping[str, str]) -> Prompted:
    word_by_label = {canonical(label): word for label, word in (words or DEFAULT_WORDS).items()}
    require(len(word_by_label) > 1, "--label-words needs a word for each label, as in positive=great,negative=bad.")
    require_room(ModelConfig(name), memory_bytes(local_device()), training=False)
    model, tokenizer = load_language_model(name)
    tokenizer.model_max_length = min(tokenizer.model_max_length, options.length_limit(model), _MOST_TOKENS)
    prompt = NLI_PROMPT if prompt == "nli" else prompt
    prompt = prompt.replace("\\n", "\n")  # A line break is hard to type in a shell.
    return Prompted(model.to(local_device()).eval(), tokenizer, prompt, word_by_label)
