"""Choosing a torch device and the precision that it can run."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from autogtv.errors import InputError, OutOfMemoryError
from autogtv.plan import Precision

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 512 * 2**20


def resolve_device(name: str | None) -> torch.device:
    """``name`` is ``cpu``, ``cuda``, ``cuda:N`` or ``mps``. None takes the fastest present."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = (name or "auto").strip().lower()
    wanted = {"auto": present[0], "cuda": "cuda:0", "gpu": "cuda:0"}.get(wanted, wanted)
    if wanted not in present:
        raise InputError(
            f"this machine has no device {name!r}. Give --device {' or '.join(present)}."
        )
    return torch.device(wanted)


def devices_for_folds(name: str | None) -> list[str]:
    """Every GPU, unless ``name`` picks one device."""
    device = resolve_device(name)
    every = device.type == "cuda" and ":" not in (name or "")
    return [f"cuda:{n}" for n in range(torch.cuda.device_count())] if every else [str(device)]


def reduced_precision(device: torch.device) -> Precision:
    """The 16-bit type that ``device`` has hardware for, else float32."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    # Without its own instructions, bfloat16 is emulated and many times slower than float32.
    native = (
        device.type == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
    return "bfloat16" if native else "float32"


def usable_precision(planned: Precision, device: torch.device) -> Precision:
    """A plan may be carried out on another machine than the one that it was made on."""
    return planned if planned == "float32" else reduced_precision(device)


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    if precision == "float32":
        return torch.autocast("cpu", enabled=False)
    return torch.autocast(device.type, getattr(torch, precision))


@contextmanager
def tuning_kernels() -> Iterator[None]:
    """cuDNN tries its kernels on each new shape. That takes seconds, which only training repays."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def tune(device: torch.device) -> None:
    """A process-wide setting that pays when the same shapes run many times."""
    own_choice = "MALLOC_TRIM_THRESHOLD_" in os.environ
    if device.type != "cuda" and platform.libc_ver()[0] == "glibc" and not own_choice:
        # By default glibc returns large tensors to the system, and each step faults them in anew.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 4)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_memory() -> None:
    """Gives back what steps have left with torch on the GPUs, and with glibc."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@contextmanager
def explaining_memory(device: torch.device, way_out: str) -> Iterator[None]:
    """Only CUDA raises OutOfMemoryError; the CPU and MPS say it in a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in ("out of memory", "allocate memory")):
            raise
        raise OutOfMemoryError(
            f"{device} ran out of memory. Close other programs that use it, or {way_out}."
        ) from error
