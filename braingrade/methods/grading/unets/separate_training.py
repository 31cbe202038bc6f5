"""Train one U-Net as the paper does: MAE, Adam, one-voxel shifts, mixup and early stopping."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import default_rng
from torch.optim.swa_utils import update_bn

from braingrade.cohort.splits import Classes
from braingrade.imaging.geometry import Box
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import mean_inside, mean_of_people, sign_accuracy
from braingrade.methods.grading.unets.unet import UNet
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.runtime.devices import channels_last, reduced_precision
from braingrade.runtime.optimisers import WholeBatches, train_until_stale

MIXUP = 0.3
STEPS_PER_STATISTICS_BATCH = 5
PATCHES_PER_PERSON = 16  # in an epoch of a U-Net that serves more locations than this


def train_unet(
    network: UNet,
    scans: Sequence[CoarseInput],
    split: tuple[Classes, Classes],
    boxes: Sequence[Box],
    settings: GradingSettings,
    rng: np.random.Generator,
) -> int:
    """Train on the patches in ``boxes``, and return the number of epochs."""
    training, validation = split
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    batches, per_person = WholeBatches(network), min(len(boxes), PATCHES_PER_PERSON)
    steps = max(sum(map(len, training)) * per_person // settings.batch_size, 1)
    watched = {row: rng.permutation(len(boxes))[:per_person].tolist() for row in _signs(validation)}
    statistics_seed = int(rng.integers(2**31))

    def draw(count: int, source: np.random.Generator) -> Iterator[torch.Tensor]:
        for _ in range(count):
            drawn = [mixup(scans, training, boxes, source) for _ in range(settings.batch_size)]
            yield torch.stack(drawn, 1)

    def run_epoch() -> None:
        for batch in draw(steps, rng):
            batches.backward(partial(_loss, network, *batch))
            optimiser.step()
        # The same patches after every epoch, so that only the weights move the validation loss.
        same = draw(max(steps // STEPS_PER_STATISTICS_BATCH, 2), default_rng(statistics_seed))
        _measure_statistics(network, (images for images, _ in same))

    def validation_loss() -> float:
        patches = [(row, boxes[number]) for row, own in watched.items() for number in own]
        errors = _errors_and_grades(network, scans, validation, patches, settings.batch_size)[0]
        return float(sum(mean_of_people(errors, people).mean() for people in validation))

    return train_until_stale(
        network, run_epoch, validation_loss, settings.epochs, settings.patience
    )


def _measure_statistics(network: UNet, batches: Iterable[torch.Tensor]) -> None:
    """Set batch normalisation's statistics from the present weights.

    Its running averages lag by about ten steps, which is more than a small cohort's epoch. With
    those, everyone's grade swings between -1 and 1 from one epoch to the next.
    """
    with reduced_precision(network.output.weight.device):
        update_bn((_as_input(network, images) for images in batches), network)


def accuracies(
    network: UNet, scans: Sequence[CoarseInput], classes: Classes, boxes: Sequence[Box], batch: int
) -> torch.Tensor:
    """Each box's balanced accuracy on these people."""
    patches = [(row, box) for row in _signs(classes) for box in boxes]
    return sign_accuracy(_errors_and_grades(network, scans, classes, patches, batch)[1], classes)


@torch.no_grad()
def _errors_and_grades(
    network: UNet,
    scans: Sequence[CoarseInput],
    classes: Classes,
    patches: Sequence[tuple[int, Box]],
    batch: int,
) -> torch.Tensor:
    """``(2, scans, patches of a scan)``. The patches come scan by scan, equally many of each."""
    signs, found = _signs(classes), []
    for start in range(0, len(patches), batch):
        part = [_example(scans[row], box, signs[row]) for row, box in patches[start:][:batch]]
        images, targets = torch.stack(part, 1)
        grades = _grade(network, images).cpu()
        errors = (grades - targets).abs().flatten(1).mean(1)
        found.append(torch.stack([errors, mean_inside(grades, targets != 0)]))
    result = torch.zeros(2, len(scans), len(patches) // len(signs))
    result[:, list(signs)] = torch.cat(found, 1).unflatten(1, (len(signs), -1))
    return result


def _signs(classes: Classes) -> dict[int, int]:
    """Each row's target."""
    pairs = zip((-1, 1), classes, strict=True)
    return {int(row): sign for sign, people in pairs for rows in people for row in rows}


def mixup(
    scans: Sequence[CoarseInput], classes: Classes, boxes: Sequence[Box], rng: np.random.Generator
) -> torch.Tensor:
    """A blend of a control's and a patient's shifted patch: image and target, ``(2, x, y, z)``."""
    box = boxes[int(rng.integers(len(boxes)))]
    rows = (rng.choice(people[rng.integers(len(people))]) for people in classes)
    control, patient = (
        _example(scans[row], box, sign, rng.integers(-1, 2, 3).tolist())
        for sign, row in zip((-1, 1), rows, strict=True)
    )
    return control.lerp(patient, rng.beta(MIXUP, MIXUP))


def _example(
    scan: CoarseInput, box: Box, sign: int, shift: Sequence[int] = (0, 0, 0)
) -> torch.Tensor:
    """The patch, and its target: ``sign`` inside the intracranial cavity and 0 outside."""
    starts = [side.start + step for side, step in zip(box, shift, strict=True)]
    sizes = [side.stop - side.start for side in box]
    moved = tuple(slice(max(at, 0), at + size) for at, size in zip(starts, sizes, strict=True))
    image, cavity = scan.image[moved], scan.labels[moved] > 0
    # At the edge of the grid, the shifted patch is filled up with background.
    offsets = (max(-at, 0) for at in starts)
    x, y, z = (slice(at, at + size) for at, size in zip(offsets, image.shape, strict=True))
    pair = torch.zeros(2, *sizes)
    pair[0, x, y, z], pair[1, x, y, z] = image, sign * cavity.float()
    return pair


def _loss(network: UNet, images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    grades = _grade(network, images)
    return F.l1_loss(grades, targets.to(grades))


def _grade(network: UNet, images: torch.Tensor) -> torch.Tensor:
    with reduced_precision(network.output.weight.device):
        grades: torch.Tensor = network(_as_input(network, images))
    return grades[:, 0]


def _as_input(network: UNet, images: torch.Tensor) -> torch.Tensor:
    return channels_last(images.to(network.output.weight)[:, None])
