"""BrainCOLOR's 132 structures, and label 1 for the rest of the intracranial cavity."""

import torch

_UNPAIRED = {
    1: "Other intracranial",
    4: "3rd Ventricle",
    11: "4th Ventricle",
    35: "Brain Stem",
    71: "Cerebellar Vermal Lobules I-V",
    72: "Cerebellar Vermal Lobules VI-VII",
    73: "Cerebellar Vermal Lobules VIII-X",
}
RIGHT_AND_LEFT = {
    (23, 30): "Accumbens Area",
    (31, 32): "Amygdala",
    (36, 37): "Caudate",
    (38, 39): "Cerebellum Exterior",
    (40, 41): "Cerebellum White Matter",
    (44, 45): "Cerebral White Matter",
    (47, 48): "Hippocampus",
    (49, 50): "Inf Lat Vent",
    (51, 52): "Lateral Ventricle",
    (55, 56): "Pallidum",
    (57, 58): "Putamen",
    (59, 60): "Thalamus Proper",
    (61, 62): "Ventral DC",
    (76, 75): "Basal Forebrain",
    (100, 101): "ACgG anterior cingulate gyrus",
    (102, 103): "AIns anterior insula",
    (104, 105): "AOrG anterior orbital gyrus",
    (106, 107): "AnG angular gyrus",
    (108, 109): "Calc calcarine cortex",
    (112, 113): "CO central operculum",
    (114, 115): "Cun cuneus",
    (116, 117): "Ent entorhinal area",
    (118, 119): "FO frontal operculum",
    (120, 121): "FRP frontal pole",
    (122, 123): "FuG fusiform gyrus",
    (124, 125): "GRe gyrus rectus",
    (128, 129): "IOG inferior occipital gyrus",
    (132, 133): "ITG inferior temporal gyrus",
    (134, 135): "LiG lingual gyrus",
    (136, 137): "LOrG lateral orbital gyrus",
    (138, 139): "MCgG middle cingulate gyrus",
    (140, 141): "MFC medial frontal cortex",
    (142, 143): "MFG middle frontal gyrus",
    (144, 145): "MOG middle occipital gyrus",
    (146, 147): "MOrG medial orbital gyrus",
    (148, 149): "MPoG postcentral gyrus medial segment",
    (150, 151): "MPrG precentral gyrus medial segment",
    (152, 153): "MSFG superior frontal gyrus medial segment",
    (154, 155): "MTG middle temporal gyrus",
    (156, 157): "OCP occipital pole",
    (160, 161): "OFuG occipital fusiform gyrus",
    (162, 163): "OpIFG opercular part of the inferior frontal gyrus",
    (164, 165): "OrIFG orbital part of the inferior frontal gyrus",
    (166, 167): "PCgG posterior cingulate gyrus",
    (168, 169): "PCu precuneus",
    (170, 171): "PHG parahippocampal gyrus",
    (172, 173): "PIns posterior insula",
    (174, 175): "PO parietal operculum",
    (176, 177): "PoG postcentral gyrus",
    (178, 179): "POrG posterior orbital gyrus",
    (180, 181): "PP planum polare",
    (182, 183): "PrG precentral gyrus",
    (184, 185): "PT planum temporale",
    (186, 187): "SCA subcallosal area",
    (190, 191): "SFG superior frontal gyrus",
    (192, 193): "SMC supplementary motor cortex",
    (194, 195): "SMG supramarginal gyrus",
    (196, 197): "SOG superior occipital gyrus",
    (198, 199): "SPL superior parietal lobule",
    (200, 201): "STG superior temporal gyrus",
    (202, 203): "TMP temporal pole",
    (204, 205): "TrIFG triangular part of the inferior frontal gyrus",
    (206, 207): "TTG transverse temporal gyrus",
}
_PAIRED = {
    label: f"{side} {name}"
    for pair, name in RIGHT_AND_LEFT.items()
    for label, side in zip(pair, ("Right", "Left"), strict=True)
}

NAMES = dict(sorted((_UNPAIRED | _PAIRED).items()))
LABELS = tuple(NAMES)
CLASS_COUNT = len(LABELS) + 1  # networks count classes from 0, the background

OTHER_INTRACRANIAL = 1
THIRD_VENTRICLE = (4,)
CEREBRAL_WHITE_MATTER = (44, 45)
AMYGDALAE = (31, 32)
DEEP_GREY = (23, 30, 36, 37, 55, 56, 57, 58, 59, 60)
HIPPOCAMPI = (47, 48)
TEMPORAL_HORNS = (49, 50)
LATERAL_VENTRICLES = (51, 52)
ENTORHINAL = (116, 117)
CORTEX = tuple(label for label in LABELS if label >= 100)


def to_classes(labels: torch.Tensor) -> torch.Tensor:
    """Label values to positions 1 to 133; anything else becomes 0."""
    return _lookup(labels, {label: position for position, label in enumerate(LABELS, 1)})


def to_labels(classes: torch.Tensor) -> torch.Tensor:
    """Positions 1 to 133 to label values."""
    return _lookup(classes, dict(enumerate(LABELS, 1)))


def swap_sides(labels: torch.Tensor) -> torch.Tensor:
    """Each left structure becomes its right twin, and the reverse."""
    twins = {a: b for pair in RIGHT_AND_LEFT for a, b in (pair, pair[::-1])}
    return _lookup(labels, {label: twins.get(label, label) for label in LABELS})


def is_any(labels: torch.Tensor, wanted: tuple[int, ...]) -> torch.Tensor:
    """Where ``labels`` has one of the wanted values."""
    return _lookup(labels, dict.fromkeys(wanted, 1)).bool()


def count_voxels(labels: torch.Tensor) -> torch.Tensor:
    """How many voxels each of the 133 labels has."""
    return torch.bincount(labels.flatten(), minlength=256)[list(LABELS)].cpu()


def structure_means(values: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The mean of ``values`` in each of the 133 labels; NaN for one that has no voxel."""
    # A GPU would add the values in any order.
    sums = torch.bincount(labels.flatten().cpu(), values.flatten().cpu().double(), 256)
    return (sums[list(LABELS)] / count_voxels(labels)).float()


def _lookup(values: torch.Tensor, mapping: dict[int, int]) -> torch.Tensor:
    table = torch.tensor([mapping.get(i, 0) for i in range(256)], dtype=torch.uint8)
    return table.to(values.device).index_select(0, values.flatten().int()).view(values.shape)
