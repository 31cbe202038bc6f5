"""Train the shared ensemble: all locations at once, on balanced batches of whole scans."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from braingrade.methods.grading.unets.ensemble import mean_inside, sign_accuracy
from braingrade.methods.grading.unets.shared import STEP, SharedEnsemble
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.runtime.optimisers import MuonWithAdam, balanced_batches, warm_then_decay

VOXELS_PER_LOCATION = 256
JITTER_MM, JITTER_SCALE = 1.5, 0.02
WEIGHT_DECAY = 0.1


def train_shared(
    ensemble: SharedEnsemble,
    scans: Sequence[CoarseInput],
    is_patient: NDArray[np.bool_],
    rng: np.random.Generator,
) -> None:
    """Regress every voxel on the class.

    Squared error makes a grade the expected class, so it stays near 0 where anatomy says nothing.
    """
    settings, device = ensemble.settings, ensemble.head.device
    steps, batches = balanced_batches(is_patient, settings.epochs, settings.batch_size, rng)
    candidates = _covered_voxels(ensemble)

    def own_maps(index: int) -> torch.Tensor:
        return scans[index].maps.to(device).float()

    def tissues(index: int) -> torch.Tensor:
        maps = own_maps(index)
        return ensemble.tissues((maps + maps.flip(1)) / 2 if settings.mirror else maps)

    class_means = ensemble.deviations.fit(tissues, is_patient)
    optimiser = MuonWithAdam(ensemble, WEIGHT_DECAY)
    for step, batch in enumerate(batches):
        target = torch.from_numpy(2.0 * is_patient[batch] - 1).to(ensemble.head)[:, None, None]
        maps = torch.stack([_augment(own_maps(i), settings.mirror, rng) for i in batch])
        deviations = [
            ensemble.deviations(
                ensemble.tissues(moved), class_means.without([(tissues(i), is_patient[i])])
            )
            for i, moved in zip(batch, maps, strict=True)
        ]
        voxels = np.stack([rng.choice(own, VOXELS_PER_LOCATION) for own in candidates])
        chosen = torch.from_numpy(voxels).to(device)
        features = ensemble.features(torch.stack(deviations)).flatten(1, 3)
        features = features.index_select(1, chosen.flatten()).unflatten(1, chosen.shape).float()
        heads = ensemble.heads()[:, None]
        grades = ((features * heads[..., :-1]).sum(-1) + heads[..., -1]).tanh()
        cavity = (maps[:, 0][:, *ensemble.box] * ensemble.context[0]).flatten(1)[:, chosen].mean(0)
        loss = ((grades - target).square().mean(0) * cavity).sum() / cavity.sum()
        loss.backward()
        optimiser.step(settings.learning_rate * warm_then_decay(step / steps, warm_up=0.05))


@torch.no_grad()
def weigh_locations(
    ensemble: SharedEnsemble, scans: Sequence[CoarseInput], is_patient: NDArray[np.bool_]
) -> None:
    """Set each location's weight from people on whom the ensemble was not trained."""
    means = []
    for scan in scans:
        cavity = ensemble.grid.extract(scan.labels[::2, ::2, ::2] > 0, ensemble.locations)
        means.append(mean_inside(ensemble.grade_patches(scan).cpu(), cavity))
    ensemble.alpha.copy_(sign_accuracy(torch.stack(means), torch.from_numpy(is_patient)))


def _covered_voxels(ensemble: SharedEnsemble) -> list[NDArray[np.int64]]:
    """For each location, the flat indices of its covered voxels inside the ensemble's box."""
    covered = ensemble.context[0].cpu() > 0
    index = torch.full(ensemble.grid.shape, -1)
    index[ensemble.box] = torch.arange(covered.numel()).view(covered.shape).where(covered, -1)
    return [own[own >= 0].numpy() for own in ensemble.grid.extract(index, ensemble.locations)]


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
