"""Tensors on disk. The format is safetensors, so loading never runs code."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from braingrade.runtime.files import write_bytes


def save_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain))


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    """The tensors, mapped from the file rather than read."""
    return safetensors.torch.load_file(path)


def save_mask(path: Path, mask: torch.Tensor) -> None:
    bits = torch.from_numpy(np.packbits(mask.cpu().numpy()))
    save_tensors(path, {"bits": bits, "shape": torch.tensor(mask.shape)})


def load_mask(path: Path) -> torch.Tensor:
    stored = load_tensors(path)
    shape = stored["shape"].tolist()
    bits = np.unpackbits(stored["bits"].numpy(), count=math.prod(shape))
    return torch.from_numpy(bits).bool().view(shape)
