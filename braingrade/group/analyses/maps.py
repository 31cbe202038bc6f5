"""Mean maps, in memory that does not grow with the number of scans."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from braingrade.derivatives.integrity import GZIP_DAMAGE
from braingrade.group.design.predictor import MIN_PEOPLE, Contrast
from braingrade.group.result_sets import ResultSet
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.runtime.errors import DamagedOutputError

Map = NDArray[np.float32]
EVERYONE, CONTROLS, PATIENTS, DIFFERENCE = "all", "controls", "patients", "difference"
MIN_SHARE_GRADED = 0.5
PARTS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
PIECE = 181 * 217  # voxels: one axial slice
logger = logging.getLogger(__name__)


def mean_maps(result_set: ResultSet, contrast: Contrast | None, threads: int) -> dict[str, Map]:
    """Each class's mean map and their difference, or the overall mean if none can be compared."""
    if contrast is not None:
        part, sample = result_set.labelled(contrast.labels)
        if min(sample.people_per_class()) >= MIN_PEOPLE:
            controls, patients = (
                _mean(part[np.flatnonzero(sample.is_patient == wanted)], threads)
                for wanted in (0, 1)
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
            stretches = _graded_stretches(path)
        except DamagedOutputError:
            logger.warning("%s is damaged, and is left out of the mean maps.", path)
            continue
        for start, values, known in stretches:
            total, graded = sums[:, start : start + len(values)]
            np.add(total, values if weight == 1 else weight * values, total, where=known)
            np.add(graded, np.float32(weight), graded, where=known)
    return sums


def _graded_stretches(path: Path) -> list[tuple[int, Map, NDArray[np.bool_]]]:
    """The stretches of a map that have values: where each starts, its values, and which are known.

    Most of a map is NaN. A piece at a time stays in the processor's cache, which halves the time.
    """
    stretches = []
    try:
        with igzip.open(path) as stream:
            header = nib.Nifti1Header.from_fileobj(stream, check=False)
            stream.seek(header.get_data_offset())
            kind, start = header.get_data_dtype(), 0
            while len(values := np.frombuffer(stream.read(PIECE * kind.itemsize), kind)):
                known = values == values
                if (first := (flags := known.tobytes()).find(1)) >= 0:
                    own = slice(first, flags.rfind(1) + 1)
                    stretches.append((start + first, values[own], known[own]))
                start += len(values)
    except (*GZIP_DAMAGE, ValueError) as error:
        raise DamagedOutputError(path) from error
    return stretches


def title(group: str, contrast: Contrast | None) -> str:
    if contrast is None or group == EVERYONE:
        return "Mean of all scans"
    control, patient = contrast.classes
    if group == DIFFERENCE:
        return f"{patient} minus {control}"
    return f"Mean of {patient if group == PATIENTS else control}"
