"""Maps of t and of corrected p: the structure statistics' model, in every block of 3 mm."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from braingrade.cohort.calibration import Floats
from braingrade.derivatives.images import read_working_array
from braingrade.group.analyses.maps import Map
from braingrade.group.analyses.statistics import People, person_means
from braingrade.group.design.predictor import Hypothesis
from braingrade.group.design.study import Study
from braingrade.group.fitting.permutation import permutation_test
from braingrade.group.options import GroupOptions
from braingrade.group.result_sets import ResultSet
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.runtime.errors import DamagedOutputError

BLOCK = 3  # voxels of 1 mm
BLOCKS = tuple(size // BLOCK for size in WORKING_GRID.shape)
ALPHA = 0.05
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class VoxelTest:
    hypothesis: Hypothesis
    t: Map  # for each block; NaN where it is not tested
    p: Map
    people: int

    def summary(self) -> dict[str, Any]:
        peak = np.unravel_index(np.nanargmax(np.abs(self.t)), BLOCKS)
        centre = WORKING_GRID.affine[:3, 3] + BLOCK * np.array(peak) + BLOCK // 2
        return {
            "contrast": self.hypothesis.name,
            "people": self.people,
            "tested_mm3": BLOCK**3 * int(np.isfinite(self.t).sum()),
            "significant_mm3": BLOCK**3 * int((self.p < ALPHA).sum()),
            "t": round(float(self.t[peak]), 4),
            "p": round(float(self.p[peak]), 6),
        } | dict(zip("xyz", centre, strict=True))


def voxel_tests(result_set: ResultSet, study: Study, options: GroupOptions) -> list[VoxelTest]:
    if study.predictor is None or "grade" not in result_set.measures:
        return []
    rows, values, tested = read_blocks(result_set, study.rows(result_set))
    if not tested.any():
        return []
    logger.info("%s: testing %d blocks by permutation.", result_set.name, tested.sum())
    people = People.of(study.predictor, rows, study.covariates.loc[rows.index])
    return [
        VoxelTest(hypothesis, _placed(t, tested), _placed(p, tested), len(values))
        for hypothesis, t, p in permuted(values, people, options.permutations, options.seed)
    ]


def permuted(
    values: Floats, people: People, permutations: int, seed: int
) -> Iterator[tuple[Hypothesis, Floats, Floats]]:
    """t and p of the slope, or of each pair of classes. Pairs share the error rate equally."""
    single = [(h, w[0]) for h, w in people.hypotheses if w is not None and len(w) == 1]
    for hypothesis, weights in single:
        # With the columns changed thus, one coefficient is the difference that is asked for.
        x, column = people.design.matrix, int(np.abs(weights).argmax())
        tested = x[:, column] / weights[column]
        others = np.delete(x - np.outer(tested, weights), [0, column], axis=1)
        t, p = permutation_test(values, tested, others, permutations, seed)
        yield hypothesis, t, np.minimum(p * len(single), 1)


def on_working_grid(blocks: Map) -> Map:
    for axis in range(3):
        blocks = blocks.repeat(BLOCK, axis)
    ends = [(0, size % BLOCK) for size in WORKING_GRID.shape]
    return np.pad(blocks, ends, constant_values=np.nan)


def read_blocks(
    result_set: ResultSet, rows: pd.DataFrame
) -> tuple[pd.DataFrame, Floats, NDArray[np.bool_]]:
    """The rows whose maps can be read, each person's means, and the blocks that all maps have."""
    first, found = np.zeros(BLOCKS, bool), dict[str, Map]()
    for source, row in rows["row"].items():
        try:
            blocks = _block_means(result_set.models[row].map)
        except DamagedOutputError as error:
            logger.warning("%s is damaged, and is left out of the voxel-wise tests.", error.args[0])
            continue
        first = first if found else np.isfinite(blocks)
        found[source] = blocks[first]
    if not found:
        return rows, np.zeros(0), first
    rows, scans = rows.loc[list(found)], np.array(list(found.values()))
    complete = np.ptp(scans, axis=0) > 0  # false for NaN too
    first[first.copy()] = complete
    return rows, person_means(scans[:, complete], rows).astype(float), first


def _block_means(path: Path) -> Map:
    values = read_working_array(path).T[tuple(slice(BLOCK * size) for size in BLOCKS[::-1])]
    known = ~np.isnan(values)
    total, count = _block_sums(np.where(known, values, 0)), _block_sums(known.view(np.uint8))
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0).T


def _block_sums(values: NDArray[Any]) -> NDArray[Any]:
    for axis in range(3):
        slabs = np.moveaxis(values, axis, 0)
        values = np.moveaxis(np.asarray(sum(slabs[n::BLOCK] for n in range(BLOCK))), 0, axis)
    return values


def _placed(values: Floats, tested: NDArray[np.bool_]) -> Map:
    blocks = np.full(BLOCKS, np.nan, np.float32)
    blocks[tested] = values
    return blocks
