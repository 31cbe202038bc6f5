"""A scan's hippocampi, amygdalae and ventricles beside those of healthy people."""

import numpy as np
import pandas as pd

from braingrade.cohort.scan import Scan
from braingrade.reports.charts import BLUE, GREY, ORANGE, Chart, Trace
from braingrade.reports.numbers import number
from braingrade.segmentation import labels
from braingrade.segmentation.norms import SMALL_MM3, Norms, Subject

SHOWN = [
    label
    for pair in (labels.HIPPOCAMPI, labels.AMYGDALAE, labels.LATERAL_VENTRICLES)
    for label in pair[::-1]
]
BAND_SD = 2


def age_curves(
    scan: Scan, volumes: pd.DataFrame, norms: Norms, cavity_mm3: float, voxel_mm: float
) -> list[Chart]:
    """For this person's sex and cavity size, over the ages that the norms support."""
    ages = np.array(norms.ages, float)
    curves = [norms.expected(Subject(age, scan.sex, cavity_mm3, voxel_mm)) for age in ages]
    expected, spread = np.reshape(curves, (-1, 2, len(norms.spread))).swapaxes(0, 1)
    if np.isnan(expected).all():
        return []
    charts = []
    for label in SHOWN:
        index = labels.LABELS.index(label)
        low, usual, high = (
            (np.exp(expected[:, index] + sd * spread[:, index]) - SMALL_MM3) / 1000
            for sd in (-BAND_SD, 0, BAND_SD)
        )
        row = volumes.iloc[index]
        own = Trace("points", [scan.age or 0], [row["volume_mm3"] / 1000], ORANGE)
        if scan.age is None:
            own = Trace("dashed", ages[[0, -1]], [row["volume_mm3"] / 1000] * 2, ORANGE)
        band = Trace("area", [*ages, *ages[::-1]], [*low, *high[::-1]], GREY)
        title = f"{row['name']}, z = {number(row['volume_z'], '+.1f')}"
        charts.append(Chart(title, "Age", "ml", [band, Trace("line", ages, usual, BLUE), own]))
    return charts
