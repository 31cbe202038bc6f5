"""Train the shared ensemble: all locations at once, on balanced batches of whole scans."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import people_by_class
from braingrade.methods.grading.unets.ensemble import mean_inside, sign_accuracy
from braingrade.methods.grading.unets.shared import STEP, SharedEnsemble
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.runtime.optimisers import MuonWithAdam, balanced_batches, warm_then_decay

VOXELS_PER_LOCATION = 64
JITTER_MM, JITTER_SCALE = 1.5, 0.02
WEIGHT_DECAY = 0.1


def train_shared(
    ensemble: SharedEnsemble, scans: Sequence[CoarseInput], sample: Sample, rng: np.random.Generator
) -> None:
    """Regress every voxel on the class.

    With a loss of a power above 1, a grade stays near 0 where anatomy says nothing.
    """
    settings, device = ensemble.settings, ensemble.head.device
    classes, candidates = people_by_class(sample), _covered_voxels(ensemble)
    steps, batches = balanced_batches(classes, settings.epochs, settings.batch_size, rng)

    def own_maps(row: int) -> torch.Tensor:
        return scans[row].maps.to(device).float()

    def tissues(row: int) -> torch.Tensor:
        maps = own_maps(row)
        return ensemble.tissues((maps + maps.flip(1)) / 2 if settings.mirror else maps)

    weights = ensemble.deviations.fit(tissues, sample)
    optimiser = MuonWithAdam(ensemble, WEIGHT_DECAY)
    for step, batch in enumerate(batches):
        maps = [own_maps(row) for row in batch]
        if ensemble.body.needs_jitter:
            maps = [_augment(each, settings.mirror, rng) for each in maps]
        pairs = zip(batch, map(ensemble.tissues, maps), strict=True)
        deviations = torch.stack([ensemble.deviations(moved, weights[i]) for i, moved in pairs])
        voxels = np.stack([rng.choice(own, VOXELS_PER_LOCATION) for own in candidates])
        chosen = torch.from_numpy(voxels).to(device)
        target = torch.from_numpy(2.0 * sample.is_patient[batch] - 1).to(ensemble.head)
        errors = _grades(ensemble, deviations, chosen) - target[:, None, None, None]
        errors = errors.abs().pow(ensemble.body.loss_power).mean(0)
        (errors * _loss_weights(ensemble, maps, chosen)).sum().backward()
        optimiser.step(settings.learning_rate * warm_then_decay(step / steps, warm_up=0.05))


def _grades(
    ensemble: SharedEnsemble, deviations: torch.Tensor, voxels: torch.Tensor
) -> torch.Tensor:
    """Each location's grades ``(N, L, V, maps)`` of its own voxels ``(L, V)``."""
    features = ensemble.features(deviations, voxels.flatten()).unflatten(1, voxels.shape)
    heads = ensemble.heads()[:, None, None]
    return ((features * heads[..., :-1]).sum(-1) + heads[..., -1]).tanh()


def _loss_weights(
    ensemble: SharedEnsemble, maps: Sequence[torch.Tensor], voxels: torch.Tensor
) -> torch.Tensor:
    """``(L, V, maps)``: a map counts where its tissue lies, and all maps count equally."""
    index = ensemble.deviations.index[voxels]
    picked = torch.stack([each[:, *ensemble.box].flatten(1)[:, index] for each in maps]).mean(0)
    weights = (ensemble.shares(picked) * ensemble.context[0].flatten()[index]).movedim(0, -1)
    return weights / weights.sum((0, 1)).clamp(min=1)


@torch.no_grad()
def weigh_locations(ensemble: SharedEnsemble, scans: Sequence[CoarseInput], sample: Sample) -> None:
    """Set each location's weight from people on whom the ensemble was not trained."""
    means = []
    for scan in scans:
        shares = ensemble.shares(scan.maps.to(ensemble.head))[:, *ensemble.box]
        cavity = shares.new_zeros(len(shares), *ensemble.grid.shape)
        cavity[:, *ensemble.box] = shares * ensemble.context[0]
        inside = ensemble.grid.extract(cavity, ensemble.locations).flatten(1, 2)
        means.append(mean_inside(ensemble.grade_patches(scan).flatten(1, 2), inside).cpu())
    ensemble.alpha.copy_(sign_accuracy(torch.stack(means), people_by_class(sample)))


def _covered_voxels(ensemble: SharedEnsemble) -> list[NDArray[np.int64]]:
    """For each location, which of the covered voxels lie in its patch."""
    covered = ensemble.deviations.inside.cpu()
    number = torch.full(ensemble.grid.shape, -1)
    number[ensemble.box][covered] = torch.arange(int(covered.sum()))
    return [own[own >= 0].numpy() for own in ensemble.grid.extract(number, ensemble.locations)]


def _augment(maps: torch.Tensor, mirror: bool, rng: np.random.Generator) -> torch.Tensor:
    """Random shift, stretch and blur, and with ``mirror`` a random left-right flip."""
    blur = rng.uniform(0.35, 0.55)
    for axis, size in enumerate(maps.shape[1:]):
        index = torch.arange(size, device=maps.device) - (size - 1) / 2
        stretch = rng.normal(1, JITTER_SCALE) * (rng.choice([-1, 1]) if mirror and not axis else 1)
        source = index * stretch + rng.normal(0, JITTER_MM / STEP)
        kernel = (-0.5 * ((index[:, None] - source) / blur).square()).clamp(min=-30).softmax(0)
        maps = maps.movedim(1, -1) @ kernel
    return maps
