"""The whole-brain atrophy map, in the steps that the page has words for.

On a smooth scale, the ordinary spread of a healthy brain looks like disease.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from braingrade.methods.volumes.model import GRADE_SD, atrophy
from braingrade.participant.page.answers import Answer
from braingrade.participant.page.volumes import EXTREME, LARGE, SMALL
from braingrade.reports.pictures import Array, colours
from braingrade.segmentation.norms import centiles

# Each step's place on the colour scale, and the centile of atrophy at which it ends.
STEPS = {
    "Less than usual": (-0.4, SMALL),
    "Usual": (0.0, LARGE),
    f"Worst {SMALL}%": (1 / 3, 100 - EXTREME),
    f"Worst {EXTREME}%": (2 / 3, 99.9),
    "Worst 0.1%": (1.0, 100),
}
KEY = {name: colours(np.array(shade)).round().tolist() for name, (shade, _) in STEPS.items()}


def atrophy_shades(structures: pd.DataFrame, answers: Sequence[Answer]) -> Array | None:
    """The map of the model lifespan follows from the z-scores, whether or not it has run.

    Without z-scores, as for another program's labels, a model may have measured its own.
    """
    current = (each for each in answers if each.reads_volumes and not each.outdated)
    grades = [each.table["grade"].to_numpy(float) for each in current if each.table is not None]
    found = [atrophy(structures["volume_z"].to_numpy(float))]
    found += [GRADE_SD * np.arctanh(each.clip(-0.999, 0.999)) for each in grades]
    return next((_shades(z) for z in found if np.isfinite(z).any()), None)


def _shades(z: Array) -> Array:
    shades, ends = np.array(list(STEPS.values())).T
    return np.where(np.isnan(z), np.nan, shades[np.searchsorted(ends[:-1], centiles(z))])
