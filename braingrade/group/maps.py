"""Mean maps, in memory that does not grow with the number of scans."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from braingrade.cohort.group_differences import MIN_PEOPLE, in_first_class
from braingrade.derivatives.images import read_working_array
from braingrade.group.design import Contrast
from braingrade.group.result_sets import ResultSet
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.runtime.errors import DamagedOutputError

Map = NDArray[np.float32]
EVERYONE, CONTROLS, PATIENTS, DIFFERENCE = "all", "controls", "patients", "difference"
MIN_SHARE_GRADED = 0.5
PARTS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
logger = logging.getLogger(__name__)


def mean_maps(result_set: ResultSet, contrast: Contrast | None, threads: int) -> dict[str, Map]:
    """Each class's mean map and their difference, or the overall mean if none can be compared."""
    if contrast is not None:
        part, sample = result_set.labelled(contrast.labels)
        rows = in_first_class(sample)
        if min(sample[rows].people_per_class()) >= MIN_PEOPLE:
            controls, patients = (
                _mean(part[rows[sample.is_patient[rows] == wanted]], threads) for wanted in (0, 1)
            )
            return {CONTROLS: controls, PATIENTS: patients, DIFFERENCE: patients - controls}
    return {EVERYONE: _mean(result_set, threads)}


def _mean(result_set: ResultSet, threads: int) -> Map:
    """Each person counts once. NaN where under half of them have a value."""
    person = np.unique([result.person for result in result_set.results], return_inverse=True)[1]
    weights = 1 / np.bincount(person)[person]
    weighted = list(zip([model.map for model in result_set.models], weights.tolist(), strict=True))
    with ThreadPoolExecutor(threads) as pool:
        total, graded = reduce(np.add, pool.map(_sums, [weighted[n::PARTS] for n in range(PARTS)]))
    enough = graded >= MIN_SHARE_GRADED * weights.sum() - 1e-3
    mean = np.divide(total, graded, out=np.full_like(total, np.nan), where=enough)
    return np.asarray(mean.reshape(WORKING_GRID.shape, order="F"))


def _sums(weighted: Sequence[tuple[Path, float]]) -> Map:
    sums = np.zeros((2, np.prod(WORKING_GRID.shape)), np.float32)
    for path, weight in weighted:
        try:
            values = read_working_array(path).ravel(order="F")
        except DamagedOutputError:
            logger.warning("%s is damaged, and is left out of the mean maps.", path)
            continue
        known = ~np.isnan(values)
        sums[0][known] += weight * values[known]
        sums[1][known] += weight
    return sums


def title(group: str, contrast: Contrast | None) -> str:
    if contrast is None or group == EVERYONE:
        return "Mean of all scans"
    control, patient = contrast.classes
    if group == DIFFERENCE:
        return f"{patient} minus {control}"
    return f"Mean of {patient if group == PATIENTS else control}"
