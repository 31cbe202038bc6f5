"""Where networks run, and in which precision."""

import torch

from braingrade.errors import SettingsError

CPU = torch.device("cpu")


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
