"""The fast forward pass of BERT-shaped encoders. It uses the stock model's weights and gives its results.

Tokens lie end to end, so the dense layers never see padding. Attention pads rows only to the longest of a group of
similar length. The last layer works for the first token alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydebias.models.kernels import dropout, linear, to_device, token_multiple
from raydebias.models.tokens import Ragged
from raydebias.models.top_layers import Frozen

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "electra")
_ROWS_STEP, _LENGTH_STEP = 8, 4  # groups come in a few shapes, since oneDNN compiles a kernel for each
_GROUP_COST = 40_000  # attention cells that cost a CPU as much as one more group's calls


def covers(config: Any) -> bool:
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in MODEL_TYPES and absolute and not getattr(config, "is_decoder", False)


@dataclass(frozen=True)
class _Padding:
    """How to lay packed tokens out as groups of padded rows, and back."""

    spread: Tensor  # for each padded cell, its token
    collect: Tensor  # for each token, its padded cell
    masks: list[Tensor]  # a group each: [rows, 1, 1, length], -inf on padding


def _pad(tokens: Ragged, bounds: list[int], total: int, device: torch.device) -> _Padding:
    grids = [
        Ragged(tokens.values, tokens.offsets[a : b + 1]).grid(_LENGTH_STEP)
        for a, b in zip(bounds, bounds[1:], strict=False)
    ]
    collect = np.flatnonzero(np.concatenate([real.ravel() for _, real in grids]))
    return _Padding(
        to_device(np.concatenate([index.ravel() for index, _ in grids]), device),
        to_device(np.pad(collect, (0, total - len(collect))), device),
        [to_device(np.where(real, 0, -np.inf).astype(np.float32)[:, None, None], device) for _, real in grids],
    )


def _group_bounds(lengths: np.ndarray, heads: int) -> list[int]:
    """Cuts rows, sorted by length, wherever the padding saved is worth another group."""
    saved = np.arange(1, len(lengths) + 1) * (lengths[-1] ** 2 - lengths**2) * heads
    cut = _ROWS_STEP * (int(saved[_ROWS_STEP - 1 :: _ROWS_STEP].argmax()) + 1) if len(lengths) > _ROWS_STEP else 0
    if not cut or saved[cut - 1] < _GROUP_COST:
        return [0, len(lengths)]
    return _group_bounds(lengths[:cut], heads)[:-1] + [cut + bound for bound in _group_bounds(lengths[cut:], heads)]


def _through(base: Any, layers: Sequence[Any], tokens: Ragged, states: Tensor) -> Tensor:
    """The rows are in order of length."""
    if len(layers):
        heads, on_cpu = base.config.num_attention_heads, base.device.type == "cpu"
        bounds = _group_bounds(tokens.lengths, heads) if on_cpu else [0, len(tokens)]
        padding = _pad(tokens, bounds, len(states), base.device)
        for layer in layers:
            states = _after_attention(layer, states, _attend(layer.attention.self, states, padding))
    return states


def lower_states(base: Any, tokens: Ragged, tops: Sequence[int]) -> dict[int, Tensor]:
    """For rows in order of length: what is given to each number of top layers. Filler may follow the tokens."""
    layers, states, done, found = base.encoder.layer, _embed(base, tokens), 0, {}
    for top in sorted(tops, reverse=True):
        found[top] = states = _through(base, layers[done : len(layers) - top], tokens, states)
        done = len(layers) - top
    return found


def _below(base: Any, tokens: Ragged, frozen: Frozen) -> Tensor:
    if not (tokens.stored and frozen.lower_is_original and frozen.top in tokens.stored.pieces[0]):
        return lower_states(base, tokens, [frozen.top])[frozen.top]
    states = to_device(tokens.stored.read(frozen.top, tokens.lengths), base.device).float()
    filler = -len(states) % token_multiple(base.device) if frozen.top > 1 else 0
    return functional.pad(states, (0, 0, 0, filler)) if filler else states


def first_token_states(base: Any, tokens: Ragged, frozen: Frozen | None = None) -> Tensor:
    """The final state of each row's first token: [rows, width]."""
    device = base.device
    order = tokens.lengths.argsort(kind="stable")
    tokens = tokens.take(order)
    *layers, last = base.encoder.layer[-frozen.top if frozen else 0 :]
    states = _through(base, layers, tokens, _below(base, tokens, frozen) if frozen else _embed(base, tokens))
    padding = _pad(tokens, [0, len(tokens)], len(states), device)
    rows = states.index_select(0, padding.spread).view(len(tokens), -1, states.shape[1])
    first = states.index_select(0, to_device(tokens.offsets[:-1], device))
    first = _after_attention(last, first, _attend_from_first(last.attention.self, first, rows, padding.masks[0][:, 0]))
    return first.index_select(0, to_device(order.argsort(), device))


