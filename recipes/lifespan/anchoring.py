"""Norms with the published curves' shape, at the level of our own segmenter's volumes.

Change with age is in mm3, and is the same at both resolutions. A temporal horn that is thin in the
young differs between protocols by a layer of voxels, and not by a factor.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from braingrade.runtime.files import checksum_of
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norm_fitting import ICV_REGION, with_composites
from braingrade.segmentation.norms import MALE, SMALL_MM3, TERMS, Floats, Norms, Subject
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from recipes.lifespan.cohorts import Measured
from recipes.lifespan.published import FIRST_AGE, LAST_AGE, published_quartiles, three_scanners

AGES = np.arange(18, LAST_AGE + 1)
AT_FIFTY, YOUNG_UNTIL = 50 - AGES[0], 50
# Prior SDs around DLMUSE's values: of the share of its change with age, and of two coefficients.
GAIN_SD, SEX_SD, SIZE_SD = 0.3, 0.03, 0.2
# OASIS's 1.5 T scanner is not typical of scans at 1 mm, so their level is moved towards IXI's.
SCANNERS_SHARE = 0.25
QUARTILE_SPAN = 1.349  # in SD
ADJUSTED = [TERMS.index("sex"), TERMS.index("icv")]
_VENTRICULAR = with_composites(~np.isin(LABELS, COMPOSITES["Ventricles"]) * 1.0) == 0


@dataclass(frozen=True)
class _Sample:
    """One region's log volumes, with the people's ages and their sex and ICV terms."""

    values: Floats
    ages: Floats
    adjusters: Floats

    def residuals(self, medians: Floats, coefficients: Floats) -> Floats:
        usual = np.log(np.interp(self.ages, AGES, medians).clip(min=1))
        return self.values - usual - self.adjusters @ coefficients


@dataclass(frozen=True)
class _Outside:
    """What the published tables say of one region."""

    quartiles: Floats  # (3, ages)
    coefficients: Floats  # of sex and ICV
    between_scanners: float  # SD
    is_ventricular: bool


def anchored_norms(
    tables: Path, coarse: Measured, fine: Measured, unseen: Collection[str]
) -> Norms:
    """From healthy heads at 2 mm and brains at 1 mm. Nothing of the ``unseen`` people is used."""
    ours = [_samples(each) for each in (coarse, fine)]
    ours[1][ICV_REGION] = ours[0][ICV_REGION]  # the two cohorts' heads differ, not their voxels
    outside = _outside(tables, np.median(with_composites(coarse.volumes), 0), unseen)
    medians, coefficients, spreads = map(np.array, zip(*map(_region, outside, *ours), strict=True))
    design = np.stack([Subject(a, None, 1.5e6, mm).covariates() for mm in (2, 1) for a in AGES])
    terms = np.linalg.lstsq(design, np.log(medians).T, rcond=None)[0]
    terms[ADJUSTED] = coefficients.T
    trend = np.polynomial.polynomial.polyfit((AGES - 50) / 10, np.log(spreads).T, 2)
    people, segmenter = len(coarse.people) + len(fine.people), checksum_of(BUNDLED_SEGMENTER)
    return Norms(
        terms, np.exp(trend[0]), AGES.tolist(), [*MALE], people, segmenter, [*COMPOSITES], trend[1:]
    )


def _samples(cohort: Measured) -> list[_Sample]:
    """Stripped brains lack the fluid around them, which is then the rest of the estimated ICV."""
    volumes = cohort.volumes.copy()
    volumes[:, 0] = [each.cavity_mm3 for each in cohort.subjects] - volumes[:, 1:].sum(1)
    ages = np.array([each.age for each in cohort.subjects])
    adjusters = np.stack([each.covariates()[ADJUSTED] for each in cohort.subjects])
    samples = [_Sample(v, ages, adjusters) for v in np.log(with_composites(volumes) + SMALL_MM3).T]
    samples[ICV_REGION] = replace(samples[ICV_REGION], adjusters=adjusters * [1, 0])
    return samples


def _outside(tables: Path, our_medians: Floats, unseen: Collection[str]) -> list[_Outside]:
    people, volumes = three_scanners(tables)
    usable = ~people["participant_id"].isin(unseen).to_numpy()
    people, volumes = people[usable], volumes[usable]
    logs = np.log(volumes + SMALL_MM3 + (our_medians - np.median(volumes, 0)).clip(min=0))
    size = np.log(volumes[:, ICV_REGION] / 1.5e6)
    decades, sites = (people["age"] - 50) / 10, pd.get_dummies(people["site"], dtype=float)
    design = np.column_stack([people["sex"].map(MALE), size, decades, sites])
    everyone = np.linalg.lstsq(np.column_stack([design, decades**2]), logs, rcond=None)[0]
    young = (people["age"] <= YOUNG_UNTIL).to_numpy()
    slopes = np.linalg.lstsq(design[young], logs[young], rcond=None)[0][2]
    quartiles = _from_youth(published_quartiles(tables), slopes)
    between = everyone[3:-1].std(0, ddof=1)
    # The ICV cannot be adjusted for itself, and does not shrink with age.
    everyone[:2, ICV_REGION] = np.polyfit(design[:, 0], size, 1)[0], 0
    quartiles[..., ICV_REGION] = quartiles[:, [AT_FIFTY], ICV_REGION]
    return list(map(_Outside, quartiles.transpose(2, 0, 1), everyone[:2].T, between, _VENTRICULAR))


def _from_youth(quartiles: Floats, young_slopes: Floats) -> Floats:
    """Below 40 the log slope is the mean of IXI's, and of the published one from 40 to 50."""
    slopes = (young_slopes + np.log(quartiles[1, 10] / quartiles[1, 0])) / 2
    decades = (AGES[AGES < FIRST_AGE, None] - FIRST_AGE) / 10
    return np.concatenate([quartiles[:, :1] * np.exp(decades * slopes), quartiles], 1)


