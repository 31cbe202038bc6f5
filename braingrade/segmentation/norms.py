"""Normative volumes: what is usual for a healthy person of this age, sex and head size."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from braingrade.runtime.errors import BundleError, CohortError
from braingrade.runtime.files import write_bytes
from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL, composite_volumes
from braingrade.segmentation.labels import LABELS

Floats = NDArray[np.float64]
FORMAT_VERSION = 2
MIN_PEOPLE = 30
SUPPORT_YEARS, SUPPORT_PEOPLE, FLANKING_PEOPLE = 5, 8, 3
SMALL_MM3 = 20.0  # keeps the logarithm of a vanishing structure in bounds
MALE = {"F": -0.5, "M": 0.5, None: 0.0}  # an unknown sex lies between the two


@dataclass(frozen=True)
class Norms:
    """Regressions of log volume on age, its square, sex and log intracranial volume (ICV)."""

    coefficients: Floats  # (5, regions): the 133 labels, and then the composites
    spread: Floats  # (regions,)
    ages: list[int]  # those that enough people support
    sexes: list[str | None]  # likewise
    people: int
    segmenter: str  # volumes of different segmenters cannot be compared
    composites: list[str] = field(default_factory=list)  # format 1 has none

    def expected(self, age: float, sex: str | None, cavity_mm3: float) -> Floats:
        """The usual log volumes; NaN for an age or sex that the data supports poorly."""
        expected = _covariates(age, sex, cavity_mm3) @ self.coefficients
        return expected if round(age) in self.ages and sex in self.sexes else expected * np.nan

    def z_scores(self, volumes: Floats, age: float, sex: str | None, cavity_mm3: float) -> Floats:
        """Of the 133 labels."""
        return self._all_z_scores(volumes, age, sex, cavity_mm3)[: len(LABELS)]

    def composite_z_scores(
        self, volumes: Floats, age: float, sex: str | None, cavity_mm3: float
    ) -> Floats:
        """Of every composite of these 133 volumes; NaN for one that these norms lack."""
        z = self._all_z_scores(volumes, age, sex, cavity_mm3)[len(LABELS) :]
        known = dict(zip(self.composites, z, strict=True))
        return np.array([known.get(name, np.nan) for name in COMPOSITES])

    def _all_z_scores(self, volumes: Floats, age: float, sex: str | None, cavity: float) -> Floats:
        sums = dict(zip(COMPOSITES, composite_volumes(volumes), strict=True))
        regions = np.append(volumes, [sums.get(name, np.nan) for name in self.composites])
        return (np.log(regions + SMALL_MM3) - self.expected(age, sex, cavity)) / self.spread

    def save(self, path: Path) -> None:
        arrays = {
            name: getattr(self, name).round(5).tolist() for name in ("coefficients", "spread")
        }
        write_bytes(
            path, json.dumps({"format_version": FORMAT_VERSION} | vars(self) | arrays).encode()
        )


def fit_norms(volumes: Floats, ages: Floats, sexes: list[str | None], segmenter: str) -> Norms:
    """Fit to the native volumes ``(people, 133)`` of healthy whole heads."""
    if len(volumes) < MIN_PEOPLE:
        raise CohortError(
            f"Norms need {MIN_PEOPLE} people with an age and a whole, unstripped head; "
            f"there are {len(volumes)}."
        )
    counts = Counter(sexes)
    supported = [sex for sex in MALE if counts[sex] >= SUPPORT_PEOPLE]
    if "F" not in supported or "M" not in supported:
        sexes = [None] * len(sexes)  # its effect cannot be told from the mean
    if len(supported) > 1 or None in supported:
        supported = list(MALE)
    design = np.stack([_covariates(*row) for row in zip(ages, sexes, volumes.sum(1), strict=True)])
    target = np.log(np.hstack([volumes, composite_volumes(volumes)]) + SMALL_MM3)
    coefficients, spread = _regress(design, target)
    # The ICV cannot be adjusted for itself.
    icv = [len(LABELS) + list(COMPOSITES).index(INTRACRANIAL)]
    coefficients[:, icv], spread[icv] = _regress(design * [1, 1, 1, 1, 0], target[:, icv])
    people = len(volumes)
    return Norms(
        coefficients, spread, _supported(ages), supported, people, segmenter, [*COMPOSITES]
    )


def _regress(design: NDArray[np.floating], target: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and the spread of the leave-one-out errors."""
    coefficients = np.linalg.lstsq(design, target, rcond=None)[0]
    leverage = (design * np.linalg.pinv(design).T).sum(1, keepdims=True)
    errors = (target - design @ coefficients) / (1 - leverage).clip(min=0.1)
    return coefficients.astype(float), np.sqrt(np.square(errors).mean(0)).clip(min=1e-3)


def load_norms(path: Path) -> Norms:
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format_version") > FORMAT_VERSION:
            raise BundleError(f"{path} is in a newer format. Upgrade braingrade.")
        arrays = {name: np.array(content[name], float) for name in ("coefficients", "spread")}
        return Norms(**content | arrays)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BundleError(
            f"{path} is missing, damaged, or not a file of norms ({error})."
        ) from error


def _covariates(age: float, sex: str | None, cavity_mm3: float) -> Floats:
    decades = (age - 50) / 10
    return np.array([1, decades, decades**2, MALE[sex], np.log(cavity_mm3 / 1.5e6)])


def _supported(ages: Floats) -> list[int]:
    """Ages with enough people nearby, and some on either side, so nothing is extrapolated."""
    gaps = ages - np.arange(121)[:, None]
    flanked = np.minimum((gaps <= 0.5).sum(1), (gaps >= -0.5).sum(1)) >= FLANKING_PEOPLE
    near = (np.abs(gaps) <= SUPPORT_YEARS).sum(1) >= SUPPORT_PEOPLE
    return [int(age) for age in np.flatnonzero(flanked & near)]
