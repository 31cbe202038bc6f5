"""Train the segmenter, with checkpoints."""

import logging
from collections.abc import Iterator
from dataclasses import replace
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
from recipes.segmenter.crops import BOTH_SIDES_MM
from recipes.segmenter.examples import Example, mixed_examples, series
from recipes.segmenter.heads import TrainingHeads
from recipes.segmenter.losses import allowed_classes, consistency_loss, difference_loss, manual_loss
from recipes.segmenter.normalisation import add_normalisation

LEARNING_RATE = 3e-4
CHECKPOINT_STEPS = 100
SERIES_SHARE = 0.42  # of the steps: three scans of one brain
logger = logging.getLogger(__name__)


def train_segmenter(
    network: SegmentationNetwork, heads: TrainingHeads, steps: int, checkpoint: Path
) -> Iterator[int]:
    """Train in place, from ``checkpoint`` if it exists. Yields the number of steps done."""
    device, rng = network.classify.weight.device, np.random.default_rng(steps)
    typical = [each for _ in range(6) for each in mixed_examples(heads, 80, rng, device)]
    add_normalisation(network, [each.changed for each in typical])
    optimiser = MuonWithAdam(network, weight_decay=0.05)
    losses = []
    for step in range(_restore(checkpoint, network, optimiser), steps):
        rng = np.random.default_rng(step)
        # The end is like real use, with larger crops.
        size = 80 if step < 0.965 * steps else 96 if step < 0.993 * steps else 128
        is_series = rng.random() < SERIES_SHARE
        if is_series:  # in a small crop, the network's allowance for blur is not that of real use
            examples = series(heads, max(size, BOTH_SIDES_MM), rng, device)
        else:
            examples = mixed_examples(heads, size, rng, device)
        network.eval()
        guides = [_clean_answer(network, example) for example in examples]
        # Normalisation is fixed from halfway, and for a series, whose one anatomy is not typical.
        network.train(step < 0.5 * steps and not is_series)
        answers = _log_probabilities(network, examples, [each.changed for each in examples])
        loss = torch.stack([*map(_loss, examples, answers, guides)]).sum()
        if is_series:
            loss = 0.6 * loss + difference_loss(answers, [_classes(each) for each in examples])
        loss.backward()
        optimiser.step(LEARNING_RATE * warm_then_decay(step / steps, warm_up=0.01))
        losses.append(loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            logger.info("step %d of %d: loss %.3f", step + 1, steps, np.mean(losses))
            _save(checkpoint, network, optimiser, step + 1)
            losses.clear()
        yield step + 1


@torch.no_grad()
def _clean_answer(network: SegmentationNetwork, example: Example) -> torch.Tensor | None:
    """None where the labels are guide enough, which saves a pass."""
    if example.is_manual or (example.crop.labels is not None and not example.medial_temporal):
        return None
    return _log_probabilities(network, [example], [example.clean])[0]


def _log_probabilities(
    network: SegmentationNetwork, examples: list[Example], views: list[View]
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


def _loss(example: Example, answer: torch.Tensor, clean: torch.Tensor | None) -> torch.Tensor:
    labels, voxels = example.crop.labels, example.crop.voxels
    if example.is_manual:
        return manual_loss(answer, _classes(example))
    allowed = None if labels is None else allowed_classes(labels, voxels).to(answer)
    return consistency_loss(answer, (answer.detach() if clean is None else clean).exp(), allowed)


def _classes(example: Example) -> torch.Tensor:
    assert example.crop.labels is not None
    labels = example.crop.labels[*example.crop.voxels.T]
    return to_classes(labels).long().to(example.changed.image.device)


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
