"""Whether a brain is one that the segmenter and the models can be trusted with."""

import numpy as np
import torch

from braingrade.imaging.geometry import every
from braingrade.imaging.regions import regions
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
CERTAIN_FROM = 0.75  # the first label's share of the two most likely
MAX_UNSEEN_SHARE = 0.02  # of the template's brain, for volumes to mean anything


def check_anatomy(
    image: torch.Tensor, coverage: torch.Tensor, found: Segmentation, typical_mm3: Floats
) -> Verdict:
    """Judge our own segmentation of a standardised image. A slab is only searched for lesions."""
    image, seen, labels = (every(each, 2).contiguous() for each in (image, coverage, found.labels))
    paired, grey = seen & seen.flip(0), lesions.mass_like(image, labels)
    measures = {
        limits.LOST_TISSUE.measure: lesions.lost_tissue_ml(image, labels, paired),
        limits.MASS.measure: lesions.one_sided_grey(grey, labels, paired),
        limits.SOLID_MASS.measure: lesions.solid_grey(grey),
        limits.MISMATCH.measure: lesions.label_mismatch(image, labels),
    }
    if shows_whole_brain(coverage):
        lead = every(found.lead, 2)[labels > names.OTHER_INTRACRANIAL]
        measures[limits.UNCERTAINTY.measure] = float((lead < CERTAIN_FROM).float().mean())
        measures[limits.ENHANCEMENT.measure] = lesions.enhancement_ml(image, labels)
        measures |= _measure_volumes(found.template_mm3.numpy(), typical_mm3)
    verdict = judge(measures, [*limits.ANATOMY_LIMITS, limits.UNCERTAINTY])
    # Bias correction brightens the tissue around a large lesion.
    return verdict if verdict.failures else verdict + judge(measures, [limits.ENHANCEMENT])


def shows_whole_brain(coverage: torch.Tensor) -> bool:
    unseen = ~every(coverage, 2)[regions(coverage.device).brain]
    return float(unseen.float().mean()) < MAX_UNSEEN_SHARE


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
