"""What manual labels, model-labelled heads and unlabelled brains each ask of the network."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import CLASS_COUNT, is_any, to_classes, to_labels

MEDIAL_TEMPORAL = names.HIPPOCAMPI + names.AMYGDALAE + names.TEMPORAL_HORNS + names.ENTORHINAL
_CLASSES = to_classes(torch.tensor(MEDIAL_TEMPORAL)).long()
_DICE_WEIGHTS = torch.ones(CLASS_COUNT).index_fill(0, _CLASSES, 3.0)
_LABEL_OF_CLASS = to_labels(torch.arange(CLASS_COUNT))
_FOLLOWED = (
    1.0 * is_any(_LABEL_OF_CLASS, names.HIPPOCAMPI)
    + 1.5 * is_any(_LABEL_OF_CLASS, names.AMYGDALAE)
    + 0.3 * is_any(_LABEL_OF_CLASS, names.TEMPORAL_HORNS + names.LATERAL_VENTRICLES)
    + 0.3 * is_any(_LABEL_OF_CLASS, names.ENTORHINAL)
)
_CORNERS = torch.tensor(list(itertools.product((-1, 1), repeat=3)))


def manual_loss(log_probability: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """Cross-entropy, soft Dice, and the error of the medial temporal volumes."""
    right = log_probability.gather(1, classes[:, None])[:, 0]
    sizes = torch.bincount(classes, minlength=CLASS_COUNT)
    volumes = log_probability.exp().sum(0)
    overlap = right.new_zeros(CLASS_COUNT).index_add(0, classes, right.exp())
    dice = 2 * overlap / (sizes + volumes + 1)
    # A sliver at the crop's edge says little.
    trust = sizes / (sizes + 10) * _DICE_WEIGHTS.to(volumes.device)
    dice_loss = ((1 - dice) * trust).sum() / (trust.sum() + 1e-6)
    return dice_loss - right.mean() + 0.3 * _volume_error(volumes, sizes)


def consistency_loss(
    log_probability: torch.Tensor, clean: torch.Tensor, allowed: torch.Tensor | None
) -> torch.Tensor:
    """Agree with the probabilities of the ``clean`` crop, within the allowed classes."""
    target = clean if allowed is None else F.normalize((clean + 1e-6) * allowed, p=1, dim=1)
    divergence = F.kl_div(log_probability, target, reduction="batchmean")
    return divergence + 2 * _volume_error(log_probability.exp().sum(0), clean.sum(0))


def allowed_classes(labels: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
    """What a model's labels at 2 mm allow each voxel to be: ``(N, 134)``.

    Their borders between tissues are not the manual ones, so a neighbour's label is allowed too.
    The cavity and the borders between gyri must be met exactly.
    """
    own = labels[*voxels.T][:, None]
    near = labels[*(voxels[:, None] + _CORNERS).clamp(0, len(labels) - 1).unbind(-1)]
    exact = is_any(own, names.CORTEX) & is_any(near, names.CORTEX) | (own == 0) | (near == 0)
    candidates = torch.cat([own, torch.where(exact, own, near)], 1)
    allowed = torch.zeros(len(voxels), CLASS_COUNT).scatter_(1, to_classes(candidates).long(), 1.0)
    # Labels at 2 mm miss most of a thin temporal horn.
    for side in zip(names.TEMPORAL_HORNS, names.HIPPOCAMPI, names.AMYGDALAE, strict=True):
        horn = names.LABELS.index(side[0]) + 1
        allowed[:, horn] = is_any(candidates, side).any(1)
    return allowed


def _volume_error(volumes: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    volumes, wanted = volumes[_CLASSES], wanted[_CLASSES]
    return ((volumes - wanted).abs() / (wanted + 100)).sum() / 4


def difference_loss(
    log_probabilities: Sequence[torch.Tensor], classes: Sequence[torch.Tensor]
) -> torch.Tensor:
    """The volumes of each later scan must differ from the first's as their labels do.

    Errors that the scans share cancel, so that a small bias under blur, or a muted response to
    atrophy, is not lost among them.
    """
    sizes = torch.stack([torch.bincount(each, minlength=CLASS_COUNT) for each in classes])
    errors = torch.stack([each.exp().sum(0) for each in log_probabilities]) - sizes
    relative = (errors[1:] - errors[0]) / (sizes[0] + 100)
    # Below 2% the difference is mostly that of the sampled voxels.
    each = F.smooth_l1_loss(relative, torch.zeros_like(relative), reduction="none", beta=0.02)
    return (each * _FOLLOWED.to(each.device)).sum()
