"""Train the segmenter, with checkpoints."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from braingrade.imaging.geometry import flat_index
from braingrade.runtime.devices import reduced_precision
from braingrade.runtime.optimisers import MuonWithAdam, warm_then_decay
from braingrade.segmentation.features import Features, Voxels
from braingrade.segmentation.labels import to_classes
from braingrade.segmentation.network import SegmentationNetwork, View
from recipes.segmenter.crops import Crop, draw_crop
from recipes.segmenter.heads import Head, TrainingHeads
from recipes.segmenter.losses import allowed_classes, consistency_loss, manual_loss, pair_loss
from recipes.segmenter.normalisation import add_normalisation
from recipes.segmenter.scanners import CHANGES, SHARP, SOFT, other_scanner

LEARNING_RATE = 7e-4
CHECKPOINT_STEPS = 100
MEDIAL_TEMPORAL_SHARE = 0.4
PAIR_SHARE = 0.35  # of the steps: one medial temporal crop, both sharp and soft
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
    device, rng = network.classify.weight.device, np.random.default_rng(steps)
    typical = [each for _ in range(6) for each in _examples(heads, 80, False, rng, device)]
    add_normalisation(network, [each.changed for each in typical])
    optimiser = MuonWithAdam(network, weight_decay=0.05)
    losses = []
    for step in range(_restore(checkpoint, network, optimiser), steps):
        rng = np.random.default_rng(step)
        # The end is like real use: larger crops, and normalisation by fixed statistics.
        size = 80 if step < 0.965 * steps else 96 if step < 0.993 * steps else 128
        paired = rng.random() < PAIR_SHARE
        examples = _examples(heads, size, paired, rng, device)
        network.eval()
        guides = [_clean_answer(network, example) for example in examples]
        network.train(step < 0.75 * steps)
        answers = _log_probabilities(network, examples, [each.changed for each in examples])
        parts = torch.stack([_loss(*each) for each in zip(examples, answers, guides, strict=True)])
        (parts.sum() + (1.5 * pair_loss(*answers[:2]) if paired else 0)).backward()
        optimiser.step(LEARNING_RATE * warm_then_decay(step / steps, warm_up=0.01))
        losses.append(parts.tolist())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            logger.info("step %d of %d: losses %s", step + 1, steps, np.mean(losses, 0).round(3))
            _save(checkpoint, network, optimiser, step + 1)
            losses.clear()
        yield step + 1


def _examples(
    heads: TrainingHeads, size: int, paired: bool, rng: np.random.Generator, device: torch.device
) -> list[_Example]:
    """Two examples with manual labels, and one without."""

    def scanned(crop: Crop, voxel_mm: float, changes: Mapping[str, float]) -> View:
        return _view(crop, *other_scanner(crop.image, voxel_mm, rng, changes), device)

    def draw(pool: Sequence[Head], share: float, changes: Mapping[str, float]) -> _Example:
        voxel_mm = 2.0 if pool is heads.whole else 1.0
        while True:
            medial_temporal = rng.random() < share
            crop = draw_crop(pool[rng.integers(len(pool))], size, medial_temporal, rng)
            if len(crop.voxels):
                break
        views = _view(crop, crop.image, voxel_mm, device), scanned(crop, voxel_mm, changes)
        return _Example(crop, *views, pool is heads.manual, medial_temporal)

    if paired:
        sharp = draw(heads.manual, 1.0, SHARP)
        manual = [sharp, replace(sharp, changed=scanned(sharp.crop, 1.0, SOFT))]
    else:
        manual = [draw(heads.manual, MEDIAL_TEMPORAL_SHARE / 2, CHANGES) for _ in range(2)]
    if rng.random() < SLAB_SHARE:
        return [*manual, draw(heads.slabs, 2 * MEDIAL_TEMPORAL_SHARE, CHANGES)]
    return [*manual, draw(heads.whole, MEDIAL_TEMPORAL_SHARE, CHANGES)]


def _view(crop: Crop, image: torch.Tensor, voxel_mm: float, device: torch.device) -> View:
    return View((image * crop.kept).to(device), crop.coverage.to(device), crop.grid, voxel_mm)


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
        network.read_out(_chosen(each, example.crop.voxels.to(device))).log_softmax(1)
        for each, example in zip(features, examples, strict=True)
    ]


def _chosen(features: Features, voxels: torch.Tensor) -> Voxels:
    """One voxel of each cell, in float32."""
    cells = replace(features, context=features.context.float()).at(voxels // 2)
    rows = flat_index(voxels % 2, (2, 2, 2)) * len(voxels) + torch.arange(len(voxels)).to(voxels)
    return Voxels(cells.context.index_select(0, rows), cells.around.index_select(1, rows))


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
