"""A small picture of a scan, for the review of a cohort."""

import numpy as np

from braingrade.reports import pictures, slices
from braingrade.reports.pictures import Array

HEIGHT, QUALITY = 200, 75
SAGITTAL, CORONAL, _, AXIAL, _ = slices.USUAL


def thumbnail(anatomy: Array, labels: Array | None) -> bytes:
    """Three planes, and a close-up of the hippocampi. Only a rightly placed head has labels."""
    if labels is None:
        parts = [pictures.overview(anatomy, None, where) for where in slices.UNPLACED]
    else:
        parts = [pictures.overview(anatomy, labels, s) for s in (SAGITTAL, CORONAL, AXIAL)]
        heads = slices.medial_temporal(labels)[1:2] or [CORONAL]
        parts.append(pictures.close_up(anatomy, labels, heads[0], zoom=4))
    return pictures.encoded(np.hstack([*map(_of_common_height, parts)]), quality=QUALITY)


def _of_common_height(pixels: Array) -> Array:
    """Cut or padded equally above and below."""
    padded = np.pad(pixels, ((HEIGHT, HEIGHT), (0, 0), (0, 0)))
    return padded[(len(padded) - HEIGHT) // 2 :][:HEIGHT]
