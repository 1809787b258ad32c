"""The device that this process computes on: its precision, its memory and its name."""

import ctypes
import functools
import gc
import platform
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from raydebias.errors import RaydebiasError, is_out_of_memory
from raydebias.train.workers import MOST_HALVINGS, Workers

Answer = TypeVar("Answer")
# These are the numbers of two options of mallopt, from malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3


def local_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN plans anew for each shape, and our batches have hundreds.
    torch.backends.cudnn.allow_tf32 = False  # With TF32, cuDNN's LSTM would round float32 to ten bits.
    return torch.device("cuda", torch.cuda.current_device())


def in_pieces_that_fit(function: Callable[[Workers], Answer], pieces: int = 1) -> Answer:
    """Calls the function in this process, and again with each batch in more pieces whenever memory runs out."""
    for halvings in range(MOST_HALVINGS):
        try:
            return function(Workers(local_device(), pieces=pieces * 2**halvings))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        release_memory()
    return function(Workers(local_device(), pieces=pieces * 2**MOST_HALVINGS))


def gpu_device() -> torch.device:
    """The worker's card. Ray counts a card whatever its driver, so this refuses one that torch cannot use."""
    if torch.cuda.is_available():
        return local_device()
    if torch.version.cuda is None:
        cause = "is built without CUDA. Install a CUDA build"
    else:
        cause = (
            f"needs a driver for CUDA {torch.version.cuda}, and cannot use this node's ({_driver_fault()}). "
            "Update the NVIDIA driver, or install a torch built for the CUDA version that nvidia-smi shows"
        )
    raise RaydebiasError(
        f"The study asks for a GPU, but torch {torch.__version__} on {platform.node()} {cause}, "
        "or train on the CPU with --set resources.gpus=0."
    )


def _driver_fault() -> str:
    """Why CUDA does not start, in torch's own words, which include the driver's version."""
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return str(error).split(". ")[0]
    return "no card is visible"


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    capabilities = torch.cpu.get_capabilities()
    return "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from giving a step's large tensors back to the system, which makes the next fault on every page."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_TRIM_THRESHOLD, 2**30), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def release_memory() -> None:
    """Gives freed memory back after a run. glibc keeps it in pieces that the next cannot use, so workers would grow."""
    if torch.cuda.is_initialized():  # Other trials may share the card.
        gc.collect()
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def describe(device: torch.device) -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    return {"device": name, "system": platform.system(), "precision": best_precision(device)}
