"""Each kind of simulated damage at its severities, and the right result for it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from benchmarks import quality_damage as damage
from benchmarks.quality_atrophy import dark_white_matter, dementia, wasting
from benchmarks.quality_damage import FLUID, TUMOUR

LEFT_HIPPOCAMPUS, RIGHT_HIPPOCAMPUS, RIGHT_WHITE, LEFT_WHITE, LEFT_CAUDATE = 48, 47, 44, 45, 37
THIRD_VENTRICLE = 4


@dataclass(frozen=True)
class Kind:
    """A result is right if it meets any of the last four fields."""

    make: Callable[..., torch.Tensor]
    severities: list[tuple[object, ...]]  # the arguments after the head, mildest first
    fails_for: str | None = None  # words in the first reason
    warns_of: str | None = None
    steady: bool = False  # no failure, and nearly the clean scan's results
    passes: bool = False  # no failure, and no warning that the clean scan lacks


# Within a kind, the place or the axis changes too.
KINDS = {
    "dementia": Kind(dementia, [(0.55, 4.0)], passes=True),
    "wasting": Kind(wasting, [(0.55, 4.0)], passes=True),
    "darkwhite": Kind(dark_white_matter, [(12, 0.8)], passes=True),
    "motionmild": Kind(
        damage.motion,
        [(0.5, 10, 2, 3), (0.7, 12, 1, 4), (0.9, 14, 0, 5)],
        warns_of="motion",
        steady=True,
    ),
    "motionmoderate": Kind(
        damage.motion,
        [(1.2, 18, 0, 6), (1.5, 20, 1, 7), (1.8, 22, 2, 8)],
        warns_of="motion",
        steady=True,
    ),
    "motionsevere": Kind(
        damage.motion, [(2.6, 28, 2, 9), (3, 30, 1, 10), (4, 36, 0, 11)], fails_for="motion"
    ),
    "ghost": Kind(damage.ghost, [(0.15, 1)], warns_of="ghosting", steady=True),
    "saturated": Kind(damage.saturation, [(1.0,), (0.9,), (0.75,)], fails_for="saturation"),
    "overflowed": Kind(damage.overflow, [(1.2,), (1.05,), (0.8,)], steady=True),
    "wrapped": Kind(damage.wraparound, [(1.05,)], fails_for="overflow"),
    "blank": Kind(
        damage.blank,
        [(1, 2, LEFT_CAUDATE), (2, 1, LEFT_HIPPOCAMPUS), (6, 0, RIGHT_HIPPOCAMPUS)],
        fails_for="slices are missing",
    ),
    "defaced": Kind(
        damage.deface,
        [(0.02, (0, 1, -0.2)), (0.07, (0, 1, -0.6)), (0.12, (0.3, 1, -0.4))],
        fails_for="coverage",
    ),
    "gadolinium": Kind(
        damage.gadolinium, [(0.05,), (0.12,), (0.2,)], warns_of="enhancement", steady=True
    ),
    "mass": Kind(
        damage.lesion,
        [
            (TUMOUR, 17, (RIGHT_WHITE, (0, -35, 15))),
            (TUMOUR, 24, (LEFT_HIPPOCAMPUS, (-8, 0, 8))),
            (TUMOUR, 30, (RIGHT_WHITE, (-10, 40, 5))),
        ],
        fails_for="anatomy",
    ),
    "midline": Kind(
        damage.lesion, [(TUMOUR, 22, (THIRD_VENTRICLE, (0, 35, 18)))], fails_for="anatomy"
    ),
    "resection": Kind(
        damage.lesion,
        [
            (FLUID, 20, (RIGHT_HIPPOCAMPUS, (12, 18, -8))),
            (FLUID, 30, (LEFT_HIPPOCAMPUS, (-12, 12, -5))),
            (FLUID, 36, (RIGHT_WHITE, (0, 55, 5))),
        ],
        fails_for="anatomy",
    ),
    "infarct": Kind(
        damage.lesion,
        [
            (0.2, 26, (LEFT_WHITE, (5, -55, -5))),
            (0.2, 40, (LEFT_WHITE, (-22, 0, 0))),
            (0.2, 48, (RIGHT_WHITE, (22, 5, 5))),
        ],
        fails_for="anatomy",
    ),
    "hydrocephalus": Kind(damage.hydrocephalus, [(6,), (8,), (11,)], fails_for="hydrocephalus"),
    "blur": Kind(damage.blur, [(0.6,), (1.0,), (1.2,)], steady=True),
    "flat": Kind(damage.gamma, [(0.85,), (0.7,), (0.6,)], steady=True),
    "steep": Kind(damage.gamma, [(1.2,), (1.4,), (1.6,)], steady=True),
    "offset": Kind(damage.offset, [(0.2,), (0.5,), (1.0,)], steady=True),
}
