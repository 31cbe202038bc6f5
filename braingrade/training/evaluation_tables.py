"""An evaluation's tables: every predictor's probabilities, and their metrics."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from braingrade.cohort.calibration import Floats
from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.metrics import metrics_table
from braingrade.cohort.sample import Sample
from braingrade.derivatives.tables import write_table
from braingrade.methods.bundles import AGELESS_MODEL, MODEL


def probabilities_of(log_odds: Mapping[str, Floats]) -> dict[str, Floats]:
    """Without the predictors that answered for no one, or that only repeat the model."""
    found = {name: expit(values) for name, values in log_odds.items() if not np.isnan(values).all()}
    if AGELESS_MODEL in found and np.array_equal(found[AGELESS_MODEL], found[MODEL]):
        del found[AGELESS_MODEL]
    return dict(sorted(found.items(), key=lambda item: (not item[0].startswith(MODEL), item[0])))


def all_metrics(probabilities: Mapping[str, Floats], sample: Sample) -> pd.DataFrame:
    tables = {name: metrics_table(values, sample) for name, values in probabilities.items()}
    return pd.concat(tables, names=["predictor"]).reset_index(level=0).infer_objects().round(4)


def write_predictions(
    path: Path,
    scans: Sequence[LabelledScan],
    classes: Sequence[str],
    probabilities: Mapping[str, Floats],
    fold: Floats | None = None,
    metadata: Mapping[str, object] | None = None,
) -> None:
    """One row for each scan and predictor. It names people, so it never goes into a bundle."""
    people = pd.DataFrame([item.scan.identity for item in scans])
    people["label"] = [classes[item.is_patient] for item in scans]
    if fold is not None:
        people["fold"] = fold
    parts = [people.assign(predictor=k, probability=v.round(4)) for k, v in probabilities.items()]
    write_table(path, pd.concat(parts, ignore_index=True), metadata)
