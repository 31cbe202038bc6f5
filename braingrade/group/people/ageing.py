"""The change that the norms expect of a healthy person over the same years."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from braingrade.cohort.calibration import Floats
from braingrade.derivatives.records import VolumesRecord
from braingrade.group.people.histories import History
from braingrade.participant.choices import recorded_norms
from braingrade.reports.structures import KEY_STRUCTURES
from braingrade.runtime.errors import BundleError
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norms import SMALL_MM3, Norms, Subject, load_norms

_SIDES = [[LABELS.index(label) for label in each.labels] for each in KEY_STRUCTURES]
ANY_HEAD_MM3 = 1.5e6  # head size scales the volumes of all ages alike


@dataclass(frozen=True)
class Ageing:
    logs: Floats  # as the history's, but of the median healthy person
    why_unknown: str = ""


def ageing(history: History) -> Ageing:
    def unknown(reason: str) -> Ageing:
        return Ageing(np.full(history.logs.shape, np.nan), reason)

    aged = [visit for visit in history.compared if visit.result.scan.age is not None]
    if not aged:
        return unknown("no age was given")
    result = aged[0].result
    path = recorded_norms(result.files.root, VolumesRecord.find(result.files))
    try:
        norms = _norms(path, checksum_of(path))
    except (OSError, BundleError):
        return unknown("the copy of the norms that were used is missing or damaged")
    if not result.segmenter or result.segmenter.sha256 != norms.segmenter:
        return unknown("the norms are those of another segmenter")
    ages, sex = (result.scan.age or 0) + history.times - aged[0].years, result.scan.sex
    if objection := next(filter(None, (norms.objection(round(a, 1), sex) for a in ages)), None):
        return unknown(objection)
    voxel_mm = result.preprocessing.source_voxel_mm if result.preprocessing else 1
    medians = np.array([norms.expected(Subject(a, sex, ANY_HEAD_MM3, voxel_mm))[0] for a in ages])
    return Ageing(np.log((np.exp(medians) - SMALL_MM3)[:, _SIDES].sum(-1)))


@lru_cache(8)
def _norms(path: Path, _checksum: str) -> Norms:
    return load_norms(path)
