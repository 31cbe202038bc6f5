"""Intensities that did not fit their number type: clipped, or wrapped around."""

import torch

from braingrade.imaging.artefacts.probes import Probes
from braingrade.imaging.geometry import Volume, every
from braingrade.imaging.limits import SATURATION, WRAPPED
from braingrade.runtime.devices import quantiles

CEILING_TOLERANCE = 0.002  # of the brain's range, which is less than one step of 8 bits
MIN_JUMP = 0.7  # of the brain's range; no border of tissues is that abrupt


def measure_values(source: Volume, brain_points: torch.Tensor) -> dict[str, float]:
    probes = Probes.at(source, brain_points, reach=1)
    if not probes.enough:
        return {}
    values, beside = probes.values(), probes.neighbours(1)[0]
    low, high = quantiles(values, 0, 0.999)
    # Zeros are the edge of a mask, which has its own measure.
    jumps = ((beside - values).abs() > MIN_JUMP * (high - low)) & (values != 0) & (beside != 0)
    # A plateau with brighter voxels elsewhere is no clipping: FreeSurfer's white matter is one.
    [top] = quantiles(every(source.data, 3), 0.9999)
    ceiling = max(top, high) - CEILING_TOLERANCE * (high - low)
    return {
        SATURATION.measure: _clipped_share(values, ceiling),
        WRAPPED.measure: float(jumps.float().mean(1).max()),
    }


def _clipped_share(values: torch.Tensor, ceiling: float) -> float:
    """With few grey levels the highest is common too, but less so than the one below it."""
    clipped = int((values >= ceiling).sum())
    level_below = values.kthvalue(max(len(values) - 3 * clipped // 2, 1)).values
    below = int(((values == level_below) & (values < ceiling)).sum())
    return max(clipped - below, 0) / len(values)
