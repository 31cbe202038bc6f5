"""The base class of ensembles: grade the patches, and fuse them weighted by accuracy."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from braingrade.cohort.splits import Classes, People
from braingrade.imaging.geometry import every
from braingrade.imaging.resampling import double
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.patches import PatchGrid
from braingrade.methods.inputs.coarse import CoarseInput

MIN_WEIGHT = 1e-3  # so that a voxel still has a grade if all its networks have zero accuracy


class Ensemble(nn.Module, ABC):
    """One network for each covered location of the patch grid."""

    alpha: torch.Tensor  # (L,) each location's balanced accuracy on its validation people

    def __init__(self, settings: GradingSettings, coverage: torch.Tensor, step: int) -> None:
        super().__init__()
        self.settings = settings
        self.grid = PatchGrid(settings.locations_per_axis, step)
        self.locations = self.grid.covered(every(coverage, step))
        self.register_buffer("alpha", torch.ones(len(self.locations)))

    @abstractmethod
    def grade_patches(self, scan: CoarseInput) -> torch.Tensor:
        """Grades ``(L, ..., x, y, z)`` from -1 to 1."""

    def as_one_map(self, maps: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """From the result of :meth:`fused` to a map on the labels' grid, of 2 or 1 mm."""
        while len(maps) < len(labels):
            maps = double(maps)
        return maps

    @torch.no_grad()
    def fused(self, scan: CoarseInput) -> torch.Tensor:
        power = self.settings.alpha_power if self.settings.fusion == "weighted" else 0
        weights = self.alpha.clamp(min=MIN_WEIGHT) ** power
        return self.grid.fuse(self.grade_patches(scan), self.locations, weights)

    def grade(self, scan: CoarseInput) -> torch.Tensor:
        return self.as_one_map(self.fused(scan), scan.labels)


def mean_inside(patches: torch.Tensor, cavity: torch.Tensor) -> torch.Tensor:
    """The mean grade of each patch ``(..., x, y, z)`` inside the intracranial cavity."""
    return (patches * cavity).sum((-3, -2, -1)) / cavity.sum((-3, -2, -1)).clamp(min=1e-6)


def sign_accuracy(mean_grades: torch.Tensor, classes: Classes) -> torch.Tensor:
    """Balanced accuracy over people, of calling scans by the sign of their grades ``(N, ...)``."""
    called = (mean_grades > 0).float()
    controls, patients = (mean_of_people(called, people) for people in classes)
    return (patients + 1 - controls) / 2


def mean_of_people(values: torch.Tensor, people: People) -> torch.Tensor:
    return torch.stack([values[rows].mean(0) for rows in people]).mean(0)
