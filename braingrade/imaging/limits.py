"""The limits on an image before it is segmented. docs/quality.md says how they were set."""

from braingrade.imaging.verdict import Limit

VOXEL_SIZE = Limit(
    "LargestVoxelMm",
    "resolution",
    "voxels are {:.1f} mm long",
    "The longest side of a voxel.",
    high=3.01,
    warn_high=1.6,
)
REPAIRED = Limit(
    "RepairedVoxels",
    "overflow",
    "{:.0f} bright voxels were stored as negative numbers, and were repaired exactly",
    "Voxels that had overflowed a signed integer type, and were restored.",
    warn_high=0,
)
WRAPPED = Limit(
    "WrappedShare",
    "overflow",
    "{:.1%} of the brain jumps between darkest and brightest, as if its values had wrapped around",
    "The share of the brain whose next voxel is at the other end of the range of intensities.",
    high=0.005,
)
SATURATION = Limit(
    "SaturatedShare",
    "saturation",
    "{:.0%} of the brain is clipped at the highest value",
    "The share of the brain that has its highest intensity, less that with the next lower.",
    high=0.03,
    warn_high=0.015,
)
SLICES = Limit(
    "MissingSlices",
    "slices",
    "slices are missing: {:.0f} through the brain are blank or far too dark",
    "Slices through the brain with under 40% of the contrast of those on both sides.",
    high=0,
)
ZEROED_WHITE = Limit(
    "ZeroedWhiteCm2",
    "coverage",
    "part of the brain is zeroed: {:.0f} cm² of white matter ends in zeros",
    "The area over which white matter borders on zeros.",
    high=6,
    warn_high=3.5,
)
CUT_SURFACE = Limit(
    "CutSurfaceCm2",
    "coverage",
    "part of the brain is zeroed, as by defacing: the cut measures {:.0f} cm²",
    "The area over which a whole head's brain, less its outer 4 mm, borders on a block of zeros.",
    high=8,
    warn_high=4,
)
COVERAGE = Limit(
    "MissingBrain",
    "coverage",
    "{:.1%} of the brain is not in the image",
    "The share of the template's brain that the image does not show.",
    high=0.012,
)
NOISE = Limit(
    "RelativeNoise",
    "noise",
    "noise is {:.0%} of the signal",
    "Noise over the brain's median intensity.",
    high=0.2,
    warn_high=0.1,
)
CONTRAST = Limit(
    "WhiteGreyContrast",
    "contrast",
    "white matter is {:+.0%} against grey; is this T1-weighted?",
    "White over grey matter, less 1.",
    low=0.06,
)
FLATNESS = Limit(
    "TissueSpread",
    "contrast",
    "the brain varies by only {:.0%}; is this T1-weighted?",
    "The 15th to 85th percentile inside the brain, over the median.",
    low=0.14,
)
MOTION = Limit(
    "MotionIndex",
    "motion",
    "ripples cross the whole brain (index {:.3f})",
    "The slope of the flattest tissue over that of its edges, times Ringing.",
    high=0.33,
    warn_high=0.27,
)
RINGING = Limit(
    "Ringing",
    "motion",
    "edges ring: thin bright lines are {:.0%} as strong as the sulci",
    "The strength of thin bright lines over that of thin dark ones.",
    warn_high=0.95,
)
GHOSTING = Limit(
    "GhostLevel",
    "ghosting",
    "the air around the head reaches {:.0%} of white matter's signal",
    "Signal in the air above the head, beyond its usual level, over white matter's.",
    warn_high=0.1,
)
BLUR = Limit(
    "SmoothnessMm",
    "blur",
    "the finest detail is {:.1f} mm wide",
    "The full width at half maximum (FWHM) of the brain's detail, without its noise.",
    high=10,
    warn_high=6.5,
)
CORRELATION = Limit(
    "TemplateCorrelation",
    "registration",
    "the brain correlates {:.2f} with the template",
    "Correlation with the template in the outer brain, away from the ventricles.",
    low=0.35,
)
OVERLAP = Limit(
    "BrainOverlap",
    "registration",
    "the brain overlaps the template's by {:.0%}",
    "Dice of the brain mask with the template's.",
    low=0.85,
)
STRETCH = Limit(
    "Stretch",
    "registration",
    "one axis is stretched {:.2f} times another",
    "The registration's largest scale over its smallest.",
    high=1.45,
)
DISPLACEMENT = Limit(
    "DisplacementMm",
    "registration",
    "the brain lies {:.0f} mm from the template's",
    "How far a source that is said to be registered lies from the template.",
    high=8,
    warn_high=5,
)

VALUE_LIMITS = (WRAPPED, SATURATION)
ZEROING_LIMITS = (ZEROED_WHITE, CUT_SURFACE)
CONTRAST_LIMITS = (FLATNESS, CONTRAST)
CLARITY_LIMITS = (MOTION, RINGING, GHOSTING, BLUR)
POSE_LIMITS = (OVERLAP, STRETCH, DISPLACEMENT)
IMAGE_LIMITS = (
    *(VOXEL_SIZE, REPAIRED, *VALUE_LIMITS, SLICES, *ZEROING_LIMITS, COVERAGE),
    *(NOISE, *CONTRAST_LIMITS, *CLARITY_LIMITS, CORRELATION, *POSE_LIMITS),
)
