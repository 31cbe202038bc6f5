"""A scan's images as its models share them, and maps of the voxels inside its cavity."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F

from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import ModelRecord, fields_of
from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.resampling import carry
from braingrade.participant.job import Job
from braingrade.participant.native import native_grid
from braingrade.runtime.devices import choose_device


@dataclass(frozen=True)
class Cavity:
    """Each part is read or computed when the first model needs it."""

    job: Job

    @cached_property
    def scan(self) -> Preprocessed:
        return read_preprocessed(self.job.files, choose_device(self.job.options.device))

    @cached_property
    def labels(self) -> torch.Tensor:
        return read_working_image(self.job.files.labels).to(self.scan.image.device)

    def values(self, image: torch.Tensor) -> torch.Tensor:
        """Those of an image on the working grid that lie inside: a quarter of them."""
        return image.flatten().index_select(0, self._voxels)

    def write_maps(self, model: str, values: torch.Tensor, record: ModelRecord) -> None:
        """On the scan's own grid and on the working one, with NaN outside."""
        files, padded = self.job.files, F.pad(values, (1, 0), value=torch.nan)
        paths = files.native_statmap(model), files.statmap(model)
        for path, (numbers, affine) in zip(paths, self._numbered, strict=True):
            image = padded.index_select(0, numbers.flatten()).view(numbers.shape)
            write_image(path, image.permute(2, 1, 0), fields_of(record), affine)

    @cached_property
    def _voxels(self) -> torch.Tensor:
        return self.labels.flatten().nonzero()[:, 0]

    @cached_property
    def _numbered(self) -> list[tuple[torch.Tensor, Affine | None]]:
        """Which voxel of the cavity, from 1, each voxel of a map is. In NIfTI's memory order."""
        numbers = torch.zeros_like(self.labels, dtype=torch.int32)
        numbers.view(-1)[self._voxels] = torch.arange(1, len(self._voxels) + 1).to(numbers)
        grid, affine = native_grid(self.job.scan, self.scan)
        native = carry(Volume(numbers, WORKING_GRID.affine), grid)
        maps = (native, affine), (numbers, None)
        return [(each.permute(2, 1, 0).contiguous(), placed) for each, placed in maps]
