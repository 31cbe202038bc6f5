"""Whether a whole brain is one that the segmenter and the models can be trusted with."""

import numpy as np
import torch

from braingrade.imaging.geometry import every
from braingrade.imaging.limits import MOTION
from braingrade.imaging.verdict import Verdict, judge
from braingrade.segmentation import labels as names
from braingrade.segmentation import lesions, limits
from braingrade.segmentation.composites import COMPOSITES, composite_volumes
from braingrade.segmentation.segmenter import Segmentation
from braingrade.segmentation.volumes import Floats, asymmetry

DIENCEPHALON = COMPOSITES["Thalamus Proper"] + COMPOSITES["Ventral DC"]
# Not the ventricles or the hippocampi, which disease alone can make very unequal.
PAIRED_MASSES = [
    *(f"{lobe} cortex" for lobe in ("Frontal", "Limbic", "Occipital", "Parietal", "Temporal")),
    *("Cerebral White Matter", "Subcortical grey matter", "Cerebellum"),
]
MOVED_FROM = 0.3  # of the motion index; above it, motion is the likely cause of any doubt
CERTAIN_FROM = 0.75  # the first label's share of the two most likely


def check_anatomy(
    image: torch.Tensor, found: Segmentation, typical_mm3: Floats, so_far: Verdict
) -> Verdict:
    """Judge our own segmentation of a standardised image, given the verdict on that image."""
    measures = _measure_volumes(found.template_mm3.numpy(), typical_mm3)
    measures |= _measure_voxels(image, found)
    if (so_far.measures.get(MOTION.measure) or 0) > MOVED_FROM:
        measures[limits.UNREADABLE_MOTION.measure] = measures[limits.UNCERTAINTY.measure]
    moved = judge(measures, [limits.UNREADABLE_MOTION])
    if moved.failures:  # then what looks like a lesion is none
        return moved
    verdict = moved + judge(measures, [*limits.ANATOMY_LIMITS, limits.UNCERTAINTY])
    # Bias correction brightens the tissue around a large lesion.
    return verdict if verdict.failures else verdict + judge(measures, [limits.ENHANCEMENT])


def _measure_volumes(volumes: Floats, typical: Floats) -> dict[str, float]:
    horns, diencephalon, medial = (
        np.isin(names.LABELS, labels)
        for labels in (
            names.TEMPORAL_HORNS + names.THIRD_VENTRICLE,
            DIENCEPHALON,
            names.HIPPOCAMPI + names.AMYGDALAE,
        )
    )
    sides = (composite_volumes(volumes, side) for side in ("Left", "Right"))
    paired = np.isin(list(COMPOSITES), PAIRED_MASSES)
    return {
        limits.HYDROCEPHALUS.measure: volumes[horns].sum() / (volumes[diencephalon].sum() + 1),
        limits.OVERSIZE.measure: (volumes / typical)[medial].max(),
        limits.LOBAR_ASYMMETRY.measure: asymmetry(*sides)[paired].max(),
    }


def _measure_voxels(image: torch.Tensor, found: Segmentation) -> dict[str, float]:
    image, labels = (every(each, 2).contiguous() for each in (image, found.labels))
    lead = every(found.lead, 2)[labels > names.OTHER_INTRACRANIAL]
    return {
        limits.LOST_TISSUE.measure: lesions.lost_tissue_ml(image, labels),
        limits.MASS.measure: lesions.one_sided_grey(image, labels),
        limits.MISMATCH.measure: lesions.label_mismatch(image, labels),
        limits.ENHANCEMENT.measure: lesions.enhancement_ml(image, labels),
        limits.UNCERTAINTY.measure: float((lead < CERTAIN_FROM).float().mean()),
    }
