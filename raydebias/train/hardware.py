"""What this process computes on."""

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
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h


def local_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, and our batches have hundreds
    torch.backends.cudnn.allow_tf32 = False  # or its LSTM would round float32 to ten bits
    return torch.device("cuda", torch.cuda.current_device())


def in_pieces_that_fit(function: Callable[[Workers], Answer], pieces: int = 1) -> Answer:
    """Calls it in this process, and again with each batch in more pieces if memory runs out."""
    for halvings in range(MOST_HALVINGS):
        try:
            return function(Workers(local_device(), pieces=pieces * 2**halvings))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        release_memory()
    return function(Workers(local_device(), pieces=pieces * 2**MOST_HALVINGS))


def gpu_device() -> torch.device:
    """Ray counts a card whatever its driver, so a worker may be given one that torch cannot use."""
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
    """torch's own account, which has the driver's version."""
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return str(error).split(". ")[0]
    return "no card is visible"


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    has = torch.cpu.get_capabilities()
    return "bf16" if has.get("avx512_bf16") or has.get("amx_bf16") else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    low = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    return torch.autocast(device.type, low, enabled=low is not None)


@functools.cache
def keep_freed_memory() -> None:
    """glibc gives a step's large tensors back to the system, and the next step then faults on every page."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_TRIM_THRESHOLD, 2**30), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def release_memory() -> None:
    """glibc keeps what one run has freed, in pieces that the next cannot use, so a reused worker would keep growing."""
    if torch.cuda.is_initialized():  # other trials may share the card
        gc.collect()
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def describe(device: torch.device) -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    return {"device": name, "system": platform.system(), "precision": best_precision(device)}
