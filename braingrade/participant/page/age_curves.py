"""A scan's hippocampi, amygdalae and ventricles beside those of healthy people."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from braingrade.cohort.scan import Scan
from braingrade.participant.page.volumes import LARGE
from braingrade.reports.charts import BLUE, GREY, ORANGE, Chart, Trace
from braingrade.reports.numbers import centile
from braingrade.segmentation import labels
from braingrade.segmentation.norms import SMALL_MM3, Norms, Subject

SHOWN = [
    label
    for pair in (labels.HIPPOCAMPI, labels.AMYGDALAE, labels.LATERAL_VENTRICLES)
    for label in pair[::-1]
]
BAND_SD = ndtri(LARGE / 100)  # the usual range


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
        traces = [band, Trace("line", ages, usual, BLUE), own]
        charts.append(Chart(_title(row["name"], row["volume_centile"]), "Age", "ml", traces))
    return charts


def _title(name: str, own_centile: float) -> str:
    return name if np.isnan(own_centile) else f"{name}, centile {centile(own_centile)}"
