"""For each pair of structures, how two classes differ."""

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Sample
from braingrade.group.result_sets import ResultSet
from braingrade.segmentation.labels import LABELS, NAMES

TOP_PAIRS = 25


def connectivity_difference(result_set: ResultSet, sample: Sample) -> Floats | None:
    """The mean edge matrix of patients minus controls. An edge is a difference in % of ICV."""
    if (shares := result_set.measures.get("volume_pct_icc")) is None:
        return None
    rows = np.flatnonzero(np.isfinite(shares).all(1))
    if not all(sample[rows].people_per_class()):
        return None
    weights = sample[rows].balanced_weights() * np.where(sample.is_patient[rows], 1, -1)
    difference = np.zeros((len(LABELS), len(LABELS)))
    for weight, own in zip(weights / weights[weights > 0].sum(), shares[rows], strict=True):
        difference += weight * np.abs(own[:, None] - own)
    return difference


def top_pairs(difference: Floats) -> pd.DataFrame:
    first, second = np.triu_indices(len(LABELS), 1)
    order = np.argsort(-np.abs(difference[first, second]), kind="stable")[:TOP_PAIRS]
    names = np.array(list(NAMES.values()))
    return pd.DataFrame({
        "name": names[first[order]],
        "other_name": names[second[order]],
        "edge_difference": difference[first, second][order].round(5),
    })  # fmt: skip
