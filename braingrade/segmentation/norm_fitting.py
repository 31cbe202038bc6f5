"""Norms from a lab's controls: a fit from nothing, or a shift of existing norms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from braingrade.runtime.errors import CohortError
from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL, composite_volumes
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norms import MALE, SMALL_MM3, TERMS, Floats, Norms, Subject

MIN_PEOPLE, MIN_PEOPLE_TO_SHIFT = 30, 20
SUPPORT_YEARS, SUPPORT_PEOPLE, FLANKING_PEOPLE = 5, 8, 3
OWN_TERMS = TERMS.index("icv") + 1  # a lab's cohort cannot support the later ones
ICV_REGION = len(LABELS) + list(COMPOSITES).index(INTRACRANIAL)
SPREAD_PRIOR_PEOPLE = 15  # in a shift, the existing spread counts as this many controls


def with_composites(volumes: Floats) -> Floats:
    """From the labels ``(..., 133)`` to all regions."""
    return np.concatenate([volumes, composite_volumes(volumes)], -1)


def fit_norms(volumes: Floats, subjects: Sequence[Subject], segmenter: str) -> Norms:
    """Fit to the native volumes ``(people, 133)`` of healthy whole heads."""
    if len(volumes) < MIN_PEOPLE:
        raise CohortError(
            f"Norms need {MIN_PEOPLE} people with an age and a whole, unstripped head; there are "
            f"{len(volumes)}. --shift-norms needs {MIN_PEOPLE_TO_SHIFT}, and takes stripped brains."
        )
    counts = Counter(each.sex for each in subjects)
    sexes = [sex for sex in MALE if counts[sex] >= SUPPORT_PEOPLE]
    if "F" not in sexes or "M" not in sexes:  # its effect cannot be told from the mean
        subjects = [replace(each, sex=None) for each in subjects]
    if len(sexes) > 1 or None in sexes:
        sexes = list(MALE)
    design = np.stack([each.covariates()[:OWN_TERMS] for each in subjects])
    target = np.log(with_composites(volumes) + SMALL_MM3)
    coefficients, errors = regress(design, target)
    # The ICV cannot be adjusted for itself.
    icv, unsized = [ICV_REGION], design * (np.arange(OWN_TERMS) != TERMS.index("icv"))
    coefficients[:, icv], errors[:, icv] = regress(unsized, target[:, icv])
    spread = np.sqrt(np.square(errors).mean(0)).clip(min=1e-3)
    ages = _supported(np.array([each.age for each in subjects]))
    return Norms(
        coefficients, spread, ages, sexes, len(volumes), segmenter, [*COMPOSITES], np.zeros(0)
    )


def shift_norms(
    norms: Norms, volumes: Floats, subjects: Sequence[Subject], segmenter: str
) -> Norms:
    """Keep the curves' shape, and take their level and part of their spread from the controls.

    Volumes that a scan does not show are NaN. A region that too few show stays as it is.
    """
    z = np.ma.masked_invalid(
        [norms.deviations(*each) for each in zip(volumes, subjects, strict=True)]
    )
    people = int(z.count(1).astype(bool).sum()) if len(z) else 0
    if people < MIN_PEOPLE_TO_SHIFT:
        raise CohortError(
            f"Shifting the norms needs {MIN_PEOPLE_TO_SHIFT} controls aged {norms.ages[0]} to "
            f"{norms.ages[-1]} with a usable scan in native space; there are {people}."
        )
    z[:, z.count(0) < MIN_PEOPLE_TO_SHIFT] = np.ma.masked
    spreads = np.stack([norms.expected(each)[1] for each in subjects])
    shift = np.ma.average(z * spreads, 0, spreads**-2)
    count, squares = z.count(0), np.square(z - shift / spreads).sum(0)
    # The shift's own error adds a share of 1 / count to the variance.
    variance = (SPREAD_PRIOR_PEOPLE + squares) / (SPREAD_PRIOR_PEOPLE + count - 1)
    variance = variance * (1 + 1 / count.clip(min=1))
    coefficients = norms.coefficients.copy()
    coefficients[0] += np.ma.filled(shift, 0)
    spread = norms.spread * np.sqrt(np.ma.filled(variance, 1))
    return replace(
        norms, coefficients=coefficients, spread=spread, people=people, segmenter=segmenter
    )


def regress(design: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and the leave-one-out errors."""
    coefficients = np.linalg.lstsq(design, target, rcond=None)[0]
    leverage = (design * np.linalg.pinv(design).T).sum(1, keepdims=True)
    errors = (target - design @ coefficients) / (1 - leverage).clip(min=0.1)
    return coefficients.astype(float), errors


def _supported(ages: Floats) -> list[int]:
    """Ages with enough people nearby, and some on either side, so nothing is extrapolated."""
    gaps = ages - np.arange(121)[:, None]
    flanked = np.minimum((gaps <= 0.5).sum(1), (gaps >= -0.5).sum(1)) >= FLANKING_PEOPLE
    near = (np.abs(gaps) <= SUPPORT_YEARS).sum(1) >= SUPPORT_PEOPLE
    return [int(age) for age in np.flatnonzero(flanked & near)]
