"""Affine registration of a masked brain to the template, by Gauss-Newton on correlation.

Every affine here maps template coordinates to the scan's: the direction that resampling needs.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from braingrade.imaging.filters import dilate, gaussian
from braingrade.imaging.geometry import (
    HALF_GRID,
    Affine,
    Volume,
    every,
    grid_points,
    transform_points,
)
from braingrade.imaging.resampling import sample, shrink
from braingrade.imaging.template import template
from braingrade.runtime.devices import channels_last

START_ROTATIONS_DEG = [(0, 0, 0), (30, 0, 0), (-30, 0, 0), (0, 30, 0), (0, -30, 0), (0, 0, 30),
                       (0, 0, -30)]  # fmt: skip
CONVERGED_MM = 0.005
BRAIN_RADIUS_MM = 70


@dataclass(frozen=True)
class _Level:
    """The two images at one resolution."""

    points: torch.Tensor  # (N, 3) in and around the template's brain
    target: torch.Tensor  # (N,) the template there
    moving: Volume  # (4, X, Y, Z): the brain and its gradient in world units
    seen: Volume


def register_roughly(brain: Volume, seen: Volume) -> Affine:
    """Find the pose from scratch, to within a few millimetres."""
    level = _level(brain, seen, 8)
    fits = [_refine(level, start, 8) for start in _starts(brain, level)]
    return _refine(level, max(fits, key=lambda fit: fit[1])[0], 20)[0]


def register_finely(brain: Volume, seen: Volume, start: Affine) -> Affine:
    """Improve a rough registration. Points outside ``seen`` do not count."""
    return _refine(_level(brain, seen, 4), start, 30)[0]


@cache
def _template_points(spacing_mm: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    half = every(gaussian(template(), 1.0), 2).to(device)
    step = spacing_mm // 2
    near = every(dilate(half > 0.1, 2 + step), step)
    points = grid_points(HALF_GRID.every(step), device)[near]
    return points, every(gaussian(half, 0.45 * step), step)[near].double()


def _level(brain: Volume, seen: Volume, spacing_mm: int) -> _Level:
    coarse = shrink(brain, spacing_mm / 2)
    smooth = gaussian(coarse.data / coarse.data.max(), list(spacing_mm / 2 / coarse.grid.spacing))
    per_voxel = torch.stack(torch.gradient(smooth))
    to_world = torch.as_tensor(np.linalg.inv(coarse.affine[:3, :3]).T).to(smooth)
    channels = torch.cat([smooth[None], torch.einsum("ij,j...->i...", to_world, per_voxel)])
    channels = channels_last(channels[None])[0]  # a point's four values then lie together
    points, target = _template_points(spacing_mm, brain.data.device)
    return _Level(points, target, Volume(channels, coarse.affine), seen)


def _starts(brain: Volume, level: _Level) -> list[Affine]:
    """Initial affines: the centres of mass aligned, at each of a few rotations."""
    coarse = shrink(brain, 4)
    mass = coarse.data.flatten().double()
    centre = mass @ grid_points(coarse.grid, mass.device).reshape(-1, 3).double() / mass.sum()
    template_centre = level.target @ level.points.double() / level.target.sum()
    starts = np.tile(np.eye(4), (len(START_ROTATIONS_DEG), 1, 1))
    starts[:, :3, :3] = 0.92 * Rotation.from_rotvec(START_ROTATIONS_DEG, degrees=True).as_matrix()
    starts[:, :3, 3] = centre.cpu().numpy() - starts[:, :3, :3] @ template_centre.cpu().numpy()
    return list(starts)


def _refine(level: _Level, affine: Affine, max_steps: int) -> tuple[Affine, float]:
    """The refined affine, and the share of the template's variance that the scan explains."""
    explained = 0.0
    for _ in range(max_steps):
        step, explained = _gauss_newton_step(level, affine)
        affine = affine + step
        if np.abs(step * [*[BRAIN_RADIUS_MM] * 3, 1]).max() < CONVERGED_MM:
            break
    return affine.round(7), explained  # the last digits depend on the number of threads


def _gauss_newton_step(level: _Level, affine: Affine) -> tuple[Affine, float]:
    """Fit template = scan * linear ramp + offset. The ramp absorbs the bias field."""
    in_seen = transform_points(np.linalg.inv(level.seen.affine) @ affine, level.points)
    in_view = (in_seen.T.contiguous().abs_().amax(0) <= 0.5).nonzero()[:, 0]
    points, target = (each.index_select(0, in_view) for each in (level.points, level.target))
    values = sample(level.moving.data, level.moving.grid, transform_points(affine, points)).double()
    position = F.pad(points.T.contiguous().double() / 100, (0, 0, 0, 1), value=1.0)
    intensity = F.pad(values[0] * position, (0, 0, 0, 1), value=1.0)
    coefficients = _least_squares(intensity, target)
    residual = target - coefficients @ intensity
    gradient = values[1:] * (coefficients[:4] @ position)
    geometry = (gradient[:, None] * position).flatten(0, 1)
    update = _least_squares(torch.cat([geometry, intensity]), residual)[:12].cpu().numpy()
    step = np.zeros((4, 4))
    step[:3] = update.reshape(3, 4) / [100, 100, 100, 1]
    spread = float((target - target.mean()).square().sum())
    return step, 1 - float(residual.square().sum()) / spread if spread > 0 else 0.0


def _least_squares(design: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """``design`` is ``(terms, N)``. With the points last, all arithmetic on them is vectorised."""
    normal = design @ design.T
    return torch.linalg.solve(normal + torch.diag(1e-6 * normal.diag() + 1e-9), design @ target)
