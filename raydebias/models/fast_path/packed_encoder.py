"""The fast forward pass of BERT-shaped encoders, DeBERTa-v3 among them.

It uses the stock model's weights and gives its results. Tokens lie end to end, so the dense layers never see padding.
Attention pads rows only to the longest of a group of similar length. The last layer works for the first token alone.
"""

import itertools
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
# Groups come in only a few shapes, since oneDNN compiles a kernel for each.
_ROWS_STEP = 8
_LENGTH_STEP = 4
# Costs on a CPU are counted in cells of the attention matrix.
_GROUP_COST = 40_000  # the calls for one more group
_LAST_LAYER_TOKEN_COST = 150


def covers(config: Any) -> bool:
    """Whether this module can run a model with that configuration."""
    if config.model_type == deberta_attention.MODEL_TYPE:
        return deberta_attention.covers(config)
    has_absolute_positions = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in MODEL_TYPES and has_absolute_positions and not getattr(config, "is_decoder", False)


def first_token_states(base: Any, tokens: Ragged, frozen: Frozen | None = None) -> Tensor:
    """The final state of each row's first token, as [rows, width]. `base` is the stock model without its head."""
    device = base.device
    by_length = tokens.lengths.argsort(kind="stable")
    tokens = tokens.take(by_length)
    *layers, last_layer = base.encoder.layer[-frozen.top if frozen else 0 :]
    states = _frozen_states(base, tokens, frozen) if frozen else _embed(base, tokens)
    states = _run_layers(base, layers, tokens, states)

    is_worth_grouping = frozen and device.type == "cpu"  # otherwise the last layer is a small part of the work
    bounds = _group_bounds(tokens.lengths * _LAST_LAYER_TOKEN_COST) if is_worth_grouping else [0, len(tokens)]
    padding = _padding_for(base, tokens, bounds, len(states))
    first_states = states.index_select(0, to_device(tokens.offsets[:-1], device)).float()
    attended = _attend_from_first(last_layer.attention.self, first_states, states, padding)
    first_states = _finish_layer(last_layer, first_states, attended)
    return first_states.index_select(0, to_device(by_length.argsort(), device))


def lower_states(base: Any, tokens: Ragged, tops: Sequence[int]) -> dict[int, Tensor]:
    """For each number of top layers, the states that the layers below them give.

    The rows must be in order of length. Filler states may follow those of the tokens.
    """
    layers = base.encoder.layer
    states = _embed(base, tokens)
    layers_done = 0
    states_by_top = {}
    for top in sorted(tops, reverse=True):
        states = _run_layers(base, layers[layers_done : len(layers) - top], tokens, states)
        states_by_top[top] = states
        layers_done = len(layers) - top
    return states_by_top


def _frozen_states(base: Any, tokens: Ragged, frozen: Frozen) -> Tensor:
    """The frozen layers' output, which is read from storage if it is there."""
    is_stored = tokens.stored and frozen.lower_is_original and frozen.top in tokens.stored.pieces[0]
    if not is_stored:
        return lower_states(base, tokens, [frozen.top])[frozen.top]
    states = state_cache.states_of(tokens, frozen.top, base.device)
    if frozen.top == 1:  # the last layer turns them to float32 a group at a time, within the processor's cache
        return states
    filler_rows = -len(states) % token_multiple(base.device)
    return functional.pad(states.float(), (0, 0, 0, filler_rows))


def _embed(base: Any, tokens: Ragged) -> Tensor:
    embeddings = base.embeddings
    word_ids = tokens.values[:, 0]
    type_ids = tokens.values[:, 1] if tokens.values.shape[1] > 1 else np.zeros_like(word_ids)
    is_roberta = "roberta" in base.config.model_type
    positions = _roberta_positions(tokens, embeddings.padding_idx) if is_roberta else tokens.positions()
    columns = np.stack([word_ids, type_ids, positions])
    filler_tokens = -len(word_ids) % token_multiple(base.device)
    words, types, places = to_device(np.pad(columns, ((0, 0), (0, filler_tokens)), mode="edge"), base.device)
    states = embeddings.word_embeddings(words)
    if base.config.model_type != deberta_attention.MODEL_TYPE:
        states = states + embeddings.token_type_embeddings(types) + embeddings.position_embeddings(places)
    states = dropout(embeddings.LayerNorm(states), embeddings.dropout)
    return base.embeddings_project(states) if hasattr(base, "embeddings_project") else states


