"""DeBERTa's attention, in which a score also depends on the distance between two tokens (He et al. 2021).

The score of token i for token j is q_i·k_j + q_i·K(i − j) + k_j·Q(i − j). K and Q are the layer's own key and query
projections of a table with a row for each distance. Only the rows that a batch can use are projected.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raydebias.models.fast_path.kernels import dropout, to_device

MODEL_TYPE = "deberta-v2"  # version 3 has the same architecture
TERMS = 3  # of a score, which is divided by the root of so many times a head's size


def covers(config: Any) -> bool:
    """Whether it is built as version 3 is."""
    has = vars(config).get
    return bool(
        has("relative_attention")
        and has("share_att_key")
        and set(has("pos_att_type") or ()) == {"c2p", "p2c"}
        and not (has("position_biased_input") or has("conv_kernel_size") or has("type_vocab_size"))
        and has("embedding_size", config.hidden_size) == config.hidden_size
        and has("attention_head_size", 0) * config.num_attention_heads in (0, config.hidden_size)
    )


@functools.lru_cache(maxsize=1024)
def _table_rows(length: int, buckets: int, furthest: int) -> np.ndarray:
    """For each distance from 1 − length to length − 1. Long ones share rows, on a logarithmic scale."""
    distances, exact = torch.arange(1 - length, length), buckets // 2
    if buckets > 0:  # in torch's float32, so that a distance on a bucket's edge falls as it does in the stock model
        growth = torch.log(distances.abs().clamp(min=exact) / exact) / torch.log(torch.tensor((furthest - 1) / exact))
        shared = (torch.ceil(growth * (exact - 1)) + exact).long() * distances.sign()
        distances = torch.where(distances.abs() <= exact, distances, shared)
    span = buckets if buckets > 0 else furthest
    return (distances + span).clamp(0, 2 * span - 1).numpy()


@dataclass(frozen=True)
class Distances:
    """The part of the table that a batch uses."""

    table: Tensor
    rows: Tensor  # of that part, for each distance in rising order

    @staticmethod
    def within(encoder: Any, length: int) -> "Distances":
        rows = _table_rows(length, encoder.position_buckets, encoder.max_relative_positions)
        table = encoder.rel_embeddings.weight[rows[0] : rows[-1] + 1]
        if "layer_norm" in encoder.norm_rel_ebd:
            table = encoder.LayerNorm(table)
        return Distances(table, to_device(rows - rows[0], table.device))

    def projected(self, attention: Any, from_first: bool = False) -> tuple[Tensor, Tensor]:
        """Q and K, each [distances, heads, size]. The first token has no token before it, so it needs half."""
        table = dropout(self.table, attention.pos_dropout)
        table = table.index_select(0, self.rows[: len(self.rows) // 2 + 1].flip(0) if from_first else self.rows)
        shape = (len(table), attention.num_attention_heads, -1)
        return attention.query_proj(table).view(shape), attention.key_proj(table).view(shape)


def scores(query: Tensor, key: Tensor, of_queries: Tensor, of_keys: Tensor) -> Tensor:
    """The two terms that depend on distance. `query` and `key` are [heads, rows, length, size]."""
    heads, rows, length, size = query.shape
    used = slice(len(of_keys) // 2 + 1 - length, len(of_keys) // 2 + length)

    def by_distance(tokens: Tensor, table: Tensor) -> Tensor:
        """Cell [a, b] is token a times the table's row for b − a: a view that shifts each line by one."""
        every = (tokens.view(heads, -1, size) @ table.permute(1, 2, 0)).view(heads, rows, -1)
        lines = every[..., length - 1 : -1].unflatten(-1, (length, 2 * length - 2))
        return lines[..., :length]

    return by_distance(query, of_keys[used].flip(0)) + by_distance(key, of_queries[used]).mT
