"""Sums of structures: left plus right, lobes, tissues and the whole intracranial cavity."""

import numpy as np
from numpy.typing import NDArray

from braingrade.segmentation import labels
from braingrade.segmentation.labels import LABELS, NAMES, RIGHT_AND_LEFT

INTRACRANIAL = "Intracranial volume"
# BrainCOLOR's abbreviations. The lobes are those of MUSE, which counts the insula as frontal.
_LOBES = {
    "Frontal": "AIns AOrG CO FO FRP GRe LOrG MFC MFG MOrG MPrG MSFG OpIFG OrIFG PIns PO POrG PrG "
    "SCA SFG SMC TrIFG",
    "Limbic": "ACgG Ent MCgG PCgG PHG",
    "Occipital": "Calc Cun IOG LiG MOG OCP OFuG SOG",
    "Parietal": "AnG MPoG PCu PoG SMG SPL",
    "Temporal": "FuG ITG MTG PP PT STG TMP TTG",
}
_SUBCORTICAL = labels.DEEP_GREY + labels.HIPPOCAMPI + labels.AMYGDALAE + (75, 76)
_CEREBELLAR_GREY, _CEREBELLAR_WHITE = (38, 39, 71, 72, 73), (40, 41)
_VENTRAL_DIENCEPHALON, _BRAIN_STEM, _FOURTH_VENTRICLE = (61, 62), (35,), (11,)
_GREY = labels.CORTEX + _SUBCORTICAL + _CEREBELLAR_GREY
_WHITE = labels.CEREBRAL_WHITE_MATTER + _CEREBELLAR_WHITE + _VENTRAL_DIENCEPHALON
_VENTRICLES = (
    labels.LATERAL_VENTRICLES + labels.TEMPORAL_HORNS + labels.THIRD_VENTRICLE + _FOURTH_VENTRICLE
)


def _gyri(abbreviations: str) -> tuple[int, ...]:
    return tuple(each for each in labels.CORTEX if NAMES[each].split()[1] in abbreviations.split())


# Stored norms go by these names, so a composite must keep its meaning.
COMPOSITES: dict[str, tuple[int, ...]] = {
    INTRACRANIAL: LABELS,
    "Brain": _GREY + _WHITE + _BRAIN_STEM,
    "Grey matter": _GREY,
    "White matter": _WHITE,
    "Ventricles": _VENTRICLES,
    "Cerebral cortex": labels.CORTEX,
    **{f"{lobe} cortex": _gyri(gyri) for lobe, gyri in _LOBES.items()},
    "Subcortical grey matter": _SUBCORTICAL,
    "Cerebellum": _CEREBELLAR_GREY + _CEREBELLAR_WHITE,
    **{name: pair for pair, name in RIGHT_AND_LEFT.items()},
}
_MEMBERS = np.array([np.isin(LABELS, members) for members in COMPOSITES.values()])


def composite_volumes(volumes: NDArray[np.float64], side: str = "") -> NDArray[np.float64]:
    """Sums ``(..., composites)`` of volumes ``(..., 133)``; NaN if a part is unknown.

    With ``side`` "Left" or "Right", only of that side's structures.
    """
    members = _MEMBERS & [NAMES[label].startswith(side) for label in LABELS]
    return np.asarray(np.where(members, volumes[..., None, :], 0).sum(-1))
