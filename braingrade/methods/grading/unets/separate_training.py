"""Train one U-Net as the paper does: MAE, Adam, one-voxel shifts, mixup and early stopping."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from braingrade.imaging.geometry import Box
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import mean_inside, sign_accuracy
from braingrade.methods.grading.unets.unet import UNet
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.runtime.devices import Batching, channels_last, reduced_precision
from braingrade.runtime.optimisers import train_until_stale

MIXUP = 0.3
Groups = tuple[NDArray[np.intp], NDArray[np.intp]]  # controls, patients


def train_unet(
    network: UNet,
    scans: Sequence[CoarseInput],
    split: tuple[Groups, Groups],
    boxes: Sequence[Box],
    settings: GradingSettings,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Train on the patches in ``boxes``; return each box's balanced accuracy on validation."""
    training, validation = split
    device = next(network.parameters()).device
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate)
    batches = max(sum(map(len, training)) * len(boxes) // settings.batch_size, 1)

    batching = Batching(settings.batch_size)

    def run_epoch() -> None:
        for _ in range(batches):
            drawn = [mixup(scans, training, boxes, rng) for _ in range(settings.batch_size)]
            images, targets = torch.stack(drawn, 1).to(device)
            batching.backward(network, partial(_loss, network, images, targets), len(images))
            optimiser.step()

    def validate() -> tuple[torch.Tensor, torch.Tensor]:
        """Errors and mean grades, ``(scans, boxes)``."""
        results = []
        for sign, group in zip((-1, 1), validation, strict=True):
            for index in group:
                patches = [_example(scans[index], box, sign) for box in boxes]
                images, targets = torch.stack(patches, 1).to(device)
                grades = torch.cat([_grade(network, part) for part in images.split(batching.size)])
                errors = (grades - targets).abs().flatten(1).mean(1)
                results.append(torch.stack([errors, mean_inside(grades, targets != 0)]))
        errors, means = torch.stack(results, 1).cpu()
        return errors, means

    train_until_stale(
        network, run_epoch, lambda: float(validate()[0].mean()), settings.epochs, settings.patience
    )
    with torch.no_grad():
        is_patient = torch.arange(sum(map(len, validation))) >= len(validation[0])
        return sign_accuracy(validate()[1], is_patient)


def mixup(
    scans: Sequence[CoarseInput], groups: Groups, boxes: Sequence[Box], rng: np.random.Generator
) -> torch.Tensor:
    """A blend of a control's and a patient's shifted patch: image and target, ``(2, x, y, z)``."""
    box = boxes[int(rng.integers(len(boxes)))]
    control, patient = (
        _example(scans[rng.choice(group)], box, sign, rng.integers(-1, 2, 3).tolist())
        for sign, group in zip((-1, 1), groups, strict=True)
    )
    return control.lerp(patient, rng.beta(MIXUP, MIXUP))


def _example(
    scan: CoarseInput, box: Box, sign: int, shift: Sequence[int] = (0, 0, 0)
) -> torch.Tensor:
    """The patch, and its target: ``sign`` inside the intracranial cavity and 0 outside."""
    pair = torch.stack([scan.image[box].float(), sign * (scan.labels[box] > 0).float()])
    if not any(shift):
        return pair
    moved = tuple(
        slice(max(side.start + step, 0), side.stop + step)
        for side, step in zip(box, shift, strict=True)
    )
    part = _example(scan, moved, sign)
    # At the edge of the grid, the shifted patch is filled up with background.
    offsets = [max(-(side.start + step), 0) for side, step in zip(box, shift, strict=True)]
    where = (slice(at, at + size) for at, size in zip(offsets, part.shape[1:], strict=True))
    pair.zero_()[:, *where] = part
    return pair


def _loss(network: UNet, images: torch.Tensor, targets: torch.Tensor, part: slice) -> torch.Tensor:
    return F.l1_loss(_grade(network, images[part]), targets[part])


def _grade(network: UNet, images: torch.Tensor) -> torch.Tensor:
    with reduced_precision(images.device):
        grades: torch.Tensor = network(channels_last(images[:, None]))
    return grades[:, 0]
