"""Train the segmenter, with checkpoints."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from braingrade.runtime.devices import reduced_precision
from braingrade.runtime.optimisers import MuonWithAdam, warm_then_decay
from braingrade.segmentation.labels import to_classes
from braingrade.segmentation.network import SegmentationNetwork, View
from recipes.segmenter.crops import Crop, draw_crop
from recipes.segmenter.heads import TrainingHeads
from recipes.segmenter.losses import allowed_classes, consistency_loss, manual_loss
from recipes.segmenter.scanners import other_scanner

LEARNING_RATE = 1.2e-3
CHECKPOINT_STEPS = 100
MEDIAL_TEMPORAL_SHARE = 0.4
SLAB_SHARE = 0.25  # of the crops without manual labels
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Example:
    crop: Crop
    clean: View
    changed: View  # as from another scanner
    is_manual: bool
    medial_temporal: bool


def train_segmenter(
    network: SegmentationNetwork, heads: TrainingHeads, steps: int, checkpoint: Path
) -> Iterator[int]:
    """Train in place, from ``checkpoint`` if it exists. Yields the number of steps done."""
    optimiser, device = MuonWithAdam(network, weight_decay=0.05), network.classify.weight.device
    losses = []
    for step in range(_restore(checkpoint, network, optimiser), steps):
        rng = np.random.default_rng(step)
        # The end is like real use: larger crops, and normalisation by fixed statistics.
        size = 80 if step < 0.965 * steps else 96 if step < 0.993 * steps else 128
        examples = [_example(heads, manual, size, rng, device) for manual in (True, True, False)]
        network.eval()
        guides = [_clean_answer(network, example) for example in examples]
        network.train(step < 0.75 * steps)
        answers = _log_probabilities(network, examples, [each.changed for each in examples])
        parts = torch.stack([_loss(*each) for each in zip(examples, answers, guides, strict=True)])
        parts.sum().backward()
        optimiser.step(LEARNING_RATE * warm_then_decay(step / steps, warm_up=0.01))
        losses.append(parts.tolist())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            logger.info("step %d of %d: losses %s", step + 1, steps, np.mean(losses, 0).round(3))
            _save(checkpoint, network, optimiser, step + 1)
            losses.clear()
        yield step + 1


def _example(
    heads: TrainingHeads, manual: bool, size: int, rng: np.random.Generator, device: torch.device
) -> _Example:
    pool, voxel_mm, share = heads.manual, 1.0, MEDIAL_TEMPORAL_SHARE
    if not manual:
        slabs = (heads.slabs, 1.0, 2 * share)
        pool, voxel_mm, share = slabs if rng.random() < SLAB_SHARE else (heads.whole, 2.0, share)
    while True:
        medial_temporal = rng.random() < share
        crop = draw_crop(pool[rng.integers(len(pool))], size, medial_temporal, rng)
        if len(crop.voxels):
            break

    def view(image: torch.Tensor, voxel_mm: float) -> View:
        return View((image * crop.kept).to(device), crop.coverage.to(device), crop.grid, voxel_mm)

    changed = view(*other_scanner(crop.image, voxel_mm, rng))
    return _Example(crop, view(crop.image, voxel_mm), changed, manual, medial_temporal)


@torch.no_grad()
def _clean_answer(network: SegmentationNetwork, example: _Example) -> torch.Tensor | None:
    """None where the labels are guide enough, which saves a pass."""
    if example.is_manual or (example.crop.labels is not None and not example.medial_temporal):
        return None
    return _log_probabilities(network, [example], [example.clean])[0]


def _log_probabilities(
    network: SegmentationNetwork, examples: list[_Example], views: list[View]
) -> list[torch.Tensor]:
    device = views[0].image.device
    with reduced_precision(device):
        features = network(views)
    return [
        network.read_out(each, example.crop.voxels.to(device)).log_softmax(1)
        for each, example in zip(features, examples, strict=True)
    ]


def _loss(example: _Example, answer: torch.Tensor, clean: torch.Tensor | None) -> torch.Tensor:
    labels, voxels = example.crop.labels, example.crop.voxels
    if labels is not None and example.is_manual:
        return manual_loss(answer, to_classes(labels[*voxels.T]).long().to(answer.device))
    allowed = None if labels is None else allowed_classes(labels, voxels).to(answer)
    return consistency_loss(answer, (answer.detach() if clean is None else clean).exp(), allowed)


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
