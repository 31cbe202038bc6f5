"""Where networks run, in which precision, and how much of a batch at once."""

import logging
import os
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
import torch.utils.deterministic

from braingrade.runtime.errors import SettingsError
from braingrade.runtime.gpu_check import gpu_is_offered, gpu_problem

CPU = torch.device("cpu")
logger = logging.getLogger(__name__)


def choose_device(name: str = "auto") -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that works."""
    if name == "auto":
        name = _best_device()
    if name == "cpu":
        return CPU
    if problem := gpu_problem(name):
        raise SettingsError(f"Device {name} was asked for, but {problem}.")
    _make_repeatable()
    return torch.device(name)


@cache
def _best_device() -> str:
    if not gpu_is_offered():
        return "cpu"
    if problem := gpu_problem("cuda"):
        logger.warning("The GPU is not used, since %s. Using the CPU.", problem)
    return "cpu" if problem else "cuda"


@cache
def _make_repeatable() -> None:
    """By default a GPU sums in any order, so that one seed would give several models."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # An operation that has no such version is named in a warning, and does not stop the run.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def is_out_of_gpu_memory(error: RuntimeError) -> bool:
    """The driver, cuDNN and cuBLAS each have an error of their own for it."""
    words = "CUDA error: out of memory", "STATUS_ALLOC_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or any(each in str(error) for each in words)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN can be told to use less than the CPU has.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def fastest_type(device: torch.device) -> torch.dtype:
    """For a network that is only run, whose weights then need converting just once."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def reduced_precision(device: torch.device) -> torch.autocast:
    """A context in which convolutions use bfloat16 if the hardware has it."""
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=has_bfloat16(device))


def channels_last(batch: torch.Tensor) -> torch.Tensor:
    """``(N, C, X, Y, Z)`` in the memory layout in which 3D convolutions are fastest."""
    return batch.contiguous(memory_format=torch.channels_last_3d)


def max_pool(batch: torch.Tensor, size: int, padding: int = 0) -> torch.Tensor:
    """3D max pooling with a stride of 2. On a GPU, only 2D pooling has a repeatable gradient."""
    if not (batch.is_cuda and batch.requires_grad):
        return F.max_pool3d(batch, size, 2, padding)
    planes = F.max_pool2d(batch.transpose(1, 2).flatten(0, 1), size, 2, padding)
    rows = planes.unflatten(0, (len(batch), -1)).transpose(1, 2).flatten(3)
    return F.max_pool2d(rows, (size, 1), (2, 1), (padding, 0)).unflatten(3, planes.shape[2:])


def quantiles(values: torch.Tensor, *levels: float) -> list[float]:
    """Quantiles, computed on the values' device. On a CPU, numpy is much faster than torch."""
    if not values.is_cuda:
        return [float(value) for value in np.quantile(values.numpy(), levels)]
    values = values.flatten()[:: values.numel() // 2**24 + 1]  # torch.quantile's size limit
    return values.quantile(values.new_tensor(levels)).tolist()


class Batching:
    """A batch size that is halved for good whenever the GPU runs out of memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map[T](self, compute: Callable[[slice], T], count: int) -> Iterator[T]:
        """The results for consecutive parts of ``range(count)``."""
        start = 0
        while start < count:
            yield self._retrying(lambda: compute(slice(start, min(start + self.size, count))))  # noqa: B023
            start += self.size

    def _retrying[T](self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except torch.OutOfMemoryError:
                if self.size == 1:
                    raise
                self.size //= 2
