"""Devices and number formats."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device, Precision

# Not cuDNN's, which plans afresh for each new shape.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_MOST_FLOAT32_WORDS = 30_000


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


def has_int8(device: Device) -> bool:
    return device == "cpu" and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()


def training_precision(asked: Precision | None, device: Device, packable: bool, frozen_words: int) -> Precision:
    """Without bfloat16, int8 is the default once a frozen encoder has so many words to read that it takes minutes."""
    possible = packable and has_int8(device)
    if asked == "int8" and not possible:
        raise WeaktagError("precision=int8 needs an x86-64 CPU and an encoder like BERT or RoBERTa. Leave it out.")
    usual = default_precision(device)
    return asked or ("int8" if possible and usual == "float32" and frozen_words > _MOST_FLOAT32_WORDS else usual)


def tagging_precision(asked: Precision | None, device: Device, trained_in: Precision | None) -> Precision:
    """The user's choice, or the device's usual one. A network trained in int8 takes that instead of float32."""
    usual = default_precision(device)
    wanted = asked or ("int8" if trained_in == "int8" and usual == "float32" else usual)
    return usual if wanted == "int8" and not has_int8(device) else wanted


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


def out_of_memory(error: BaseException) -> bool:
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
