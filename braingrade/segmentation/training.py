"""Train the segmenter on labelled heads, with checkpoints."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from braingrade.runtime.devices import reduced_precision
from braingrade.runtime.optimisers import MuonWithAdam, warm_then_decay
from braingrade.segmentation.examples import Crop, LabelledHead, draw_crop
from braingrade.segmentation.network import SegmentationNetwork

LEARNING_RATE = 3e-3
CROPS_PER_STEP = 2
CHECKPOINT_STEPS = 250
logger = logging.getLogger(__name__)


def train_segmenter(
    heads: Sequence[LabelledHead], steps: int, checkpoint: Path, device: torch.device
) -> SegmentationNetwork:
    """Train from scratch, or go on from ``checkpoint`` if it exists."""
    torch.manual_seed(0)
    network = _initialised().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimiser = MuonWithAdam(network, weight_decay=0.03)
    losses = []
    for step in range(_restore(checkpoint, network, optimiser), steps):
        rng = np.random.default_rng(step)
        # Larger crops at the end wean the network off seeing the crop's edge.
        size = 40 if step < 0.5 * steps else 48 if step < 0.92 * steps else 64
        crops = [draw_crop(heads[i], size, rng) for i in rng.choice(len(heads), CROPS_PER_STEP)]
        loss = _loss(network, crops, device)
        loss.backward()
        optimiser.step(LEARNING_RATE * warm_then_decay(step / steps))
        losses.append(loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            logger.info("step %d of %d: loss %.3f", step + 1, steps, np.mean(losses))
            _save(checkpoint, network, optimiser, step + 1)
            losses.clear()
    trained: SegmentationNetwork = network.eval()
    return trained


def _initialised() -> SegmentationNetwork:
    network = SegmentationNetwork()
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv3d):
            gain = 0.3 if name.endswith(("second", "refine")) or "place" in name else 1.0
            nn.init.normal_(module.weight, std=gain * module.weight[0].numel() ** -0.5)
    return network


def _loss(network: SegmentationNetwork, crops: list[Crop], device: torch.device) -> torch.Tensor:
    """Cross-entropy and soft Dice, on a sample of points since 134 classes a voxel is costly."""
    outputs = []
    for crop in crops:
        with reduced_precision(device):
            features = network(crop.image.to(device), crop.coverage.to(device), crop.grid)
        points, intensity = crop.points.to(device), crop.intensity.to(device)
        outputs.append(network.read_out(features, crop.grid, points, intensity))
    log_probability = torch.cat(outputs).log_softmax(1)
    classes = torch.cat([crop.classes for crop in crops]).to(device)
    right = log_probability.gather(1, classes[:, None])[:, 0]
    count = log_probability.shape[1]
    sizes = torch.bincount(classes, minlength=count)
    overlap = right.new_zeros(count).index_add(0, classes, right.exp())
    dice = 2 * overlap / (sizes + log_probability.exp().sum(0) + 1)
    trust = sizes / (sizes + 10)  # a sliver at the crop's edge says little
    cross_entropy = F.nll_loss(log_probability, classes, reduction="sum") / max(len(classes), 1)
    return cross_entropy + ((1 - dice) * trust).sum() / (trust.sum() + 1e-6)


def _save(path: Path, network: nn.Module, optimiser: MuonWithAdam, step: int) -> None:
    states = [part.state_dict() for part in optimiser.optimisers]
    partial = path.with_suffix(".partial")
    torch.save({"network": network.state_dict(), "optimisers": states, "step": step}, partial)
    partial.replace(path)


def _restore(path: Path, network: nn.Module, optimiser: MuonWithAdam) -> int:
    if not path.exists():
        return 0
    saved = torch.load(path, weights_only=True)
    network.load_state_dict(saved["network"])
    for part, state in zip(optimiser.optimisers, saved["optimisers"], strict=True):
        part.load_state_dict(state)
    return int(saved["step"])
