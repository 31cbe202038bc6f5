"""Simulated dementia and ageing in a real head, which the gate must let pass."""

import torch
import torch.nn.functional as F

from benchmarks.quality_damage import FLUID, VENTRICLES, Head
from braingrade.imaging.geometry import Grid, Volume, grid_points
from braingrade.imaging.resampling import resample, sample, shrink
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS

STEPS = 10
FLOW_MM = 2


def dementia(head: Head, hippocampi: float, ventricles: float) -> torch.Tensor:
    """Multiply these two volumes. The rest of the brain makes room."""
    data = head.data.clone()
    data[head.box] = warped(head, head.data, atrophy_shifts(head, hippocampi, ventricles))
    return data


def wasting(head: Head, hippocampi: float, ventricles: float) -> torch.Tensor:
    """The same volumes, but nothing moves: fluid takes the place of the nearest tissue."""
    inside = head.where(HIPPOCAMPI)[head.box]
    depth = head.distance_mm(~head.where(HIPPOCAMPI)).masked_fill(~inside, torch.inf)
    lost = _nearest(depth, (1 - hippocampi) * int(inside.sum()))
    for labels in (names.THIRD_VENTRICLE, names.TEMPORAL_HORNS, names.LATERAL_VENTRICLES):
        part = head.where(labels)
        lost |= _nearest(head.distance_mm(part), ventricles * int(part.sum())) & ~inside
    return head.painted(lost, FLUID)


def _nearest(distance: torch.Tensor, count: float) -> torch.Tensor:
    """So many voxels. Chance decides between those that are equally far."""
    ranked = distance + 0.01 * torch.rand(distance.shape, generator=torch.manual_seed(0))
    return ranked <= ranked.flatten().kthvalue(round(count)).values


def dark_white_matter(head: Head, reach_mm: float, darkness: float) -> torch.Tensor:
    """Small vessel disease around the ventricles. At a darkness of 1 it is as dark as cortex."""
    labels, data = head.labels[head.box], head.data.clone()
    across = head.points[..., 0]
    callosum = (across - across[names.is_any(labels, names.THIRD_VENTRICLE)].mean()).abs() < 10
    near = head.distance_mm(head.where(names.LATERAL_VENTRICLES)) < reach_mm
    band = head.smooth(near & names.is_any(labels, names.CEREBRAL_WHITE_MATTER) & ~callosum, 1)
    cortex = float(head.data[head.where(names.CORTEX)].median()) / head.white
    data[head.box] *= 1 - band * darkness * (1 - cortex)
    return data


def warped(head: Head, data: torch.Tensor, shifts: Volume) -> torch.Tensor:
    """The values of the head's box after the flow."""
    grid = head.volume.grid
    moves = [resample(shifts.with_data(each), grid.crop(head.box)) for each in shifts.data]
    sources = head.points + torch.stack(moves, -1)
    return sample(data[None].float(), grid, sources.view(-1, 3)).view(sources.shape[:3])


def atrophy_shifts(head: Head, hippocampi: float, ventricles: float) -> Volume:
    """``(3, X, Y, Z)``: from each point to where its tissue was, in mm."""
    parts = [
        shrink(head.volume.with_data(head.where(labels)).crop(head.box), FLOW_MM)
        for labels in (HIPPOCAMPI, VENTRICLES, LABELS[1:])
    ]
    grid, before = parts[0].grid, torch.stack([part.data for part in parts])
    targets = before[:2].sum((1, 2, 3)) * torch.tensor([hippocampi, ventricles])
    points, shifts = grid_points(grid).view(-1, 3), torch.zeros(3, *grid.shape)
    for left in range(STEPS, 0, -1):
        now = sample(before, grid, points + shifts.flatten(1).T).view(before.shape)
        step = -_flow(_growth(now, targets, left), grid)
        shifts = step + sample(shifts, grid, points + step.flatten(1).T).view(shifts.shape)
    return Volume(shifts, grid.affine)


def _growth(parts: torch.Tensor, targets: torch.Tensor, steps_left: int) -> torch.Tensor:
    """Each voxel's relative growth in one step, which sums to zero."""
    rates = (targets / parts[:2].sum((1, 2, 3))).log() / max(steps_left - 2, 1)
    growth = torch.einsum("i,i...->...", rates, parts[:2])
    rest = (parts[2] - parts[:2].sum(0)).clamp(min=0)
    return growth - rest * (growth.sum() / rest.sum())


def _flow(growth: torch.Tensor, grid: Grid) -> torch.Tensor:
    """The displacement without curl whose divergence is ``growth``, in world coordinates."""
    padded = F.pad(growth, [n for size in growth.shape[::-1] for n in (0, -size % 16)])
    waves = [2 * torch.pi * torch.fft.fftfreq(size) for size in padded.shape]
    x, y, z = (2 * wave.cos() - 2 for wave in waves)
    laplacian = (x[:, None, None] + y[:, None] + z).clamp(max=-1e-6)
    potential = torch.fft.ifftn(torch.fft.fftn(padded) / laplacian).real
    in_voxels = torch.stack(torch.gradient(potential))[:, *map(slice, growth.shape)]
    return torch.einsum("ij,j...->i...", torch.from_numpy(grid.affine[:3, :3]).float(), in_voxels)
