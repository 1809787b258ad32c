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
TERMS = 3  # a score has three terms, and is divided by the root of three times a head's size


def covers(config: Any) -> bool:
    """Whether a DeBERTa model is built as version 3 is."""
    option = vars(config).get
    return bool(
        option("relative_attention")
        and option("share_att_key")
        and set(option("pos_att_type") or ()) == {"c2p", "p2c"}
        and not (option("position_biased_input") or option("conv_kernel_size") or option("type_vocab_size"))
        and option("embedding_size", config.hidden_size) == config.hidden_size
        and option("attention_head_size", 0) * config.num_attention_heads in (0, config.hidden_size)
    )


@functools.lru_cache(maxsize=1024)
def _table_rows(length: int, buckets: int, furthest: int) -> np.ndarray:
    """The table's row for each distance from 1 − length to length − 1. Long ones share rows, on a logarithmic scale."""
    distances = torch.arange(1 - length, length)
    if buckets > 0:
        longest_exact = buckets // 2
        # This is torch's float32, so that a distance on a bucket's edge falls as it does in the stock model.
        log_distances = torch.log(distances.abs().clamp(min=longest_exact) / longest_exact)
        share_of_furthest = log_distances / torch.log(torch.tensor((furthest - 1) / longest_exact))
        bucketed = (torch.ceil(share_of_furthest * (longest_exact - 1)) + longest_exact).long() * distances.sign()
        distances = torch.where(distances.abs() <= longest_exact, distances, bucketed)
    middle_row = buckets if buckets > 0 else furthest
    return (distances + middle_row).clamp(0, 2 * middle_row - 1).numpy()


@dataclass(frozen=True)
class Distances:
    """The part of the table of distances that a batch uses."""

    table: Tensor
    rows: Tensor  # the row of `table` for each distance, in rising order

    @staticmethod
    def within(encoder: Any, length: int) -> "Distances":
        rows = _table_rows(length, encoder.position_buckets, encoder.max_relative_positions)
        table = encoder.rel_embeddings.weight[rows[0] : rows[-1] + 1]
        if "layer_norm" in encoder.norm_rel_ebd:
            table = encoder.LayerNorm(table)
        return Distances(table, to_device(rows - rows[0], table.device))

    def projected(self, attention: Any, from_first: bool = False) -> tuple[Tensor, Tensor]:
        """Q and K, each as [distances, heads, head size]. A first token has none before it, so it needs only half."""
        rows = self.rows[: len(self.rows) // 2 + 1].flip(0) if from_first else self.rows
        table = dropout(self.table, attention.pos_dropout).index_select(0, rows)
        shape = (len(table), attention.num_attention_heads, -1)
        return attention.query_proj(table).view(shape), attention.key_proj(table).view(shape)


def scores(query: Tensor, key: Tensor, distance_queries: Tensor, distance_keys: Tensor) -> Tensor:
    """The sum of the two terms that depend on distance. `query` and `key` are [heads, rows, length, head size]."""
    heads, rows, length, head_size = query.shape
    zero_distance = len(distance_keys) // 2
    within_length = slice(zero_distance + 1 - length, zero_distance + length)

    def by_distance(tokens: Tensor, table: Tensor) -> Tensor:
        """Cell [a, b] is token a times the table's row for b − a. It is a view that shifts each line by one."""
        products = (tokens.view(heads, -1, head_size) @ table.permute(1, 2, 0)).view(heads, rows, -1)
        shifted_lines = products[..., length - 1 : -1].unflatten(-1, (length, 2 * length - 2))
        return shifted_lines[..., :length]

    query_term = by_distance(query, distance_keys[within_length].flip(0))
    key_term = by_distance(key, distance_queries[within_length]).mT
    return query_term + key_term
