"""How well probabilities tell two classes apart, as charts."""

from collections.abc import Mapping

import numpy as np
from sklearn.metrics import roc_curve

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Sample
from braingrade.methods.bundles import AGE_ALONE, MODEL
from braingrade.reports.charts import BLACK, BLUE, GREY, ORANGE, Chart, Trace

DIAGONAL = Trace("dashed", [0, 1], [0, 1], "#c8ccd2")
PEOPLE_PER_BIN, MAX_BINS = 15, 10
COLOURS = {MODEL: BLUE, AGE_ALONE: GREY}
OTHER_COLOURS = (ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", BLACK)


def accuracy_charts(
    probabilities: Mapping[str, Floats], sample: Sample, patient: str
) -> list[Chart]:
    """Every predictor's ROC curve, and the model's calibration. NaN stands for no answer."""
    others = (name for name in probabilities if name not in COLOURS)
    colours, curves = COLOURS | dict(zip(others, OTHER_COLOURS, strict=False)), []
    for name, values in probabilities.items():
        own = sample[known := ~np.isnan(values)]
        if all(own.people_per_class()):
            x, y, _ = roc_curve(own.is_patient, values[known], sample_weight=own.person_weights())
            curves.append(Trace("line", x, y, colours.get(name, GREY), name))
    curves.sort(key=lambda curve: curve.label == MODEL)  # so that no baseline hides it
    known = ~np.isnan(probabilities[MODEL])
    x, y = calibration_curve(probabilities[MODEL][known], sample[known])
    reliability = [DIAGONAL, Trace("line", x, y), Trace("points", x, y)]
    return [
        Chart("ROC", "1 − specificity", "Sensitivity", [DIAGONAL, *curves]),
        Chart("Calibration at even odds", "Probability", f"Share of {patient}", reliability),
    ]


def calibration_curve(values: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The mean probability and the share of patients, in bins of equally many scans."""
    weights = sample.balanced_weights()
    count = int(np.clip(sum(sample.people_per_class()) // PEOPLE_PER_BIN, 2, MAX_BINS))
    bins = np.array_split(np.argsort(values, kind="stable"), count)
    x, y = (
        [np.average(v[rows], weights=weights[rows]) for rows in bins]
        for v in (values, sample.is_patient)
    )
    return np.array(x), np.array(y)
