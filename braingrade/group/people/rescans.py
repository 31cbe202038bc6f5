"""How much a volume differs between two scans of a brain that has not changed."""

import math

from scipy.special import stdtrit

# From the card of the bundled segmenter: the mean absolute difference of left plus right, in %.
RESCAN_PERCENT = {
    "hippocampus": 1.5,
    "amygdala": 1.3,
    "entorhinal cortex": 2.4,
    "temporal horn": 4.7,
    "lateral ventricle": 2.8,
}
RESCANS = 3


def noise_limit(structure: str) -> float:
    """The percentage within which 95% of rescans should lie. Student's t allows for so few."""
    sd = RESCAN_PERCENT[structure] * math.sqrt(math.pi / 2)
    return sd * float(stdtrit(RESCANS, 0.975))
