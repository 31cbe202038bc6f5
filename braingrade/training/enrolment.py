"""From labelled scans and their derivatives to a study: who is in, and who is left out."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from braingrade import __version__
from braingrade.cohort.classes import LabelledScan, sample_of
from braingrade.derivatives.images import read_working_image
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import (
    PreprocessingRecord,
    QualityRecord,
    SegmentationRecord,
)
from braingrade.imaging.template import template_brain
from braingrade.methods.inputs.coverage import MAX_MISSING_SHARE, common_coverage, missing_share
from braingrade.methods.protocol import Z_SCORES
from braingrade.runtime.errors import CohortError
from braingrade.runtime.files import hash_of
from braingrade.runtime.weights import save_mask, save_tensors
from braingrade.training.checks import check_one_recipe
from braingrade.training.config import TrainingConfig
from braingrade.training.study import Study
from braingrade.training.z_scores import z_scores

MIN_COVERED_BRAIN_MM3 = 50_000
logger = logging.getLogger(__name__)


def enrol(
    scans: Sequence[LabelledScan],
    out_dir: Path,
    work_dir: Path,
    config: TrainingConfig,
    device: str,
    norms: Path | None = None,
) -> Study:
    """Leave out scans that failed QC, or that lack brain which the others show.

    A method that reads z-scores takes them from ``norms``, and needs them of every scan.
    """
    z = z_scores([s for s in scans if _usable(s, out_dir)], out_dir, norms, device) if norms else {}
    scans = [s for s in scans if not norms or s.scan.source in z or not _usable(s, out_dir)]
    passed = [item for item in scans if _usable(item, out_dir)]
    coverage = common_coverage(_coverage(item, out_dir) for item in passed)
    kept = [
        s for s in passed if missing_share(_coverage(s, out_dir), coverage) <= MAX_MISSING_SHARE
    ]
    if left_out := len(scans) - len(kept):
        logger.warning(
            "%d scans are left out: %d failed QC or have an unreadable age, %d cover too little.",
            left_out, len(scans) - len(passed), len(passed) - len(kept),
        )  # fmt: skip
    if not kept or int((coverage & template_brain()).sum()) < MIN_COVERED_BRAIN_MM3:
        raise CohortError("No scan is usable, or the scans have next to no brain in common.")
    files = [ScanFiles.of(out_dir, item.scan) for item in kept]
    records = [PreprocessingRecord.load(each) for each in files]
    check_one_recipe(records)
    sample = sample_of(kept, [stored.source_fingerprint for stored in records])
    keys = [SegmentationRecord.load(each).input_hash for each in files]
    if norms:
        keys = [hash_of(key, z[s.scan.source].tolist()) for key, s in zip(keys, kept, strict=True)]
    coverage_path = work_dir / hash_of(coverage.numpy().tobytes().hex()) / "coverage.safetensors"
    save_mask(coverage_path, coverage)
    study = Study(kept, sample, keys, out_dir, coverage_path, config, device)
    for row, item in enumerate(kept if norms else []):
        save_tensors(study.cached(row, Z_SCORES), {"z": z[item.scan.source]})
    return study


def _usable(item: LabelledScan, out_dir: Path) -> bool:
    files = ScanFiles.of(out_dir, item.scan)
    return has_current_volumes(files) and item.scan.age_problem is None


def has_current_volumes(files: ScanFiles) -> bool:
    """A scan that has just failed may still hold the results of an earlier version."""
    verdict = QualityRecord.beside(files.qc)
    return verdict is not None and verdict.passed and verdict.braingrade_version == __version__


def _coverage(item: LabelledScan, out_dir: Path) -> torch.Tensor:
    return read_working_image(ScanFiles.of(out_dir, item.scan).coverage).bool()
