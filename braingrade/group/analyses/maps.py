"""Mean maps, in memory that does not grow with the number of scans."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import iadd
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from braingrade.derivatives.integrity import GZIP_DAMAGE
from braingrade.group.design.predictor import MIN_PEOPLE, Contrast
from braingrade.group.result_sets import ResultSet
from braingrade.imaging.geometry import WORKING_GRID

Map = NDArray[np.float32]
EVERYONE, CONTROLS, PATIENTS, DIFFERENCE = "all", "controls", "patients", "difference"
MIN_SHARE_GRADED = 0.5
PARTS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
SLICE = WORKING_GRID.shape[0] * WORKING_GRID.shape[1]  # voxels
EMPTY_SLICE = np.full(SLICE, np.nan, np.float32).tobytes()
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
        total, graded = reduce(iadd, pool.map(_sums, [weighted[n::PARTS] for n in range(PARTS)]))
    enough = graded >= MIN_SHARE_GRADED * weights.sum() - 1e-3
    mean = np.divide(total, graded, out=np.full_like(total, np.nan), where=enough)
    return np.asarray(mean.reshape(WORKING_GRID.shape, order="F"))


def _sums(weighted: Sequence[tuple[Path, float]]) -> Map:
    """The weighted sum of the values, and of the weights. A damaged map starts it anew."""
    sums = np.zeros((2, np.prod(WORKING_GRID.shape)), np.float32)
    for path, weight in weighted:
        try:
            _add(path, np.float32(weight), sums)
        except (*GZIP_DAMAGE, ValueError, HeaderDataError, WrapStructError):
            logger.warning("%s is damaged, and is left out of the mean maps.", path)
            return _sums([each for each in weighted if each[0] != path])
    return sums


def _add(path: Path, weight: np.float32, sums: Map) -> None:
    """Most of a map is NaN, so only the stretch of each slice that has values is added."""
    for start, values in _slices(path):
        known = values == values
        if (first := (flags := known.tobytes()).find(1)) >= 0:
            own = slice(first, flags.rfind(1) + 1)
            total, graded = sums[:, start + own.start : start + own.stop]
            # Times 0, the bits of NaN are those of 0. It is far quicker than a masked sum.
            zeroed = (values[own].view(np.int32) * known[own]).view(np.float32)
            total += zeroed if weight == 1 else weight * zeroed
            graded += known[own] if weight == 1 else weight * known[own]


def _slices(path: Path) -> Iterator[tuple[int, Map]]:
    """Each with its first voxel's place. A slice stays in the processor's cache, unlike a map."""
    with igzip.open(path) as stream:
        header = nib.Nifti1Header.from_fileobj(stream, check=False)
        stream.seek(header.get_data_offset())
        kind, start = header.get_data_dtype(), 0
        while piece := stream.read(SLICE * kind.itemsize):
            if piece != EMPTY_SLICE:
                yield start, np.frombuffer(piece, kind).astype(np.float32, copy=False)
            start += SLICE


def title(group: str, contrast: Contrast | None) -> str:
    if contrast is None or group == EVERYONE:
        return "Mean of all scans"
    control, patient = contrast.classes
    if group == DIFFERENCE:
        return f"{patient} minus {control}"
    return f"Mean of {patient if group == PATIENTS else control}"
