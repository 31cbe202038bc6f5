"""Motion, from the ripples that it leaves in the brain and the ghosts that it leaves in the air."""

import torch

from braingrade.imaging.artefacts.probes import MIN_PROBES, Probes
from braingrade.imaging.filters import SPATIAL_AXES, convolve_axis, gaussian
from braingrade.imaging.geometry import Volume
from braingrade.imaging.limits import MOTION, RINGING
from braingrade.runtime.devices import quantiles

TISSUE_FROM = 100  # in the standardised image
# An ellipsoid that lies about 33 mm outside the template's brain, which clears any scalp.
AIR_CENTRE_MM, AIR_RADII_MM = (0, -18, 5), (105, 123, 111)
AIR_THICKNESS, AIR_STEPS = 0.12, 51


def measure_motion(image: torch.Tensor, inside: torch.Tensor) -> dict[str, float]:
    """Motion raises both factors. Atrophy raises the first and lowers the second, and cancels."""
    rings = ringing(image, inside)
    return {MOTION.measure: ripple(image, inside) * rings, RINGING.measure: rings}


def ripple(image: torch.Tensor, inside: torch.Tensor) -> float:
    """A still brain is flat tissue between steep edges. Motion spreads the edges over the rest.

    Smoothing removes noise. Fluid is left out, or large ventricles would hide motion.
    """
    smooth = gaussian(image, 1.0)
    tissue = inside & (smooth > TISSUE_FROM)
    slopes = torch.stack([slope[tissue] for slope in torch.gradient(smooth)], 1).norm(dim=1)
    return _ratio(slopes, 0.15, 0.85)


def ringing(image: torch.Tensor, inside: torch.Tensor) -> float:
    """A brain's thin lines are dark sulci. Ringing adds bright and dark lines alike.

    The brightest 4% are passed over, since they may be vessels.
    """
    bends = [convolve_axis(image, [2.0, -1.0], axis)[inside] for axis in SPATIAL_AXES]
    return -_ratio(torch.stack(bends).sum(0), 0.96, 0.04)


def _ratio(values: torch.Tensor, level: float, other_level: float) -> float:
    if not len(values):
        return 0.0
    value, other = quantiles(values, level, other_level)
    return value / other if other else 0.0


def ghost_level(head: Volume, white_points: torch.Tensor) -> float | None:
    """How far the brightest air exceeds the usual air. None if the image shows too little air."""
    air, white = (Probes.at(head, each, 1) for each in (_air(head.data.device), white_points))
    levels = air.neighbours(-1, 1).mean((0, 1))
    levels = levels[levels > 0]  # the rest was masked, or is padding
    if len(levels) < MIN_PROBES or not white.enough:
        return None
    usual, brightest = quantiles(levels, 0.5, 0.95)
    return (brightest - usual) / max(float(white.values().median()), 1e-30)


def _air(device: torch.device) -> torch.Tensor:
    """Points in a shell above the ears and the nose."""
    steps = torch.linspace(-1, 1, AIR_STEPS, device=device) * (1 + AIR_THICKNESS)
    points = torch.cartesian_prod(steps, steps, steps[AIR_STEPS // 2 :])
    radius = points.norm(dim=-1)
    shell = points[(radius > 1) & (radius < 1 + AIR_THICKNESS)]
    return shell * shell.new_tensor(AIR_RADII_MM) + shell.new_tensor(AIR_CENTRE_MM)
