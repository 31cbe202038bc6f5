"""Simulated faults of acquisition and storage, and simulated lesions, in a real head."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from scipy import ndimage

from braingrade.imaging.filters import erode, gaussian
from braingrade.imaging.geometry import Box, Volume, bounding_box, grid_points
from braingrade.imaging.reading import read_image
from braingrade.segmentation import labels as names

VENTRICLES = names.THIRD_VENTRICLE + names.TEMPORAL_HORNS + names.LATERAL_VENTRICLES
FLUID, TUMOUR = 0.15, 0.62  # as shares of white matter's intensity
STEADY_LINES = 4  # on each side of the centre of k-space, which says where the anatomy is
Place = tuple[int, tuple[float, float, float]]  # a label, and mm from its centre in RAS


@dataclass(frozen=True)
class Head:
    """A clean scan and its labels, with axes in RAS order."""

    volume: Volume
    labels: torch.Tensor

    @classmethod
    def read(cls, image: Path, labels: Path) -> "Head":
        volume = read_image(image).volume
        return cls(
            volume.with_data(volume.data.clamp(min=0)), read_image(labels).volume.data.byte()
        )

    @property
    def data(self) -> torch.Tensor:
        return self.volume.data

    @property
    def spacing(self) -> list[float]:
        return self.volume.grid.spacing.tolist()

    @cached_property
    def white(self) -> float:
        return float(self.data[self.where(names.CEREBRAL_WHITE_MATTER)].median())

    @cached_property
    def box(self) -> Box:
        return bounding_box(self.labels > 0, margin=4)

    @cached_property
    def points(self) -> torch.Tensor:
        """The world coordinates of the voxels in ``box``."""
        return grid_points(self.volume.grid.crop(self.box))

    def where(self, labels: tuple[int, ...]) -> torch.Tensor:
        return names.is_any(self.labels, labels)

    def smooth(self, data: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        return gaussian(data.float(), [sigma_mm / mm for mm in self.spacing])

    def painted(self, region: torch.Tensor, share_of_white: float) -> torch.Tensor:
        """The head with a region of ``box`` replaced by an even, slightly noisy tissue."""
        weight = self.smooth(region & (self.labels[self.box] > 0), 0.7)
        tissue = self.white * (share_of_white + 0.03 * _normal(region.shape)).abs()
        data = self.data.clone()
        data[self.box] = data[self.box].lerp(tissue, weight)
        return data

    def distance_mm(self, region: torch.Tensor) -> torch.Tensor:
        """For each voxel of ``box``, how far the region is."""
        return torch.from_numpy(ndimage.distance_transform_edt(~region[self.box], self.spacing))


def blur(head: Head, sigma_mm: float) -> torch.Tensor:
    return head.smooth(head.data, sigma_mm)


def gamma(head: Head, exponent: float) -> torch.Tensor:
    return head.data**exponent


def offset(head: Head, share_of_white: float) -> torch.Tensor:
    return head.data + share_of_white * head.white


def motion(head: Head, spread_mm: float, moves: int, axis: int, seed: int = 0) -> torch.Tensor:
    """The head lies elsewhere after each move, while k-space is filled along ``axis``."""
    data, generator = head.data.movedim(axis, 0), torch.Generator().manual_seed(seed)
    spacing = [head.spacing[axis], *(mm for i, mm in enumerate(head.spacing) if i != axis)]
    x, y, z = map(torch.fft.fftfreq, data.shape, spacing)
    times = (torch.rand(moves, generator=generator).sort().values - 0.5) / spacing[0]
    poses = spread_mm * torch.randn(moves + 1, 3, generator=generator)
    shifts = poses[torch.bucketize(x, times)] * (x.abs() >= STEADY_LINES * x[1])[:, None]
    spectrum = torch.fft.fftn(data)
    along = (x[:, None, None], y[None, :, None], z[None, None, :])
    for frequency, shift in zip(along, shifts.T, strict=True):
        spectrum *= torch.exp(-2j * torch.pi * frequency * shift[:, None, None])
    return torch.fft.ifftn(spectrum).abs().movedim(0, axis)


def ghost(head: Head, strength: float, axis: int, period: int = 2) -> torch.Tensor:
    """Periodic motion: a faint copy of the head, moved by a fraction of the field of view."""
    return head.data + strength * head.data.roll(head.data.shape[axis] // period, axis)


def saturation(head: Head, share_of_white: float) -> torch.Tensor:
    """Twelve bits, whose ceiling is at this intensity."""
    return (head.data / (share_of_white * head.white)).clamp(max=1).mul(4095).short()


def overflow(head: Head, share_of_white: float) -> torch.Tensor:
    """Unsigned 16 bits that are read as signed: whatever is above this intensity turns negative."""
    return (head.data * (2**15 / (share_of_white * head.white))).clamp(max=2**16 - 1).int().short()


def wraparound(head: Head, share_of_white: float) -> torch.Tensor:
    """Twelve bits, in which whatever is above this intensity starts again from zero."""
    return (head.data * (4096 / (share_of_white * head.white))).int().remainder(4096).short()


def blank(head: Head, slices: int, axis: int, label: int) -> torch.Tensor:
    """Slices of zeros through the middle of a structure."""
    data = head.data.clone()
    data.narrow(axis, int(head.where((label,)).nonzero()[:, axis].median()), slices).zero_()
    return data


def deface(head: Head, share_of_brain: float, towards: tuple[float, ...]) -> torch.Tensor:
    """Zeros beyond a plane that cuts into the brain."""
    indices = torch.meshgrid(*map(torch.arange, head.data.shape), indexing="ij")
    height = sum(
        each * (weight * mm)
        for each, weight, mm in zip(indices, towards, head.spacing, strict=True)
    )
    return head.data * (height < height[head.labels > 1][::7].quantile(1 - share_of_brain))


def gadolinium(head: Head, vessel_share: float) -> torch.Tensor:
    """Bright dura, and bright specks in the fluid for vessels and choroid plexus."""
    labels, data = head.labels[head.box], head.data.clone()
    outer = labels == names.OTHER_INTRACRANIAL
    specks = head.smooth(_normal(labels.shape), 1.5)
    vessels = specks > specks.flatten()[::7].quantile(1 - vessel_share)
    bright = data[head.box].masked_fill(outer & ~erode(labels > 0, 1), 1.1 * head.white)
    bright[vessels & (outer | names.is_any(labels, VENTRICLES))] = 1.7 * head.white
    data[head.box] += head.smooth(bright - data[head.box], 0.6)
    return data


def lesion(head: Head, share_of_white: float, radius_mm: float, place: Place) -> torch.Tensor:
    """A ball of one intensity, which stays inside the skull."""
    label, shift = place
    centre = head.points[head.labels[head.box] == label].mean(0) + torch.tensor(shift)
    return head.painted((head.points - centre).norm(dim=-1) < radius_mm, share_of_white)


def hydrocephalus(head: Head, growth_mm: float) -> torch.Tensor:
    """Every wall of the lateral and third ventricles moves outwards."""
    return head.painted(head.distance_mm(head.where(VENTRICLES)) < growth_mm, FLUID)


def _normal(shape: torch.Size) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
