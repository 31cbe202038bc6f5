"""Each scan as a complete graph: a node for each structure, with its grade, volume and the age."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from braingrade.methods.grading.settings import GradingSettings
from braingrade.segmentation.labels import LABELS, OTHER_INTRACRANIAL

SMALL_VOLUME = 0.005  # percent; keeps the logarithm of a vanishing structure finite
TEMPLATE_CAVITY_MM3 = 2e6  # a nominal intracranial volume (ICV); only sets the unit


@dataclass(frozen=True)
class Measures:
    """The classifier's inputs for N scans."""

    grades: torch.Tensor  # (N, 133), NaN for a structure without voxels
    volumes: torch.Tensor  # (N, 133) in template mm3, inside the coverage
    ages: torch.Tensor  # (N,), NaN where unknown

    def __getitem__(self, rows: NDArray[np.generic] | torch.Tensor) -> Measures:
        return Measures(self.grades[rows], self.volumes[rows], self.ages[rows])  # type: ignore[index]

    @staticmethod
    def join(parts: Sequence[Measures]) -> Measures:
        return Measures(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class GraphBuilder(nn.Module):
    """Node features and edges, using scales and correlations fitted on the training scans."""

    nodes: torch.Tensor  # which of the 133 structures the model covers
    centre: torch.Tensor
    spread: torch.Tensor
    age_range: torch.Tensor
    correlation: torch.Tensor

    def __init__(self, settings: GradingSettings, nodes: torch.Tensor) -> None:
        super().__init__()
        self.settings = settings
        size = int(nodes.sum())
        self.register_buffer("nodes", nodes, persistent=False)
        self.register_buffer("centre", torch.zeros(size, len(settings.features)))
        self.register_buffer("spread", torch.ones(size, len(settings.features)))
        self.register_buffer("age_range", torch.tensor([0.0, 200.0]))
        self.register_buffer("correlation", torch.ones(size, size))

    def fit(self, measures: Measures, person_weights: NDArray[np.float64]) -> None:
        if "age" in self.settings.features:
            self.age_range.copy_(torch.stack(measures.ages.aminmax()))
        raw, shares = self._raw(measures), torch.from_numpy(person_weights).float()
        shares = shares / shares.sum()
        for column, feature in enumerate(self.settings.features):
            if feature != "grade":  # grades already share one scale
                self.centre[:, column] = centre = shares @ raw[..., column]
                variance = shares @ (raw[..., column] - centre).square()
                self.spread[:, column] = variance.sqrt().clamp(min=0.01)
        grades = measures.grades[:, self.nodes].nan_to_num()
        covariance = torch.cov(grades.T, correction=0, aweights=shares).reshape_as(self.correlation)
        deviation = covariance.diagonal().sqrt()
        # A GCN takes the root of each node's degree, so weights must not be negative.
        self.correlation.copy_((covariance / deviation.outer(deviation)).nan_to_num().abs())

    def features(self, measures: Measures) -> torch.Tensor:
        """``(N, nodes, features)``."""
        return (self._raw(measures) - self.centre) / self.spread

    def edges(self, measures: Measures) -> torch.Tensor:
        """``(N, nodes, nodes)``."""
        if self.settings.edges == "volume-difference":
            volumes = self._percent(measures)
            return (volumes[:, :, None] - volumes[:, None]).abs()
        ones = self.settings.edges == "ones"
        edges = torch.ones_like(self.correlation) if ones else self.correlation
        return edges.expand(len(measures.grades), -1, -1)

    def _percent(self, measures: Measures) -> torch.Tensor:
        if self.settings.volume_reference == "cavity":
            return (100 * measures.volumes / measures.volumes.sum(1, keepdim=True))[:, self.nodes]
        # Skull stripping changes the ICV, so no feature may use it or its non-brain remainder.
        brain = torch.tensor(LABELS) != OTHER_INTRACRANIAL
        return (100 * measures.volumes * brain / TEMPLATE_CAVITY_MM3)[:, self.nodes]

    def _raw(self, measures: Measures) -> torch.Tensor:
        grades = measures.grades[:, self.nodes].nan_to_num()
        available = {
            "grade": grades,
            "volume": (self._percent(measures) + SMALL_VOLUME).log(),
            "age": measures.ages.clamp(*self.age_range)[:, None].expand_as(grades),
        }
        return torch.stack([available[feature] for feature in self.settings.features], -1)
