"""Devices and number formats."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from weaktag.models.architecture import Device, Precision

# Not cuDNN's, which plans afresh for each new shape.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def default_device() -> Device:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def default_precision(device: Device) -> Precision:
    """bfloat16 where the hardware has instructions for it: emulated, it is slower than float32."""
    if device == "cuda":
        # A cluster's head decides for GPU workers that it cannot see.
        native = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


@contextmanager
def computing_in(precision: Precision, device: Device) -> Iterator[None]:
    with (
        # Cached casts would outlive a captured graph.
        torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False),
        sdpa_kernel(ATTENTION) if device == "cuda" else nullcontext(),
    ):
        yield


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def out_of_memory(error: Exception) -> bool:
    """Of torch's allocators only CUDA's has an error class for it. cuBLAS and cuDNN allocate for themselves."""
    signs = ("out of memory", "can't allocate memory", "Invalid buffer size", "_ALLOC_FAILED", "_ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def to_device(arrays: dict[str, np.ndarray], device: Device) -> dict[str, torch.Tensor]:
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    if device == "cuda":
        return {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def dropout(values: torch.Tensor, rate: float, training: bool) -> torch.Tensor:
    """Ordinary dropout. On a CPU, where drawing the mask is the cost, one random number serves four values."""
    if not training or rate == 0 or values.device.type != "cpu":
        return torch.nn.functional.dropout(values, rate, training)
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: values.numel()].view(values.shape) >= round(rate * 2**16) - 2**15
    return values * kept.to(values.dtype).div_(1 - rate)
