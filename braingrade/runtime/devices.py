"""Where networks run, in which precision, and how much of a batch at once."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch

from braingrade.runtime.errors import SettingsError

CPU = torch.device("cpu")
T = TypeVar("T")


def choose_device(name: str = "auto") -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"Device {name} was asked for, but torch sees {torch.cuda.device_count()} GPU(s)."
        )
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def reduced_precision(device: torch.device) -> torch.autocast:
    """A context in which convolutions use bfloat16 if the hardware has it."""
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=has_bfloat16(device))


def channels_last(batch: torch.Tensor) -> torch.Tensor:
    """``(N, C, X, Y, Z)`` in the memory layout in which 3D convolutions are fastest."""
    return batch.contiguous(memory_format=torch.channels_last_3d)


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

    def map(self, compute: Callable[[slice], T], count: int) -> Iterator[T]:
        """The results for consecutive parts of ``range(count)``."""
        start = 0
        while start < count:
            yield self._retrying(lambda: compute(slice(start, min(start + self.size, count))))  # noqa: B023
            start += self.size

    def backward(
        self, network: torch.nn.Module, loss: Callable[[slice], torch.Tensor], count: int
    ) -> None:
        """Set the gradients of a mean loss over ``count`` examples, summing them part by part."""

        def from_scratch() -> None:
            network.zero_grad()
            for start in range(0, count, self.size):
                stop = min(start + self.size, count)
                (loss(slice(start, stop)) * ((stop - start) / count)).backward()

        self._retrying(from_scratch)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except torch.OutOfMemoryError:
                if self.size == 1:
                    raise
                self.size //= 2
