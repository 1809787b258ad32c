"""What every checkpoint must do before it is trained or scored. It is tried on a few pairs, and never assumed.

The rules know no architecture by name, so one that transformers adds later either passes or is refused.
"""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.models import coverage
from raydebias.models.checkpoint import load_checkpoint, save_model, some_of
from raydebias.models.classifier import BATCHING, WIDTH, Batching, classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.tokens import Ragged, tokenise

_SAME = 1e-4  # of the largest value: above float32's rounding in a large model
_CHANGED = 1e-6  # the same, where the shapes and so the rounding are equal
_WORDS = ((2, 2), (4, 2), (12, 6))  # in each trial pair's premise and hypothesis


class Contract:
    """One model under trial. It must be on the CPU, in float32."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        self.name, self.model, self.tokenizer = name, model.eval(), tokenizer
        with self._trying("read a pair of texts"):
            self.pairs = _trial_pairs(tokenizer)
            self.tokens = tokenise(tokenizer, *zip(*self.pairs, strict=True))
            self.shortest = self.tokens.span(0, 1)

    def require_scoring(self) -> dict[str, Any]:
        """Finds the fastest batches that give the stock model's logits for each pair alone.

        Returns what `classifier_for` must know beyond its defaults, which is also put in the model's config.
        """
        config = self.model.config
        for key in (BATCHING, WIDTH):  # an earlier trial's, saved with the model
            vars(config).pop(key, None)
        logits = self._stock_logits()
        require(logits.isfinite().all(), f"The outputs of {self.name} are NaN or infinite.")
        for batching in Batching:
            notes: dict[str, Any] = {} if batching is Batching.PADDED else {BATCHING: batching.value}
            config.update(notes)
            try:
                with self._trying("take a batch of pairs"):
                    classifier = classifier_for(self.model)
                    together, alone = classifier(self.tokens), classifier(self.shortest)["pooled"]
            except RaydebiasError:
                if batching is Batching.SINGLE_ROWS:
                    raise
                continue
            if _same(together["logits"], logits) and _same(together["pooled"][:1], alone):
                notes |= {} if alone.shape[1] == classifier.width else {WIDTH: alone.shape[1]}
                config.update(notes)
                return notes
        require(_same(self._stock_logits(), logits), f"{self.name} gives other logits each time that it reads a pair.")
        inputs = ", ".join(self.tokenizer(*self.pairs[0]))
        raise RaydebiasError(f"{self.name} needs more than tokens and their types: its tokenizer gives {inputs}.")

    def require_training(self, config: ModelConfig, new: Collection[str]) -> None:
        """Follows `require_scoring`. `new` names the weights that were drawn afresh. The model is spoilt afterwards."""
        self._require_whole_text()
        self._require_reloading()
        if config.layers is not None:
            self._require_layers(config.layers)
        if config.dropout is not None:
            self._require_dropout(config.dropout)
        self._require_only_head(new)

    def require_precision(self, precision: str, dtype: torch.dtype) -> None:
        mend = " Set train.precision to fp32."
        with self._trying(f"run in {precision}", mend), torch.autocast(self.model.device.type, dtype):
            logits = classifier_for(self.model)(self.shortest)["logits"]
        require(logits.isfinite().all(), f"The outputs of {self.name} overflow in {precision}.{mend}")

    def _require_whole_text(self) -> None:
        row = self.tokens[len(self.tokens) - 1]
        places = np.flatnonzero(~np.isin(row[:, 0], self.tokenizer.all_special_ids))
        rows = np.stack([row] * 3)
        for changed, place in zip(rows[1:], places[[0, -1]], strict=True):
            changed[place, 0] = next(i for i in row[places, 0] if i != row[place, 0])
        with self._trying("classify a pair of texts"):
            outputs = classifier_for(self.model)(Ragged.with_lengths(np.concatenate(rows), [len(row)] * 3))
        for key, what in (("logits", "prediction"), ("pooled", "pooled vector")):
            before, *after = outputs[key]
            for end, values in zip(("first", "last"), after, strict=True):
                require(
                    (values - before).abs().max() > _CHANGED * before.abs().max(),
                    f"{self.name} does not read the whole text: its {what} ignores a pair's {end} word.",
                )

    def _require_reloading(self) -> None:
        with self._trying("be saved and loaded again"), tempfile.TemporaryDirectory(prefix="raydebias-") as folder:
            save_model(self.model, self.tokenizer, Path(folder))
            model, tokenizer, missing = load_checkpoint(folder)
            require(not missing, f"it loses {some_of(missing)}")
            require(model.config.id2label == self.model.config.id2label, "its labels change")
            logits = (_stock(*each, self.pairs[0]).logits for each in ((model, tokenizer), (self.model, self.tokenizer)))
            require(_same(*logits), "its logits change")

    def _require_layers(self, layers: int) -> None:
        with self._trying("classify a pair of texts"):
            depth = len(self._states()[0]) - 1
        require(depth == layers, f"model.layers does not apply to {self.name}: with {layers}, it still runs {depth}.")

    def _require_dropout(self, rate: float) -> None:
        with self._trying("run with dropout"), _DropoutRates() as used:
            _stock(self.model.train(), self.tokenizer, self.pairs[0])
        self.model.eval()
        others = ", ".join(f"{other:g}" for other in sorted(used.rates - {0, rate}))
        require(not others, f"model.dropout does not apply to {self.name}: a part of it keeps the rate {others}.")
        require(not rate or rate in used.rates, f"model.dropout does not apply to {self.name}: it has no dropout.")

    def _require_only_head(self, new: Collection[str]) -> None:
        """The head is whatever comes after the last layer, so NaN in its weights reaches no layer's states."""
        weights = self.model.state_dict()
        for name in new:
            if weights[name].is_floating_point():
                weights[name].fill_(torch.nan)
        with self._trying("classify a pair of texts"):
            kept = all(stack[-1].isfinite().all() for stack in self._states())
        inside = [name for name in new if name.startswith(f"{self.model.base_model_prefix}.")]
        require(kept, f"{self.name} lacks pretrained weights, which would be drawn at random: {some_of(inside or new)}.")

    def _stock_logits(self) -> Tensor:
        with self._trying("classify a pair of texts"):
            return torch.cat([_stock(self.model, self.tokenizer, pair).logits for pair in self.pairs])

    def _states(self) -> list[Sequence[Tensor]]:
        """Every layer's states, for each stack of layers. An encoder's come first."""
        output = _stock(self.model, self.tokenizer, self.pairs[0], output_hidden_states=True)
        stacks = ("hidden_states", "encoder_hidden_states", "decoder_hidden_states")
        return [output[key] for key in stacks if output.get(key)]

    @contextlib.contextmanager
    def _trying(self, action: str, mend: str = "") -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except Exception as error:  # transformers has no common exception class
            raise RaydebiasError(f"{self.name} cannot {action} ({cause_of(error)}).{mend}") from error


