"""Normative volumes: what is usual for a healthy person of this age, sex and head size."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from braingrade.runtime.errors import BundleError
from braingrade.runtime.files import write_bytes
from braingrade.segmentation.composites import COMPOSITES, composite_volumes
from braingrade.segmentation.labels import LABELS

Floats = NDArray[np.float64]
FORMAT_VERSION = 3
SMALL_MM3 = 20.0  # keeps the logarithm of a vanishing structure in bounds
MALE = {"F": -0.5, "M": 0.5, None: 0.0}  # an unknown sex lies between the two
TERMS = ("1", "age", "age2", "sex", "icv", "age3", "age4", "coarse", "coarse_age", "coarse_age2")


@dataclass(frozen=True)
class Subject:
    """What the norms ask about a scan."""

    age: float
    sex: str | None
    cavity_mm3: float  # the intracranial volume (ICV)
    voxel_mm: float = 1.0

    @property
    def decades(self) -> float:
        return (self.age - 50) / 10

    def covariates(self) -> Floats:
        """The values of ``TERMS``."""
        age = self.decades ** np.arange(5)
        coarse = np.clip(self.voxel_mm - 1, 0, 1) * age[:3]
        size = np.log(self.cavity_mm3 / 1.5e6)
        return np.array([*age[:3], MALE[self.sex], size, *age[3:], *coarse])


@dataclass(frozen=True)
class Norms:
    """Log volumes of regions: the 133 labels, and then the composites."""

    coefficients: Floats  # (terms, regions); later terms that are not listed are zero
    spread: Floats  # (regions,) at age 50
    ages: list[int]  # those that enough people support
    sexes: list[str | None]  # likewise
    people: int
    segmenter: str  # volumes of different segmenters cannot be compared
    composites: list[str]
    spread_trend: Floats  # (powers, regions) of the log spread, in decades from 50

    def objection(self, age: float, sex: str | None) -> str | None:
        """Why these norms say nothing about such a person."""
        if round(age) not in self.ages:
            return f"the norms do not cover age {age:g}{_span(self.ages, age)}"
        if sex not in self.sexes:
            return "the norms do not cover this sex" if sex else "the norms need the sex"
        return None

    def expected(self, subject: Subject) -> tuple[Floats, Floats]:
        """The mean and SD of the log volumes; NaN for a person whom the norms do not cover."""
        mean = subject.covariates()[: len(self.coefficients)] @ self.coefficients
        trend = subject.decades ** np.arange(1, len(self.spread_trend) + 1) @ self.spread_trend
        unknown = np.nan if self.objection(subject.age, subject.sex) else 0
        return mean + unknown, self.spread * np.exp(trend)

    def deviations(self, volumes: Floats, subject: Subject) -> Floats:
        """The z-score of each region, from the volumes of the 133 labels."""
        sums = dict(zip(COMPOSITES, composite_volumes(volumes), strict=True))
        regions = np.append(volumes, [sums.get(name, np.nan) for name in self.composites])
        mean, spread = self.expected(subject)
        return (np.log(regions + SMALL_MM3) - mean) / spread

    def z_scores(self, volumes: Floats, subject: Subject) -> Floats:
        """Of the 133 labels."""
        return self.deviations(volumes, subject)[: len(LABELS)]

    def composite_z_scores(self, volumes: Floats, subject: Subject) -> Floats:
        """Of every composite of these 133 volumes; NaN for one that these norms lack."""
        z = self.deviations(volumes, subject)[len(LABELS) :]
        known = dict(zip(self.composites, z, strict=True))
        return np.array([known.get(name, np.nan) for name in COMPOSITES])

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name).round(7).tolist() for name in _ARRAYS}
        write_bytes(
            path, json.dumps({"format_version": FORMAT_VERSION} | vars(self) | arrays).encode()
        )


_ARRAYS = ("coefficients", "spread", "spread_trend")


def centiles(z: Floats) -> Floats:
    return np.asarray(100 * ndtr(z))


def load_norms(path: Path) -> Norms:
    try:
        # Format 1 has no composites, and format 2 no trend of the spread.
        content = {"composites": [], "spread_trend": []} | json.loads(path.read_bytes())
        if content.pop("format_version") > FORMAT_VERSION:
            raise BundleError(f"{path} is in a newer format. Upgrade braingrade.")
        return Norms(**content | {name: np.array(content[name], float) for name in _ARRAYS})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BundleError(
            f"{path} is missing, damaged, or not a file of norms ({error})."
        ) from error


def _span(ages: list[int], age: float) -> str:
    return f" (only {ages[0]} to {ages[-1]})" if ages and not ages[0] < age < ages[-1] else ""
