"""Tries a checkpoint on a few pairs, to check that it can be scored and trained, and to find how it takes batches.

The rules know no architecture by name, so one that transformers adds later either passes or is refused.
"""

import contextlib
import itertools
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
from raydebias.models.classifier import (
    BATCHING,
    BEHAVIOUR_KEYS,
    POOLS_LAST,
    WIDTH,
    Batching,
    classifier_for,
    without_cache,
)
from raydebias.models.config import ModelConfig
from raydebias.models.fast_path.kernels import QuickDropout
from raydebias.models.tokens import Ragged, tokenise
from raydebias.models.weight_fit import some_of

# Both tolerances are shares of the largest value.
_SAME_WITHIN = 1e-4  # above float32's rounding in a large model
_CHANGED_BEYOND = 1e-6  # for passes of equal shape, which round alike
# The words in each test pair's premise and hypothesis. Some models stride, so there are odd and even lengths.
_PAIR_LENGTHS = ((2, 2), (3, 2), (12, 6))


@contextlib.contextmanager
def trying(name: str, action: str, advice: str = "") -> Iterator[None]:
    """Turns whatever a model raises into a refusal that says what it was asked to do."""
    try:
        with torch.no_grad():
            yield
    except Exception as error:  # transformers has no common exception class
        raise RaydebiasError(f"{name} cannot {action} ({cause_of(error)}).{advice}") from error


class BehaviourCheck:
    """Checks one model, in float32. Only `require_precision` takes a model that is not on the CPU."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        self.name = name
        self.model = model.eval()
        self.tokenizer = tokenizer
        with trying(self.name, "read a pair of texts"):
            self.pairs = _test_pairs(tokenizer)
            premises, hypotheses = zip(*self.pairs, strict=True)
            self.tokens = tokenise(tokenizer, premises, hypotheses)
            self.shortest = self.tokens.span(0, 1)
            encoded = tokenizer(*self.pairs[0], return_special_tokens_mask=True)  # a template's words are marked too
            mark_ids = [*tokenizer.all_special_ids, *np.compress(encoded["special_tokens_mask"], encoded["input_ids"])]
            self.word_ids = np.setdiff1d(self.tokens.values[:, 0], mark_ids)
            require(len(self.word_ids) > 1, "its tokenizer makes all words alike")

    def require_scoring(self) -> dict[str, Any]:
        """Puts in the model's config what `classifier_for` must know beyond its defaults, and returns that."""
        config = vars(self.model.config)
        for key in BEHAVIOUR_KEYS:  # an earlier check's findings may have been saved with the model
            config.pop(key, None)
        logits = self._stock_logits()
        require(logits.isfinite().all(), f"The outputs of {self.name} are NaN or infinite.")
        self._choose_batching(logits)
        self._choose_pooling()
        if config.get(POOLS_LAST) and BATCHING not in config:
            config[BATCHING] = Batching.END_TO_END.value
            if not self._batches_give(logits):
                del config[BATCHING]
        return {key: config[key] for key in BEHAVIOUR_KEYS if key in config}

    def require_training(self, config: ModelConfig, drawn: Collection[str]) -> None:
        """Checks that the model can be trained and saved, and spoils its weights. Call `require_scoring` first.

        `drawn` names the weights that were drawn afresh.
        """
        self._require_whole_text()
        self._require_reloading()
        self._require_training_mode(config.dropout)
        self._require_only_head(drawn)

    def require_fewer_layers(self, whole: Any, layers: int) -> None:
        """Checks that `model.layers` took effect, since some models run layers beside those that they count.

        `whole` is the same checkpoint with all its layers.
        """
        surplus = whole.config.get_text_config().num_hidden_layers - layers
        dropped = len(self._states(whole)[0]) - len(self._states(self.model)[0])
        require(
            dropped == surplus,
            f"model.layers does not apply to {self.name}: it drops {dropped} of its layers, not {surplus}.",
        )

    def require_precision(self, precision: str, dtype: torch.dtype) -> None:
        advice = " Set train.precision to fp32."
        with trying(self.name, f"run in {precision}", advice), torch.autocast(self.model.device.type, dtype):
            logits = classifier_for(self.model)(self.shortest)["logits"]
        require(logits.isfinite().all(), f"The outputs of {self.name} overflow in {precision}.{advice}")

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
        """Whether the batching now in the config gives these logits, and a row's pooled vector as when it is alone."""
        try:
            together = self._classify(self.tokens)
            alone = self._classify(self.shortest)
        except RaydebiasError:
            return False
        return _same(together["logits"], logits) and _same(together["pooled"][:1], alone["pooled"])

    def _choose_batching(self, logits: Tensor) -> None:
        """Chooses the fastest batches that give the stock model's logits for each pair alone."""
        for batching in (Batching.PADDED, Batching.EQUAL_LENGTHS, Batching.SINGLE_ROWS):
            if batching is not Batching.PADDED:
                setattr(self.model.config, BATCHING, batching.value)
            if self._batches_give(logits):
                return
        self._classify(self.tokens)  # raises its own cause, if it has one
        require(_same(self._stock_logits(), logits), f"{self.name} gives other logits each time that it reads a pair.")
        inputs = ", ".join(self.tokenizer(*self.pairs[0]))
        raise RaydebiasError(f"{self.name} needs more than tokens and their types: its tokenizer gives {inputs}.")

    def _choose_pooling(self) -> None:
        """Pools the last token if the first does not see the last word, as in a decoder."""
        pooled, _, with_last_changed = self._with_ends_changed(self.tokens[0])["pooled"]
        if not _changed(pooled, with_last_changed):
            setattr(self.model.config, POOLS_LAST, True)
        if len(pooled) != classifier_for(self.model).width:
            setattr(self.model.config, WIDTH, len(pooled))

    def _require_whole_text(self) -> None:
        outputs = self._with_ends_changed(self.tokens[len(self.tokens) - 1])
        for key, noun in (("logits", "prediction"), ("pooled", "pooled vector")):
            unchanged, first_changed, last_changed = outputs[key]
            for end, values in (("first", first_changed), ("last", last_changed)):
                require(
                    _changed(unchanged, values),
                    f"{self.name} does not read the whole text: its {noun} ignores a pair's {end} word.",
                )

    def _require_reloading(self) -> None:
        with trying(self.name, "be saved and loaded again"), tempfile.TemporaryDirectory() as folder:
            save_model(self.model, self.tokenizer, Path(folder))
            model, tokenizer, missing = load_checkpoint(folder)
            require(not missing, f"it loses {some_of(missing)}")
            require(model.config.id2label == self.model.config.id2label, "its labels change")
            reloaded_logits = _run_stock(model, tokenizer, self.pairs[0]).logits
            logits = _run_stock(self.model, self.tokenizer, self.pairs[0]).logits
            require(_same(reloaded_logits, logits), "its logits change")

    def _require_training_mode(self, rate: float | None) -> None:
        with trying(self.name, "train on pairs of any length"), _DropoutRates() as dropouts:
            _run_stock(self.model.train(), self.tokenizer, self.pairs[0])
        dropouts.rates |= {module.p for module in self.model.modules() if isinstance(module, QuickDropout)}
        self.model.eval()
        if rate is None:
            return
        other_rates = ", ".join(f"{other:g}" for other in sorted(dropouts.rates - {0, rate}))
        require(
            not other_rates, f"model.dropout does not apply to {self.name}: a part of it keeps the rate {other_rates}."
        )
        require(not rate or rate in dropouts.rates, f"model.dropout does not apply to {self.name}: it has no dropout.")

    def _require_only_head(self, drawn: Collection[str]) -> None:
        """Checks that only the head was drawn afresh. It follows the last layer, so NaN in it reaches no states."""
        weights = self.model.state_dict()
        for name in drawn:
            if weights[name].is_floating_point():
                weights[name].fill_(torch.nan)
        states_are_finite = all(stack[-1].isfinite().all() for stack in self._states(self.model))
        in_body = [name for name in drawn if name.startswith(f"{self.model.base_model_prefix}.")]
        require(
            states_are_finite,
            f"{self.name} lacks pretrained weights, which would be drawn at random: {some_of(in_body or drawn)}.",
        )

    def _stock_logits(self) -> Tensor:
        with trying(self.name, "classify a pair of texts"):
            return torch.cat([_run_stock(self.model, self.tokenizer, pair).logits for pair in self.pairs])

    def _classify(self, tokens: Ragged) -> dict[str, Tensor]:
        with trying(self.name, "take a batch of pairs"):
            return classifier_for(self.model)(tokens)

    def _with_ends_changed(self, row: np.ndarray) -> dict[str, Tensor]:
        """The outputs for a row as it is, with another first word, and with another last word."""
        places = np.flatnonzero(np.isin(row[:, 0], self.word_ids))
        rows = np.stack([row] * 3)
        for changed, place in zip(rows[1:], places[[0, -1]], strict=True):
            changed[place, 0] = self.word_ids[self.word_ids != row[place, 0]][-1]
        return self._classify(Ragged.with_lengths(np.concatenate(rows), [len(row)] * 3))

    def _states(self, model: Any) -> list[Sequence[Tensor]]:
        """Every layer's states, for each stack of layers. An encoder's come first."""
        with trying(self.name, "give its layers' states"):
            output = _run_stock(model, self.tokenizer, self.pairs[0], output_hidden_states=True)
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


