"""The limits on a segmented brain, and every limit of the quality gate.

Atrophy must break none of them. So they look for what is one-sided, too large or of the wrong
intensity, and never for what is small on both sides.
"""

from braingrade.imaging.limits import IMAGE_LIMITS
from braingrade.imaging.verdict import Limit

BEYOND = ", which is beyond what the models know"

CAVITY = Limit(
    "CavityMl",
    "volumes",
    "the intracranial volume is {:.0f} ml",
    "All labels together, in native space.",
    low=750,
    high=2600,
)
ASYMMETRY = Limit(
    "Asymmetry",
    "volumes",
    "the hemispheres differ by {:.0%}",
    "The difference of left and right over their mean.",
    high=0.35,
    warn_high=0.12,
)
EMPTY = Limit(
    "EmptyStructures",
    "volumes",
    "{:.0f} structures are nearly absent",
    "Structures under 15% of their typical volume.",
    high=12,
    warn_high=4,
)
HYDROCEPHALUS = Limit(
    "VentricleExcess",
    "anatomy",
    "the temporal horns and third ventricle are {:.1f} times the size of the diencephalon, "
    "as in hydrocephalus" + BEYOND,
    "The temporal horns and third ventricle over the thalami and ventral diencephalon.",
    high=0.95,
)
LOST_TISSUE = Limit(
    "LostTissueMl",
    "anatomy",
    "at least {:.0f} ml of brain is absent on one side, as after an infarct or surgery" + BEYOND,
    "Fluid or no label in a place that has tissue in the template and in the other hemisphere.",
    high=6,
)
MASS = Limit(
    "OneSidedGrey",
    "anatomy",
    "one side has a solid dark region (index {:.2f}), as of a tumour or other lesion" + BEYOND,
    "The largest local excess of tissue as dark as grey matter over the other hemisphere, 0 to 1.",
    high=0.53,
    warn_high=0.45,
)
SOLID_MASS = Limit(
    "SolidGrey",
    "anatomy",
    "a thick region is evenly dark (index {:.2f}), as in a tumour or other lesion" + BEYOND,
    "The largest share of tissue as dark as grey matter in a region some 4 cm wide.",
    high=0.9,
)
MISMATCH = Limit(
    "LabelMismatch",
    "anatomy",
    "{:.0%} of one region does not look like the tissue that belongs there" + BEYOND,
    "The largest local share of voxels whose intensity does not fit their label.",
    high=0.8,
)
OVERSIZE = Limit(
    "MedialTemporalSize",
    "anatomy",
    "a hippocampus or amygdala is {:.1f} times its typical size" + BEYOND,
    "The largest hippocampus or amygdala, over its typical volume in template space.",
    high=1.7,
)
LOBAR_ASYMMETRY = Limit(
    "LobarAsymmetry",
    "anatomy",
    "a lobe or tissue differs between the sides by {:.0%}" + BEYOND,
    "The largest asymmetry of a lobe's cortex, white matter, deep grey matter or the cerebellum.",
    high=0.4,
)
ENHANCEMENT = Limit(
    "EnhancementMl",
    "enhancement",
    "{:.1f} ml of vessels or membranes is brighter than white matter; was contrast agent given?",
    "Bright specks inside the upper skull, away from white matter.",
    warn_high=0.6,
)
UNCERTAINTY = Limit(
    "UncertainShare",
    "segmentation",
    "the labels of {:.0%} of the brain are uncertain",
    "The share of the brain whose label is less than three times as likely as the next.",
    high=0.28,
    warn_high=0.22,
)

VOLUME_LIMITS = (CAVITY, ASYMMETRY, EMPTY)
ANATOMY_LIMITS = (HYDROCEPHALUS, LOST_TISSUE, MASS, SOLID_MASS, MISMATCH, OVERSIZE, LOBAR_ASYMMETRY)
ALL_LIMITS = (*IMAGE_LIMITS, *ANATOMY_LIMITS, *VOLUME_LIMITS, ENHANCEMENT, UNCERTAINTY)
