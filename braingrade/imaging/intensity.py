"""Bias correction and intensity standardisation, from one model of the three tissues."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import WORKING_GRID, every
from braingrade.imaging.template import template

GREY, WHITE = 150.0, 250.0  # standardised intensities of grey and white matter
FLUID_UP_TO, WHITE_FROM = 90, 215  # standardised intensities that leave no doubt of the tissue
STEP = 4  # the model is fitted on every fourth voxel
WAVES = 5  # cosines along each axis, from the flat one up
ORDERS = [order for order in itertools.product(range(WAVES), repeat=3) if 0 < sum(order) < WAVES]
STIFFNESS = 2e-4  # regularises the bias field where a slab has no data
ITERATIONS = 20


@dataclass(frozen=True)
class Tissues:
    """Mean tissue intensities after bias correction, and the multiplicative bias field."""

    fluid: float
    grey: float
    white: float
    field: torch.Tensor


def fit_tissues(image: torch.Tensor, mask: torch.Tensor, *, with_bias: bool = True) -> Tissues:
    """Fit a Gaussian mixture of CSF, grey and white matter to an image on the working grid."""
    chosen = every(mask & (image > 0), STEP)
    raw = every(image, STEP)[chosen].double()
    priors = _priors().to(image.device)[:, chosen]
    basis = _basis(chosen)
    coefficients = raw.new_zeros(len(ORDERS))
    values = raw
    means, variances = _first_guess(raw, priors)
    for _ in range(ITERATIONS):
        membership = _membership(values, means, variances, priors)
        means, variances = _moments(values, membership)
        if with_bias:
            coefficients = _fit_field(raw, chosen, basis, membership[1:], means[1:], variances[1:])
            values = raw / (basis @ coefficients).exp()
    fluid, grey, white = _moments(values, membership)[0].flatten().tolist()
    return Tissues(fluid, grey, white, _field(coefficients, basis))


def standardise(image: torch.Tensor, grey: float, white: float) -> torch.Tensor:
    """Map 0, ``grey`` and ``white`` to 0, GREY and WHITE, linearly in between.

    Only tissue intensities are matched. Matching histograms would hide atrophy.
    """
    if not 0 < grey < white:  # not T1-weighted; the quality check reports that
        return image * (WHITE / max(grey, white))
    dark, middle, bright = GREY / grey, (WHITE - GREY) / (white - grey), WHITE / white
    excess = (image - grey).clamp_(min=0)
    result = (image * dark).add_(excess, alpha=middle - dark)
    return result.add_(excess.sub_(white - grey).clamp_(min=0), alpha=bright - middle)


@cache
def _priors() -> torch.Tensor:
    """Tissue probabilities, loose enough for an affine registration and for large ventricles."""
    grey, white = (gaussian(every(template(kind), STEP), 0.55) for kind in ("gm", "wm"))
    priors = torch.stack([(1 - grey - white).clamp(min=0), grey, white]).double() + 0.05
    return priors / priors.sum(0)


def _first_guess(values: torch.Tensor, priors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Initial class means from prior-weighted quantiles, with small variances.

    Large ventricles lie where the template has white matter. A class that starts out broad
    would absorb them, and the bias field would then try to brighten them.
    """
    ordered, order = values.sort()
    below = (priors[:, order] ** 3).cumsum(1)
    levels = below[:, -1:] * below.new_tensor([[0.2], [0.5], [0.7]])
    means = ordered[torch.searchsorted(below, levels)]
    return means, torch.full_like(means, float(0.1 * means.max()) ** 2)


def _moments(values: torch.Tensor, membership: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    weights = membership / membership.sum(1, keepdim=True)
    means = (weights @ values)[:, None]
    variances = (weights * (values - means).square()).sum(1, keepdim=True)
    return means, variances + (0.01 * means.max()) ** 2


def _membership(
    values: torch.Tensor, means: torch.Tensor, variances: torch.Tensor, priors: torch.Tensor
) -> torch.Tensor:
    density = priors * (-0.5 * (values - means).square() / variances).exp() / variances.sqrt()
    outlier = 1e-3 / means.max()  # fat and vessels belong to no class
    return density / (density.sum(0) + outlier)


def _fit_field(
    raw: torch.Tensor,
    chosen: torch.Tensor,
    basis: torch.Tensor,
    membership: torch.Tensor,
    means: torch.Tensor,
    variances: torch.Tensor,
) -> torch.Tensor:
    precision = membership * means.square() / variances
    weights = precision.sum(0)
    excess = (precision * (raw.log() - means.log())).sum(0)
    roughness = torch.tensor(np.square(ORDERS).sum(1)).to(raw)
    normal = _products_of_terms(weights, chosen) + torch.diag(STIFFNESS * weights.sum() * roughness)
    coefficients: torch.Tensor = torch.linalg.solve(normal, basis.T @ excess)
    return coefficients


def _products_of_terms(weights: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """``(basis.T * weights) @ basis``. Summed one axis at a time, it is a tenth of the work."""
    sums = weights.new_zeros(chosen.shape).masked_scatter_(chosen, weights)
    for waves in _waves(weights.device):
        sums = torch.tensordot(sums, waves[::STEP, :, None] * waves[::STEP, None], ([0], [0]))
    x, y, z = torch.tensor(ORDERS, device=weights.device).T
    return sums[x[:, None], x, y[:, None], y, z[:, None], z]


@cache
def _waves(device: torch.device) -> list[torch.Tensor]:
    """For each axis, ``(size, orders)``: the cosine of each order."""
    orders = torch.arange(WAVES, device=device).double()
    return [
        torch.cos(torch.linspace(0, torch.pi, size).to(orders)[:, None] * orders)
        for size in WORKING_GRID.shape
    ]


def _cosines(device: torch.device) -> list[torch.Tensor]:
    """For each axis, ``(size, terms)``: that axis's factor of every term of the field."""
    orders = torch.tensor(ORDERS, device=device).T
    return [waves[:, own] for waves, own in zip(_waves(device), orders, strict=True)]


def _basis(chosen: torch.Tensor) -> torch.Tensor:
    x, y, z = (
        factor[::STEP][index]
        for factor, index in zip(_cosines(chosen.device), chosen.nonzero().T, strict=True)
    )
    return x * y * z


def _field(coefficients: torch.Tensor, basis: torch.Tensor) -> torch.Tensor:
    x, y, z = (factor.float() for factor in _cosines(coefficients.device))
    log_field = (x[:, None] * y * coefficients.float()) @ z.T
    inside = basis @ coefficients
    return log_field.clamp_(float(inside.min()), float(inside.max())).exp_()