def _roberta_positions(tokens: Ragged, pad_id: int) -> np.ndarray:
    """RoBERTa counts on from the pad token's id, and skips any pad token, which a text can spell out."""
    is_counted = tokens.values[:, 0] != pad_id
    running_count = np.r_[0, is_counted.cumsum()]
    count_before_row = np.repeat(running_count[tokens.offsets[:-1]], tokens.lengths)
    return (running_count[1:] - count_before_row) * is_counted + pad_id


@dataclass(frozen=True)
class _Padding:
    """How to lay packed tokens out as groups of padded rows, and back."""

    token_of_cell: Tensor
    cell_of_token: Tensor
    masks: list[Tensor]  # one for each group: [rows, 1, 1, length], with -inf on padding
    distances: deberta_attention.Distances | None  # only in a model without absolute positions


def _padding_for(base: Any, tokens: Ragged, bounds: list[int], state_count: int) -> _Padding:
    """`bounds` are the rows at which groups start and end. `state_count` includes the filler."""
    device = base.device
    groups = [Ragged(tokens.values, tokens.offsets[start : stop + 1]) for start, stop in itertools.pairwise(bounds)]
    indices, real_cells = zip(*(group.grid(_LENGTH_STEP) for group in groups), strict=True)
    cell_of_token = np.flatnonzero(np.concatenate([is_real.ravel() for is_real in real_cells]))
    masks = [np.where(is_real, 0, -np.inf).astype(np.float32)[:, None, None] for is_real in real_cells]
    longest = real_cells[-1].shape[1]
    is_relative = base.config.model_type == deberta_attention.MODEL_TYPE
    return _Padding(
        token_of_cell=to_device(np.concatenate([index.ravel() for index in indices]), device),
        cell_of_token=to_device(np.pad(cell_of_token, (0, state_count - len(cell_of_token))), device),
        masks=[to_device(mask, device) for mask in masks],
        distances=deberta_attention.Distances.within(base.encoder, longest) if is_relative else None,
    )


def _group_bounds(row_costs: np.ndarray) -> list[int]:
    """Cuts rows, which are in order of length, wherever the padding saved is worth another group."""
    row_count = len(row_costs)
    if row_count <= _ROWS_STEP:
        return [0, row_count]
    saved_by_cutting_after = np.arange(1, row_count + 1) * (row_costs[-1] - row_costs)
    cut = _ROWS_STEP * (int(saved_by_cutting_after[_ROWS_STEP - 1 :: _ROWS_STEP].argmax()) + 1)
    if saved_by_cutting_after[cut - 1] < _GROUP_COST:
        return [0, row_count]
    return _group_bounds(row_costs[:cut])[:-1] + [cut + bound for bound in _group_bounds(row_costs[cut:])]


def _run_layers(base: Any, layers: Sequence[Any], tokens: Ragged, states: Tensor) -> Tensor:
    """Passes every token's state through the layers. The rows must be in order of length."""
    if not len(layers):
        return states
    bounds = [0, len(tokens)]
    if base.device.type == "cpu":
        bounds = _group_bounds(tokens.lengths**2 * base.config.num_attention_heads)
    padding = _padding_for(base, tokens, bounds, len(states))
    for layer in layers:
        states = _finish_layer(layer, states, _attend(layer.attention.self, states, padding))
    return states


def _projections(attention: Any) -> tuple[Any, Any, Any]:
    """The linear layers for queries, keys and values, which DeBERTa names differently."""
    if hasattr(attention, "query_proj"):
        return attention.query_proj, attention.key_proj, attention.value_proj
    return attention.query, attention.key, attention.value


def _attend(attention: Any, states: Tensor, padding: _Padding) -> Tensor:
    """Self-attention for every token, before its output layer."""
    heads = attention.num_attention_heads
    head_size = attention.attention_head_size
    projections = _projections(attention)
    weight = torch.cat([projection.weight for projection in projections])
    bias = torch.cat([projection.bias for projection in projections])
    padded = linear(states, weight, bias).index_select(0, padding.token_of_cell)
    groups = padded.split([mask.numel() for mask in padding.masks])
    distance_tables = padding.distances and padding.distances.projected(attention)
    attended_groups = []
    for group, mask in zip(groups, padding.masks, strict=True):
        group = group.view(len(mask), -1, 3, heads, head_size)
        if distance_tables:  # heads come first, since all rows share a head's table
            query, key, value = group.permute(2, 3, 0, 1, 4).contiguous()
            scale = (deberta_attention.TERMS * head_size) ** -0.5
            distance_scores = deberta_attention.scores(query, key, *distance_tables)
            offsets = torch.add(mask.transpose(0, 1), distance_scores, alpha=scale)
            attended = _weighted_values(query, key, value, offsets, scale, attention.dropout).permute(1, 2, 0, 3)
        else:
            group = group.permute(2, 0, 3, 1, 4)
            query, key, value = group.contiguous() if group.is_cpu else group
            attended = _weighted_values(query, key, value, mask, head_size**-0.5, attention.dropout).transpose(1, 2)
        attended_groups.append(attended.reshape(-1, heads * head_size))
    return torch.cat(attended_groups).index_select(0, padding.cell_of_token)


