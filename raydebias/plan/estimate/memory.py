"""How much memory a study's processes take, by formula."""

from raydebias.models.memory_needs import ModelSize
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space

_PROCESS_BYTES = 600 * 10**6  # Python, with torch and transformers
_CUDA_HOST_BYTES = 2 * 10**9  # what CUDA's libraries add to that
_CONTEXT_BYTES = 2**30  # CUDA's own on the card, and its libraries'
_RAY_BYTES = 10**9  # its own processes, and what Tune and MLflow add to the driver
_ACTIVATION_BYTES = 50  # a token, a layer and a unit of width, in mixed precision
_INPUT_BYTES = 100  # a token of the data, with its bias features, in the driver and in the object store
_LONG_BATCH = 3  # the most tokens that a batch has, over the mean


def worker_rows(spec: StudySpec) -> int:
    """A worker's share of the largest batch."""
    batch = max(setting.training(spec.train).batch_size for setting in Space(spec).reachable())
    return -(-batch // (spec.resources.workers or 1))


def _training_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> float:
    """The fast path packs a batch's rows. Any other pads them to the longest."""
    longest = min(spec.model.max_length or sizes.longest_row, model.positions or sizes.longest_row)
    row_tokens = min(longest, _LONG_BATCH * sizes.training.row_tokens) if model.has_fast_path else longest
    tokens = -(-worker_rows(spec) // spec.resources.pieces) * row_tokens
    layers = Space(spec).most_trained_layers() or model.layers
    return model.training_bytes + tokens * layers * model.width * _ACTIVATION_BYTES


def gpu_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> int:
    """A worker's on its card, with a copy of the weights in half precision."""
    return round(_CONTEXT_BYTES + _training_bytes(spec, sizes, model) + model.bytes / 2)


def worker_bytes(spec: StudySpec, sizes: StudySizes, model: ModelSize | None) -> int:
    """A worker's on its node. It builds each model there, beside the last one."""
    if spec.resources.gpus:
        return _PROCESS_BYTES + _CUDA_HOST_BYTES + (2 * model.bytes if model else 0)
    return round(_PROCESS_BYTES + (model.bytes + _training_bytes(spec, sizes, model) if model else 0))


def driver_bytes(sizes: StudySizes, model: ModelSize | None) -> int:
    """What the driver and Ray take after the data has been read. Each holds the starting weights."""
    tokens = sizes.training.all_tokens + sum(sizes.set_tokens.values())
    return round(_RAY_BYTES + _INPUT_BYTES * tokens + (2 * model.bytes if model else 0))
