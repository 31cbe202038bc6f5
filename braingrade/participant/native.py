"""A scan's own grid, as seen from template space."""

import numpy as np

from braingrade.cohort.scan import Scan
from braingrade.imaging.geometry import Affine, Grid
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.reading import read_grid


def native_grid(scan: Scan, preprocessed: Preprocessed) -> tuple[Grid, Affine]:
    """The stored grid placed in template space, and the affine with which to write it."""
    stored = read_grid(scan.path)
    if preprocessed.to_native is None:
        return stored, stored.affine
    return Grid(stored.shape, np.linalg.inv(preprocessed.to_native) @ stored.affine), stored.affine
