"""The fast forward pass of BERT-shaped encoders, DeBERTa-v3 among them.

It uses the stock model's weights and gives its results. Tokens lie end to end, so the dense layers never see padding.
Attention pads rows only to the longest of a group of similar length. The last layer works for the first token alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydebias.models.fast_path import deberta_attention, state_cache
from raydebias.models.fast_path.kernels import dropout, linear, to_device, token_multiple
from raydebias.models.tokens import Ragged
from raydebias.models.top_layers import Frozen

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "electra")
_ROWS_STEP, _LENGTH_STEP = 8, 4  # groups come in a few shapes, since oneDNN compiles a kernel for each
_GROUP_COST = 40_000  # attention cells that cost a CPU as much as one more group's calls
_FROM_FIRST_COST = 150  # those that a token costs in the last layer


def covers(config: Any) -> bool:
    if config.model_type == deberta_attention.MODEL_TYPE:
        return deberta_attention.covers(config)
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in MODEL_TYPES and absolute and not getattr(config, "is_decoder", False)


@dataclass(frozen=True)
class _Padding:
    """How to lay packed tokens out as groups of padded rows, and back."""

    spread: Tensor  # for each padded cell, its token
    collect: Tensor  # for each token, its padded cell
    masks: list[Tensor]  # a group each: [rows, 1, 1, length], -inf on padding
    distances: deberta_attention.Distances | None  # in a model that has no absolute positions


def _pad(base: Any, tokens: Ragged, bounds: list[int], total: int) -> _Padding:
    device, is_relative = base.device, base.config.model_type == deberta_attention.MODEL_TYPE
    grids = [
        Ragged(tokens.values, tokens.offsets[a : b + 1]).grid(_LENGTH_STEP)
        for a, b in zip(bounds, bounds[1:], strict=False)
    ]
    collect = np.flatnonzero(np.concatenate([real.ravel() for _, real in grids]))
    return _Padding(
        to_device(np.concatenate([index.ravel() for index, _ in grids]), device),
        to_device(np.pad(collect, (0, total - len(collect))), device),
        [to_device(np.where(real, 0, -np.inf).astype(np.float32)[:, None, None], device) for _, real in grids],
        deberta_attention.Distances.within(base.encoder, grids[-1][1].shape[1]) if is_relative else None,
    )


def _group_bounds(costs: np.ndarray) -> list[int]:
    """Cuts rows, sorted by length, wherever the padding saved is worth another group."""
    saved = np.arange(1, len(costs) + 1) * (costs[-1] - costs)
    cut = _ROWS_STEP * (int(saved[_ROWS_STEP - 1 :: _ROWS_STEP].argmax()) + 1) if len(costs) > _ROWS_STEP else 0
    if not cut or saved[cut - 1] < _GROUP_COST:
        return [0, len(costs)]
    return _group_bounds(costs[:cut])[:-1] + [cut + bound for bound in _group_bounds(costs[cut:])]


def _through(base: Any, layers: Sequence[Any], tokens: Ragged, states: Tensor) -> Tensor:
    """The rows are in order of length."""
    if len(layers):
        heads, on_cpu = base.config.num_attention_heads, base.device.type == "cpu"
        bounds = _group_bounds(tokens.lengths**2 * heads) if on_cpu else [0, len(tokens)]
        padding = _pad(base, tokens, bounds, len(states))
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
    states = state_cache.states_of(tokens, frozen.top, base.device)
    if frozen.top == 1:  # the last layer widens them a group at a time, which keeps them in the processor's cache
        return states
    return functional.pad(states.float(), (0, 0, 0, -len(states) % token_multiple(base.device)))


def first_token_states(base: Any, tokens: Ragged, frozen: Frozen | None = None) -> Tensor:
    """The final state of each row's first token: [rows, width]."""
    device = base.device
    order = tokens.lengths.argsort(kind="stable")
    tokens = tokens.take(order)
    *layers, last = base.encoder.layer[-frozen.top if frozen else 0 :]
    states = _through(base, layers, tokens, _below(base, tokens, frozen) if frozen else _embed(base, tokens))
    is_worth_grouping = frozen and device.type == "cpu"  # otherwise this layer is a small part of the work
    bounds = _group_bounds(tokens.lengths * _FROM_FIRST_COST) if is_worth_grouping else [0, len(tokens)]
    padding = _pad(base, tokens, bounds, len(states))
    first = states.index_select(0, to_device(tokens.offsets[:-1], device)).float()
    first = _after_attention(last, first, _attend_from_first(last.attention.self, first, states, padding))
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
    states = tables.word_embeddings(ids)
    if base.config.model_type != deberta_attention.MODEL_TYPE:
        states = states + tables.token_type_embeddings(kinds) + tables.position_embeddings(places)
    states = dropout(tables.LayerNorm(states), tables.dropout)
    return base.embeddings_project(states) if hasattr(base, "embeddings_project") else states