def _embed(base: Any, tokens: Ragged) -> Tensor:
    tables = base.embeddings
    types = tokens.values[:, 1] if tokens.values.shape[1] > 1 else np.zeros_like(tokens.values[:, 0])
    positions = tokens.positions()
    if "roberta" in base.config.model_type:  # it does not count a pad token, which a text can spell out
        counted = tokens.values[:, 0] != tables.padding_idx
        so_far = np.r_[0, counted.cumsum()]
        positions = (so_far[1:] - np.repeat(so_far[tokens.offsets[:-1]], tokens.lengths)) * counted + tables.padding_idx
    columns = np.stack([tokens.values[:, 0], types, positions])
    filler = -columns.shape[1] % token_multiple(base.device)
    ids, kinds, places = to_device(np.pad(columns, ((0, 0), (0, filler)), mode="edge"), base.device)
    states = tables.word_embeddings(ids) + tables.token_type_embeddings(kinds) + tables.position_embeddings(places)
    states = dropout(tables.LayerNorm(states), tables.dropout)
    return base.embeddings_project(states) if hasattr(base, "embeddings_project") else states


def _attend(attention: Any, states: Tensor, padding: _Padding) -> Tensor:
    heads, size = attention.num_attention_heads, attention.attention_head_size
    parts = (attention.query, attention.key, attention.value)
    qkv = linear(states, torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
    groups = qkv.index_select(0, padding.spread).split([mask.numel() for mask in padding.masks])
    mixed = []
    for group, mask in zip(groups, padding.masks, strict=True):
        group = group.view(len(mask), -1, 3, heads, size).permute(2, 0, 3, 1, 4)
        mixed.append(_mix(group, mask, attention.dropout).transpose(1, 2).reshape(-1, heads * size))
    return torch.cat(mixed).index_select(0, padding.collect)


def _mix(qkv: Tensor, mask: Tensor, drop: torch.nn.Dropout) -> Tensor:
    rate = drop.p if drop.training else 0.0
    if qkv.device.type != "cpu":
        query, key, value = qkv
        return functional.scaled_dot_product_attention(query, key, value, mask.to(qkv.dtype), rate)
    # On a CPU the fused kernel has no dropout. The float32 mask keeps the softmax in float32.
    query, key, value = qkv.contiguous()
    scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    return dropout(scores.softmax(-1), drop) @ value


def _attend_from_first(attention: Any, first: Tensor, rows: Tensor, mask: Tensor) -> Tensor:
    """With one query a row, the key and value matrices can act on that query and its result, not on every token."""
    heads, size = attention.num_attention_heads, attention.attention_head_size
    key, value = attention.key, attention.value
    with torch.autocast(first.device.type, enabled=False):
        rows = rows.float()
        query = attention.query(first.float()).view(-1, heads, size) * size**-0.5
        # With `rows` on the left, both of its gradients have one layout, and add quickly.
        scores = (rows @ torch.einsum("bhs,hsw->bwh", query, key.weight.view(heads, size, -1))).mT
        scores = scores + (query * key.bias.view(heads, size)).sum(-1, keepdim=True) + mask
        weights = dropout(scores.softmax(-1), attention.dropout)
        mixed = torch.einsum("bhw,hsw->bhs", weights @ rows, value.weight.view(heads, size, -1))
        return (mixed + weights.sum(-1, keepdim=True) * value.bias.view(heads, size)).flatten(1)


def _after_attention(layer: Any, states: Tensor, mixed: Tensor) -> Tensor:
    def add_and_norm(block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
        return block.LayerNorm(dropout(linear(inputs, block.dense.weight, block.dense.bias), block.dropout, residual))

    states = add_and_norm(layer.attention.output, mixed, states)
    widen = layer.intermediate
    return add_and_norm(
        layer.output, widen.intermediate_act_fn(linear(states, widen.dense.weight, widen.dense.bias)), states
    )
