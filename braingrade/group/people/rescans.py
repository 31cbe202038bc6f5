"""How much a volume differs between two scans of a brain that has not changed."""

import math

from scipy.special import stdtrit

# From the card of the bundled segmenter: the mean absolute difference of left plus right, in %.
RESCAN_PERCENT = {
    "hippocampus": 1.2,
    "amygdala": 1.5,
    "entorhinal cortex": 2.9,
    "temporal horn": 3.5,
    "lateral ventricle": 3.2,
}
RESCANS = 3


def noise_limit(structure: str) -> float:
    """The percentage within which 95% of rescans should lie. Student's t allows for so few."""
    sd = RESCAN_PERCENT[structure] * math.sqrt(math.pi / 2)
    return sd * float(stdtrit(RESCANS, 0.975))
