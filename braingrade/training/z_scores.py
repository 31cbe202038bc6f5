"""A cohort's z-scores, for the methods that read them."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from braingrade.cohort.classes import LabelledScan
from braingrade.derivatives.names import ScanFiles
from braingrade.participant.measurement import model_measurement
from braingrade.participant.model_norms import NormsChoice
from braingrade.runtime.errors import CohortError, SettingsError
from braingrade.segmentation.norms import load_norms
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER

logger = logging.getLogger(__name__)


def training_norms(given: Path | None) -> Path:
    """Curves that were fitted to these very controls would set them apart even in chance data."""
    path = NormsChoice(None, given).fitting
    if not len(load_norms(path).spread_trend):  # only the bundled curves have one
        raise SettingsError(
            f"{path} may have been fitted to this cohort's own controls, which would inflate its "
            "cross-validation. Make the norms with --shift-norms, or give --norms bundled."
        )
    return path


def z_scores(
    scans: Sequence[LabelledScan], out_dir: Path, norms_path: Path, device: str
) -> dict[str, torch.Tensor]:
    """By source, for the scans to which the norms apply. The others are counted in a warning."""
    norms, found, reasons = load_norms(norms_path), {}, []
    for scan in (item.scan for item in scans):
        measured = model_measurement(ScanFiles.of(out_dir, scan), BUNDLED_SEGMENTER, device)
        if reason := measured.why_no_z(scan, norms):
            reasons.append(reason)
        else:
            found[scan.source] = torch.from_numpy(measured.z_scores(scan, norms)[0])
    if reasons:
        commonest = Counter(reasons).most_common(1)[0][0]
        if not found:
            raise CohortError(f"This method reads z-scores, and no scan has any: {commonest}.")
        logger.warning("%d scans are left out for want of z-scores: %s.", len(reasons), commonest)
    return found