class _DropoutRates(TorchFunctionMode):
    """Notes the rate of each dropout that runs. Many are plain calls, with no module to look at."""

    def __init__(self) -> None:
        super().__init__()
        self.rates: set[float] = set()

    def __torch_function__(self, function: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.dropout and kwargs["training"]:
            self.rates.add(kwargs["p"])
        elif function is functional.scaled_dot_product_attention:
            self.rates.add(args[4] if len(args) > 4 else kwargs.get("dropout_p", 0))
        return function(*args, **kwargs)


def _trial_pairs(tokenizer: Any) -> list[tuple[str, str]]:
    """Pairs of the tokenizer's own words, whatever its language: the shortest first, and two of one length."""
    ids = np.unique(np.linspace(0, tokenizer.vocab_size - 1, 200, dtype=int)).tolist()
    pieces = (tokenizer.decode([i], skip_special_tokens=True).strip() for i in ids)
    spelt = list(dict.fromkeys(piece.lower() for piece in pieces if piece.isalnum()))
    words = [word for word, kept in zip(spelt, coverage.known(tokenizer, spelt), strict=True) if kept]
    require(len(words) > 1, "its tokenizer knows no words")
    stream = iter(np.resize(words, np.sum(_WORDS)))
    short, middle, long = ([" ".join(next(stream) for _ in range(count)) for count in pair] for pair in _WORDS)
    return [(premise, hypothesis) for premise, hypothesis in (short, middle, middle[::-1], long)]


def _stock(model: Any, tokenizer: Any, pair: tuple[str, str], **options: bool) -> Any:
    """One pair, as `pipeline` would run it."""
    return model(**tokenizer(*pair, truncation=True, return_tensors="pt"), **options)


def _same(ours: Tensor, stock: Tensor) -> bool:
    return ours.shape == stock.shape and bool((ours - stock).abs().max() <= _SAME * stock.abs().max().clamp(min=0.1))