def _test_pairs(tokenizer: Any) -> list[tuple[str, str]]:
    """Pairs of the tokenizer's own words, whatever its language. The shortest is first, and two have one length."""
    token_ids = np.unique(np.linspace(0, tokenizer.vocab_size - 1, 200, dtype=int)).tolist()
    pieces = (tokenizer.decode([token_id], skip_special_tokens=True).strip() for token_id in token_ids)
    candidates = list(dict.fromkeys(piece.lower() for piece in pieces if is_word(piece)))
    words = list(itertools.compress(candidates, text_coverage.known(tokenizer, candidates)))
    require(len(words) > 1, "its tokenizer knows no words")
    endless_words = itertools.cycle(words)

    def sentence(length: int) -> str:
        return " ".join(itertools.islice(endless_words, length))

    short, middle, long = ((sentence(premise), sentence(hypothesis)) for premise, hypothesis in _PAIR_LENGTHS)
    return [short, middle, (middle[1], middle[0]), long]


def _run_stock(model: Any, tokenizer: Any, pair: tuple[str, str], **options: bool) -> Any:
    """Runs the model on one pair, as `pipeline` would."""
    return model(**tokenizer(*pair, truncation=True, return_tensors="pt"), **without_cache(model), **options)


def _same(values: Tensor, expected: Tensor) -> bool:
    tolerance = _SAME_WITHIN * expected.abs().max().clamp(min=0.1)
    return values.shape == expected.shape and bool((values - expected).abs().max() <= tolerance)


def _changed(before: Tensor, after: Tensor) -> bool:
    return bool((after - before).abs().max() > _CHANGED_BEYOND * before.abs().max())