def _weighted_values(
    query: Tensor, key: Tensor, value: Tensor, offsets: Tensor, scale: float, dropout_module: torch.nn.Dropout
) -> Tensor:
    """Scaled dot-product attention, with `offsets` added to the scores."""
    if not query.is_cpu:
        rate = dropout_module.p if dropout_module.training else 0.0
        return functional.scaled_dot_product_attention(query, key, value, offsets.to(query.dtype), rate, scale=scale)
    # On a CPU the fused kernel has no dropout. The float32 offsets keep the softmax in float32.
    weights = torch.add(offsets, query @ key.mT, alpha=scale).softmax(-1)
    return dropout(weights, dropout_module) @ value


def _attend_from_first(attention: Any, first_states: Tensor, states: Tensor, padding: _Padding) -> Tensor:
    """Self-attention for each row's first token alone.

    With one query a row, the key matrix can act on that query and the value matrix on the weighted sum of the states,
    so neither has to act on every token.
    """
    heads = attention.num_attention_heads
    head_size = attention.attention_head_size
    query_layer, key_layer, value_layer = _projections(attention)
    scale = (head_size * (deberta_attention.TERMS if padding.distances else 1)) ** -0.5
    key_weight = key_layer.weight.view(heads, head_size, -1)
    key_bias = key_layer.bias.view(heads, head_size)
    value_weight = value_layer.weight.view(heads, head_size, -1)
    value_bias = value_layer.bias.view(heads, head_size)
    group_rows = [len(mask) for mask in padding.masks]
    # Every product below takes its operands as they lie. einsum would copy them into another order first.
    with torch.autocast(first_states.device.type, enabled=False):
        query = linear(first_states, query_layer.weight, query_layer.bias).view(-1, heads, head_size) * scale
        row_queries = (query.transpose(0, 1) @ key_weight).transpose(0, 1)  # [rows, heads, width]
        offsets = (query * key_bias).sum(-1, keepdim=True)
        if padding.distances:
            distance_queries, distance_keys = padding.distances.projected(attention, from_first=True)
            distance_queries = scale * distance_queries
            place_queries = (distance_queries.transpose(0, 1) @ key_weight).transpose(0, 1)  # [places, heads, width]
            offsets = offsets + torch.einsum("bhs,lhs->bhl", query, distance_keys)
            offsets = offsets + (distance_queries * key_bias).sum(-1).T
        group_tokens = padding.token_of_cell.split([mask.numel() for mask in padding.masks])
        groups = zip(group_tokens, padding.masks, row_queries.split(group_rows), offsets.split(group_rows), strict=True)
        weighted_states = []
        weight_totals = []  # dropout makes them differ from 1
        for token_of_cell, mask, group_queries, group_offsets in groups:
            length = mask.shape[-1]
            rows = states.index_select(0, token_of_cell).float().view(len(mask), length, -1)
            scores = group_queries @ rows.mT + group_offsets[..., :length] + mask[:, 0]
            if padding.distances:
                scores = scores + (place_queries[:length] @ rows.permute(1, 2, 0)).permute(2, 1, 0)
            weights = dropout(scores.softmax(-1), attention.dropout)
            weighted_states.append(weights @ rows)
            weight_totals.append(weights.sum(-1, keepdim=True))
        values = (torch.cat(weighted_states).transpose(0, 1) @ value_weight.mT).transpose(0, 1)
        return (values + torch.cat(weight_totals) * value_bias).flatten(1)


def _finish_layer(layer: Any, states: Tensor, attended: Tensor) -> Tensor:
    """All of a layer after its attention: the output layer, and then the feed-forward block."""
    states = _project_add_and_norm(layer.attention.output, attended, states)
    intermediate = layer.intermediate
    widened = intermediate.intermediate_act_fn(linear(states, intermediate.dense.weight, intermediate.dense.bias))
    return _project_add_and_norm(layer.output, widened, states)


def _project_add_and_norm(block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
    projected = linear(inputs, block.dense.weight, block.dense.bias)
    return block.LayerNorm(dropout(projected, block.dropout, residual))
