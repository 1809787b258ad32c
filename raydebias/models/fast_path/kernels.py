"""The few operations whose fastest form depends on the hardware."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# With AVX-512, oneDNN's float32 products are up to twice as fast as those of MKL, torch's default, which does not use
# it on every processor. Without it they are slower. Nothing is timed, so that a seed's result stays repeatable.
_ONEDNN_IS_FASTER = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copies an array to the device, with integers as int64. Pinned memory spares the host from waiting for a GPU."""
    tensor = torch.from_numpy(array.astype(np.int64 if array.dtype.kind == "i" else array.dtype))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def token_multiple(device: torch.device) -> int:
    """What token counts are rounded up to a multiple of, since oneDNN compiles and keeps a kernel for every shape."""
    return 32 if device.type == "cpu" else 1


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        inputs, weight = context.saved_tensors
        # Stored states need no gradient.
        inputs_gradient = _onednn(gradient, weight.T) if context.needs_input_grad[0] else None
        return inputs_gradient, _onednn(gradient.T, inputs.T), gradient.sum(0)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """torch's `linear`, by the fastest kernel for these inputs."""
    if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
        product = functional.linear(inputs, weight)  # given the bias, torch first copies it into every row
        return product.add_(bias.to(product.dtype))
    is_cpu_float32 = inputs.is_cpu and inputs.dtype == torch.float32
    if _ONEDNN_IS_FASTER and is_cpu_float32 and len(inputs) % token_multiple(inputs.device) == 0:
        return _OneDnnLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


def dropout(values: Tensor, module: torch.nn.Dropout, onto: Tensor | None = None) -> Tensor:
    """Computes `onto + module(values)`. A CPU rounds the rate to 1/65536, and gets four draws from each random word."""
    if not (module.training and module.p and values.is_cpu):
        values = functional.dropout(values, module.p, module.training)
        return values if onto is None else onto + values
    threshold = round(module.p * 2**16)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((values.numel() + 3) // 4).view(np.uint16)[: values.numel()]
    keep_mask = torch.from_numpy((draws >= threshold).view(np.uint8)).view(values.shape).to(values.dtype)
    scale = 2**16 / (2**16 - threshold)
    return values * keep_mask.mul_(scale) if onto is None else onto.add(values * keep_mask, alpha=scale)


class QuickDropout(torch.nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self)
