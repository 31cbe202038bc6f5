"""Take every measure of artefacts from one scan."""

import numpy as np

from braingrade.imaging import limits
from braingrade.imaging.artefacts import gaps, motion
from braingrade.imaging.artefacts.sharpness import smoothness_mm
from braingrade.imaging.artefacts.values import measure_values
from braingrade.imaging.filters import erode, halve
from braingrade.imaging.geometry import HALF_GRID, IDENTITY, Volume, every
from braingrade.imaging.intensity import WHITE_FROM
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.regions import regions
from braingrade.imaging.resampling import resample

THINNING = 5  # a fifth of the brain's 2 mm points is still 40,000


def measure_artefacts(source: Volume, head: Volume, scan: Preprocessed) -> dict[str, float]:
    """``source`` has the stored values, and ``head`` the same with its background at zero."""
    to_template = IDENTITY if scan.to_native is None else np.linalg.inv(scan.to_native)
    source, head = (Volume(each.data, to_template @ each.affine) for each in (source, head))
    atlas, seen = regions(scan.image.device), erode(every(scan.coverage, 2), 2)
    sampled = every(scan.image, 2).contiguous()
    # Large ventricles lie where the template has white matter.
    bright = atlas.white & (sampled > WHITE_FROM)
    core, deep, white = (
        atlas.points[part & seen][::THINNING] for part in (atlas.core, atlas.deep, bright)
    )
    measures = {
        limits.SLICES: gaps.missing_slices(source),
        limits.ZEROED_WHITE: gaps.zeroed_white_cm2(head, sampled, seen),
        limits.BLUR: smoothness_mm(head, deep),
    }
    if not scan.stripped:
        zeros = resample(head, HALF_GRID, mode="nearest") == 0
        measures[limits.CUT_SURFACE] = gaps.cut_surface_cm2(zeros, sampled, seen)
        measures[limits.GHOSTING] = motion.ghost_level(head, white)
    taken = {limit.measure: value for limit, value in measures.items() if value is not None}
    taken |= motion.measure_motion(halve(scan.image), atlas.upper & seen)
    return taken | measure_values(source, core)
