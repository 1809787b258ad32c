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

from raydebias.data.word_breaks import is_word
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.models.checkpoints import text_coverage
from raydebias.models.checkpoints.files import load_checkpoint, save_model
from raydebias.models.classifier import BATCHING, POOLS_LAST, WIDTH, Batching, classifier_for, without_cache
from raydebias.models.config import ModelConfig
from raydebias.models.fast_path.kernels import QuickDropout
from raydebias.models.tokens import Ragged, tokenise
from raydebias.models.weight_fit import some_of

_SAME = 1e-4  # of the largest value: above float32's rounding in a large model
_CHANGED = 1e-6  # the same, where the shapes and so the rounding are equal
_WORDS = ((2, 2), (3, 2), (12, 6))  # in each trial pair's premise and hypothesis; odd and even, for strided models


@contextlib.contextmanager
def trying(name: str, action: str, mend: str = "") -> Iterator[None]:
    """Turns whatever a model raises into a refusal that says what it was asked to do."""
    try:
        with torch.no_grad():
            yield
    except Exception as error:  # transformers has no common exception class
        raise RaydebiasError(f"{name} cannot {action} ({cause_of(error)}).{mend}") from error


class Contract:
    """One model under trial, in float32. Only `require_precision` takes one that is not on the CPU."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        self.name, self.model, self.tokenizer = name, model.eval(), tokenizer
        with trying(self.name, "read a pair of texts"):
            self.pairs = _trial_pairs(tokenizer)
            premises, hypotheses = zip(*self.pairs, strict=True)
            self.tokens = tokenise(tokenizer, premises, hypotheses)
            self.shortest = self.tokens.span(0, 1)
            first = tokenizer(*self.pairs[0], return_special_tokens_mask=True)  # a template's words are marked too
            marks = [*tokenizer.all_special_ids, *np.compress(first["special_tokens_mask"], first["input_ids"])]
            self.word_ids = np.setdiff1d(self.tokens.values[:, 0], marks)
            require(len(self.word_ids) > 1, "its tokenizer makes all words alike")

    def require_scoring(self) -> dict[str, Any]:
        """Puts in the model's config what `classifier_for` must know beyond its defaults, and returns that."""
        found, keys = vars(self.model.config), (BATCHING, POOLS_LAST, WIDTH)
        for key in keys:  # an earlier trial's, saved with the model
            found.pop(key, None)
        logits = self._stock_logits()
        require(logits.isfinite().all(), f"The outputs of {self.name} are NaN or infinite.")
        self._choose_batching(logits)
        self._choose_pooling()
        if found.get(POOLS_LAST) and BATCHING not in found:
            found[BATCHING] = Batching.END_TO_END.value
            if not self._batches_give(logits):
                del found[BATCHING]
        return {key: found[key] for key in keys if key in found}

    def require_training(self, config: ModelConfig, new: Collection[str]) -> None:
        """Follows `require_scoring`. `new` names the weights that were drawn afresh. The model is spoilt afterwards."""
        self._require_whole_text()
        self._require_reloading()
        self._require_training_mode(config.dropout)
        self._require_only_head(new)

    def require_fewer_layers(self, whole: Any, layers: int) -> None:
        """`whole` is the same checkpoint with all its layers. Some models run others beside those that they count."""
        surplus = whole.config.get_text_config().num_hidden_layers - layers
        dropped = len(self._states(whole)[0]) - len(self._states(self.model)[0])
        require(
            dropped == surplus,
            f"model.layers does not apply to {self.name}: it drops {dropped} of its layers, not {surplus}.",
        )

    def require_precision(self, precision: str, dtype: torch.dtype) -> None:
        mend = " Set train.precision to fp32."
        with trying(self.name, f"run in {precision}", mend), torch.autocast(self.model.device.type, dtype):
            logits = classifier_for(self.model)(self.shortest)["logits"]
        require(logits.isfinite().all(), f"The outputs of {self.name} overflow in {precision}.{mend}")

    def pads_rightly(self) -> bool:
        """Whether a batch, padded on the tokenizer's own side, gives the logits of each pair alone."""
        if self.tokenizer.pad_token_id is None:
            return True
        with trying(self.name, "take a batch of pairs"):
            columns = map(list, zip(*self.pairs, strict=True))
            batch = self.tokenizer(*columns, truncation=True, padding=True, return_tensors="pt")
            together = self.model(**batch, **without_cache(self.model)).logits
        return _same(together, self._stock_logits())

    def _batches_give(self, logits: Tensor) -> bool:
        try:
            together, alone = self._ours(self.tokens), self._ours(self.shortest)
        except RaydebiasError:
            return False
        return _same(together["logits"], logits) and _same(together["pooled"][:1], alone["pooled"])

    def _choose_batching(self, logits: Tensor) -> None:
        """The fastest batches that give the stock model's logits for each pair alone."""
        for batching in (Batching.PADDED, Batching.EQUAL_LENGTHS, Batching.SINGLE_ROWS):
            if batching is not Batching.PADDED:
                setattr(self.model.config, BATCHING, batching.value)
            if self._batches_give(logits):
                return
        self._ours(self.tokens)  # raises its own cause, if it has one
        require(_same(self._stock_logits(), logits), f"{self.name} gives other logits each time that it reads a pair.")
        inputs = ", ".join(self.tokenizer(*self.pairs[0]))
        raise RaydebiasError(f"{self.name} needs more than tokens and their types: its tokenizer gives {inputs}.")

    def _choose_pooling(self) -> None:
        """In a decoder, only the last token has seen all the others."""
        pooled = self._with_ends_changed(self.tokens[0])["pooled"]
        if not _changed(pooled[0], pooled[2]):
            setattr(self.model.config, POOLS_LAST, True)
        if pooled.shape[1] != classifier_for(self.model).width:
            setattr(self.model.config, WIDTH, pooled.shape[1])

    def _require_whole_text(self) -> None:
        outputs = self._with_ends_changed(self.tokens[len(self.tokens) - 1])
        for key, what in (("logits", "prediction"), ("pooled", "pooled vector")):
            before, *after = outputs[key]
            for end, values in zip(("first", "last"), after, strict=True):
                require(
                    _changed(before, values),
                    f"{self.name} does not read the whole text: its {what} ignores a pair's {end} word.",
                )

    def _require_reloading(self) -> None:
        with trying(self.name, "be saved and loaded again"), tempfile.TemporaryDirectory() as folder:
            save_model(self.model, self.tokenizer, Path(folder))
            model, tokenizer, missing = load_checkpoint(folder)
            require(not missing, f"it loses {some_of(missing)}")
            require(model.config.id2label == self.model.config.id2label, "its labels change")
            logits = (
                _stock(*side, self.pairs[0]).logits for side in ((model, tokenizer), (self.model, self.tokenizer))
            )
            require(_same(*logits), "its logits change")

    def _require_training_mode(self, rate: float | None) -> None:
        with trying(self.name, "train on pairs of any length"), _DropoutRates() as used:
            _stock(self.model.train(), self.tokenizer, self.pairs[0])
        used.rates |= {module.p for module in self.model.modules() if isinstance(module, QuickDropout)}
        self.model.eval()
        if rate is None:
            return
        others = ", ".join(f"{other:g}" for other in sorted(used.rates - {0, rate}))
        require(not others, f"model.dropout does not apply to {self.name}: a part of it keeps the rate {others}.")
        require(not rate or rate in used.rates, f"model.dropout does not apply to {self.name}: it has no dropout.")

    def _require_only_head(self, new: Collection[str]) -> None:
        """The head is whatever comes after the last layer, so NaN in its weights reaches no layer's states."""
        weights = self.model.state_dict()
        for name in new:
            if weights[name].is_floating_point():
                weights[name].fill_(torch.nan)
        kept = all(stack[-1].isfinite().all() for stack in self._states(self.model))
        inside = [name for name in new if name.startswith(f"{self.model.base_model_prefix}.")]
        require(
            kept, f"{self.name} lacks pretrained weights, which would be drawn at random: {some_of(inside or new)}."
        )

    def _stock_logits(self) -> Tensor:
        with trying(self.name, "classify a pair of texts"):
            return torch.cat([_stock(self.model, self.tokenizer, pair).logits for pair in self.pairs])

    def _ours(self, tokens: Ragged) -> dict[str, Tensor]:
        with trying(self.name, "take a batch of pairs"):
            return classifier_for(self.model)(tokens)

    def _with_ends_changed(self, row: np.ndarray) -> dict[str, Tensor]:
        """The outputs for a row as it is, with another first word, and with another last word."""
        places = np.flatnonzero(np.isin(row[:, 0], self.word_ids))
        rows = np.stack([row] * 3)
        for changed, place in zip(rows[1:], places[[0, -1]], strict=True):
            changed[place, 0] = self.word_ids[self.word_ids != row[place, 0]][-1]
        return self._ours(Ragged.with_lengths(np.concatenate(rows), [len(row)] * 3))

    def _states(self, model: Any) -> list[Sequence[Tensor]]:
        """Every layer's states, for each stack of layers. An encoder's come first."""
        with trying(self.name, "give its layers' states"):
            output = _stock(model, self.tokenizer, self.pairs[0], output_hidden_states=True)
        stacks = ("hidden_states", "encoder_hidden_states", "decoder_hidden_states")
        return [output[key] for key in stacks if output.get(key)]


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
    spelt = list(dict.fromkeys(piece.lower() for piece in pieces if is_word(piece)))
    words = [word for word, kept in zip(spelt, text_coverage.known(tokenizer, spelt), strict=True) if kept]
    require(len(words) > 1, "its tokenizer knows no words")
    stream = iter(np.resize(words, np.sum(_WORDS)))
    short, middle, long = ([" ".join(next(stream) for _ in range(count)) for count in pair] for pair in _WORDS)
    return [(premise, hypothesis) for premise, hypothesis in (short, middle, middle[::-1], long)]


def _stock(model: Any, tokenizer: Any, pair: tuple[str, str], **options: bool) -> Any:
    """One pair, as `pipeline` would run it."""
    return model(**tokenizer(*pair, truncation=True, return_tensors="pt"), **without_cache(model), **options)


def _same(ours: Tensor, stock: Tensor) -> bool:
    return ours.shape == stock.shape and bool((ours - stock).abs().max() <= _SAME * stock.abs().max().clamp(min=0.1))


def _changed(before: Tensor, after: Tensor) -> bool:
    return bool((after - before).abs().max() > _CHANGED * before.abs().max())
