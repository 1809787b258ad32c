"""How much memory a study's processes take, by formula."""

import math

from raydebias.models.memory_needs import ModelSize
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space

_PROCESS_BYTES = 600 * 10**6  # Python, with torch and transformers
_CUDA_HOST_BYTES = 2 * 10**9  # what CUDA's libraries add to a process
_CONTEXT_BYTES = 2**30  # what CUDA and its libraries take on the card
_RAY_BYTES = 10**9  # Ray's own processes, and what Tune and MLflow add to the driver
_ACTIVATION_BYTES = 50  # for each token, layer and unit of width, in mixed precision
_INPUT_BYTES = 100  # for each token of the data, with its bias features, in the driver and in the object store
_LONG_BATCH = 3  # the longest batch has this many times the tokens of the mean one


def worker_rows(spec: StudySpec) -> int:
    """Returns a worker's share of the largest batch."""
    largest_batch = max(setting.training(spec.train).batch_size for setting in Space(spec).reachable)
    return math.ceil(largest_batch / (spec.resources.workers or 1))


def _training_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> float:
    """Returns the memory for gradients, moments and activations. Only the fast path does without padding."""
    longest = min(spec.model.max_length or sizes.longest_row, model.positions or sizes.longest_row)
    row_tokens = min(longest, _LONG_BATCH * sizes.training.row_tokens) if model.has_fast_path else longest
    rows_at_once = math.ceil(worker_rows(spec) / spec.resources.pieces)
    layers = Space(spec).most_trained_layers() or model.layers
    return model.training_bytes + rows_at_once * row_tokens * layers * model.width * _ACTIVATION_BYTES


def gpu_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> int:
    """Returns a worker's memory on its card, which includes a copy of the weights in half precision."""
    return round(_CONTEXT_BYTES + _training_bytes(spec, sizes, model) + model.bytes / 2)


def worker_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize | None) -> int:
    """Returns a worker's memory on its node, where it builds each model beside the last one."""
    if spec.resources.gpus:
        return _PROCESS_BYTES + _CUDA_HOST_BYTES + (2 * model.bytes if model else 0)
    return round(_PROCESS_BYTES + (model.bytes + _training_bytes(spec, sizes, model) if model else 0))


def driver_bytes(sizes: StudySizes, model: ModelSize | None) -> int:
    """Returns what the driver and Ray take after the data has been read. Each holds the starting weights."""
    tokens = sizes.training.all_tokens + sum(sizes.set_tokens.values())
    return round(_RAY_BYTES + _INPUT_BYTES * tokens + (2 * model.bytes if model else 0))