def _region(outside: _Outside, coarse: _Sample, fine: _Sample) -> tuple[Floats, Floats, Floats]:
    """The medians at 2 mm and then at 1 mm, the coefficients of sex and ICV, and the SD by age."""
    published = outside.quartiles[1]
    change = published / published[AT_FIFTY] - 1
    level, gain, *coefficients = _fit_coarse(coarse, change, outside.coefficients)
    at_two = np.exp(level) * (1 + gain * change)
    shift = least_squares(lambda x: fine.residuals(at_two + x * np.exp(level), coefficients), 0).x
    at_one = at_two + shift * np.exp(level)
    published_sd = _published_sd(outside.quartiles, at_two, np.exp(level) * max(gain, GAIN_SD))
    errors = [
        sample.residuals(medians, coefficients) / np.interp(sample.ages, AGES, published_sd)
        for sample, medians in ((coarse, at_two), (fine, at_one))
    ]
    within = np.concatenate(errors).std(ddof=5) * published_sd
    # Each resolution is known from one scanner, so half of their difference counts as scanners'.
    between = np.hypot(outside.between_scanners, np.log(at_one / at_two) / 2)
    spread = np.hypot(within, between)
    at_one += SCANNERS_SHARE * (at_two - at_one)
    if not outside.is_ventricular:  # whose published spread is inflated by scaling to one ICV
        spread = np.maximum(
            spread, _published_sd(outside.quartiles, published, published[AT_FIFTY])
        )
    return np.append(at_two, at_one), np.array(coefficients), spread


def _fit_coarse(sample: _Sample, change: Floats, prior: Floats) -> Floats:
    """The log volume at 50, the share of the published change with age, and sex and ICV."""

    def residuals(x: Floats) -> Floats:
        return sample.residuals(np.exp(x[0]) * (1 + x[1] * change), x[2:])

    start = np.array([np.median(sample.values), 1, *prior])
    weights = residuals(start).std() / np.array([np.inf, GAIN_SD, SEX_SD, SIZE_SD])
    return least_squares(lambda x: np.append(residuals(x), (x - start) * weights), start).x


def _published_sd(quartiles: Floats, medians: Floats, scale_mm3: float) -> Floats:
    """Of log volume by age, were the published spread in mm3 scaled and put around ``medians``."""
    low, _, high = quartiles * scale_mm3 / quartiles[1, AT_FIFTY]
    return (high - low) / QUARTILE_SPAN / medians