def _projections(attention: Any) -> tuple[Any, Any, Any]:
    if hasattr(attention, "query_proj"):
        return attention.query_proj, attention.key_proj, attention.value_proj
    return attention.query, attention.key, attention.value


def _attend(attention: Any, states: Tensor, padding: _Padding) -> Tensor:
    heads, size = attention.num_attention_heads, attention.attention_head_size
    parts = _projections(attention)
    qkv = linear(states, torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
    groups = qkv.index_select(0, padding.spread).split([mask.numel() for mask in padding.masks])
    by_distance, mixed = padding.distances and padding.distances.projected(attention), []
    for group, mask in zip(groups, padding.masks, strict=True):
        group = group.view(len(mask), -1, 3, heads, size)
        if by_distance:  # heads come first, since all rows share a head's table
            query, key, value = group.permute(2, 3, 0, 1, 4).contiguous()
            scale = (deberta_attention.TERMS * size) ** -0.5
            offsets = torch.add(mask.transpose(0, 1), deberta_attention.scores(query, key, *by_distance), alpha=scale)
            own = _mix(query, key, value, offsets, scale, attention.dropout).permute(1, 2, 0, 3)
        else:
            query, key, value = _for_kernels(group.permute(2, 0, 3, 1, 4))
            own = _mix(query, key, value, mask, size**-0.5, attention.dropout).transpose(1, 2)
        mixed.append(own.reshape(-1, heads * size))
    return torch.cat(mixed).index_select(0, padding.collect)


def _for_kernels(qkv: Tensor) -> Tensor:
    return qkv.contiguous() if qkv.is_cpu else qkv


def _mix(query: Tensor, key: Tensor, value: Tensor, offsets: Tensor, scale: float, drop: torch.nn.Dropout) -> Tensor:
    if not query.is_cpu:
        rate = drop.p if drop.training else 0.0
        return functional.scaled_dot_product_attention(query, key, value, offsets.to(query.dtype), rate, scale=scale)
    # On a CPU the fused kernel has no dropout. The float32 offsets keep the softmax in float32.
    return dropout(torch.add(offsets, query @ key.mT, alpha=scale).softmax(-1), drop) @ value


def _attend_from_first(attention: Any, first: Tensor, states: Tensor, padding: _Padding) -> Tensor:
    """With one query a row, the key and value matrices can act on that query and its result, not on every token."""
    heads, size = attention.num_attention_heads, attention.attention_head_size
    ask, key, value = _projections(attention)
    scale = (size * (deberta_attention.TERMS if padding.distances else 1)) ** -0.5
    key_weight, key_bias = key.weight.view(heads, size, -1), key.bias.view(heads, size)
    value_weight, value_bias = value.weight.view(heads, size, -1), value.bias.view(heads, size)
    counts, gathered, totals = [len(mask) for mask in padding.masks], [], []
    # Every product below takes its operands as they lie. einsum would copy them into another order first.
    with torch.autocast(first.device.type, enabled=False):
        query = linear(first, ask.weight, ask.bias).view(-1, heads, size) * scale
        by_row = (query.transpose(0, 1) @ key_weight).transpose(0, 1)  # [rows, heads, width]
        offsets = (query * key_bias).sum(-1, keepdim=True)
        if padding.distances:
            of_queries, of_keys = padding.distances.projected(attention, from_first=True)
            of_queries = scale * of_queries
            by_place = (of_queries.transpose(0, 1) @ key_weight).transpose(0, 1)  # [places, heads, width]
            offsets = offsets + torch.einsum("bhs,lhs->bhl", query, of_keys) + (of_queries * key_bias).sum(-1).T
        cells = padding.spread.split([mask.numel() for mask in padding.masks])
        for group_cells, mask, group_queries, offset in zip(
            cells, padding.masks, by_row.split(counts), offsets.split(counts), strict=True
        ):
            length = mask.shape[-1]
            rows = states.index_select(0, group_cells).float().view(len(mask), length, -1)
            scores = group_queries @ rows.mT + offset[..., :length] + mask[:, 0]
            if padding.distances:
                scores = scores + (by_place[:length] @ rows.permute(1, 2, 0)).permute(2, 1, 0)
            weights = dropout(scores.softmax(-1), attention.dropout)
            gathered.append(weights @ rows)
            totals.append(weights.sum(-1, keepdim=True))
        mixed = (torch.cat(gathered).transpose(0, 1) @ value_weight.mT).transpose(0, 1)
        return (mixed + torch.cat(totals) * value_bias).flatten(1)


def _after_attention(layer: Any, states: Tensor, mixed: Tensor) -> Tensor:
    def add_and_norm(block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
        return block.LayerNorm(dropout(linear(inputs, block.dense.weight, block.dense.bias), block.dropout, residual))

    states = add_and_norm(layer.attention.output, mixed, states)
    widen = layer.intermediate
    return add_and_norm(
        layer.output, widen.intermediate_act_fn(linear(states, widen.dense.weight, widen.dense.bias)), states
    )
