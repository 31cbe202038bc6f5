"""A trained segmenter, as one file."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch

from braingrade.runtime.weights import load_tensors, save_tensors
from braingrade.segmentation.network import SegmentationNetwork


@dataclass(frozen=True)
class Segmenter:
    network: SegmentationNetwork
    typical_mm3: torch.Tensor  # (133,) the training people's median volumes in template space


def save_segmenter(path: Path, segmenter: Segmenter) -> None:
    weights = {name: value.half() for name, value in segmenter.network.state_dict().items()}
    save_tensors(path, weights | {"typical_mm3": segmenter.typical_mm3.float()})


@lru_cache(maxsize=2)
def load_segmenter(path: Path, device: torch.device) -> Segmenter:
    weights = load_tensors(path)
    typical = weights.pop("typical_mm3")
    network = SegmentationNetwork()
    network.load_state_dict(_with_missing_inputs(weights, network))
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return Segmenter(network.eval(), typical)


def _with_missing_inputs(
    weights: dict[str, torch.Tensor], network: SegmentationNetwork
) -> dict[str, torch.Tensor]:
    """The segmenter of version 0.1.0 is this network with zeros for its 1 mm inputs."""
    whole = {name: torch.zeros_like(value) for name, value in network.state_dict().items()}
    for name, value in weights.items():
        whole[name][tuple(map(slice, value.shape))] = value
    return whole
