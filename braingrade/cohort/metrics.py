"""How well probabilities tell two classes apart, with intervals from resampling people."""

import numpy as np
import pandas as pd
from scipy.special import logit

from braingrade.cohort.calibration import Floats, logistic_line
from braingrade.cohort.sample import Sample

RESAMPLES = 2000
SEPARATED_AUC = 1 - 1e-9


def metric_values(probabilities: Floats, sample: Sample, weights: Floats) -> dict[str, Floats]:
    """Each metric, for each row of ``weights`` ``(R, N)``.

    Calibration is judged at the 50% prevalence that the probabilities assume.
    """
    truth = sample.is_patient
    patients, controls = weights * truth, weights * ~truth
    patients, controls = (w / w.sum(1, keepdims=True) for w in (patients, controls))
    called = probabilities > 0.5
    sensitivity, specificity = patients @ called, controls @ ~called
    auc = _auc(probabilities, patients, controls)
    log_odds = logit(probabilities.clip(1e-6, 1 - 1e-6))
    slope, intercept = logistic_line(log_odds, truth.astype(float), patients + controls).T
    estimable = (np.abs(2 * auc - 1) < SEPARATED_AUC) & (log_odds.std() > 0)
    return {
        "auc": auc,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "accuracy": weights @ (called == truth) / weights.sum(1),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "brier": (patients + controls) @ (probabilities - truth) ** 2 / 2,
        "calibration_slope": np.where(estimable, slope, np.nan),
        "calibration_intercept": np.where(estimable, intercept, np.nan),
    }


def metrics_table(probabilities: Floats, sample: Sample) -> pd.DataFrame:
    """A row for each metric, with its 95% interval. Scans without a probability are left out."""
    known = ~np.isnan(probabilities)
    probabilities, sample = probabilities[known], sample[known]
    controls, patients = sample.people_per_class()
    columns = ["metric", "value", "ci_low", "ci_high", "controls", "patients"]
    if not (controls and patients):
        return pd.DataFrame(columns=columns)
    weights = _whole_and_resampled(sample)
    rows = [
        (name, values[0], *_interval(values[1:]), controls, patients)
        for name, values in metric_values(probabilities, sample, weights).items()
    ]
    return pd.DataFrame(rows, columns=columns)


def auc_difference(own: Floats, other: Floats, sample: Sample) -> tuple[float, float, float]:
    """One predictor's AUC less another's, and its 95% interval from the same resamples."""
    known = ~np.isnan(own + other)
    weights = _whole_and_resampled(sample[known])
    first, second = (metric_values(p[known], sample[known], weights)["auc"] for p in (own, other))
    return float(first[0] - second[0]), *_interval((first - second)[1:])


def _whole_and_resampled(sample: Sample) -> Floats:
    return np.vstack([np.ones(len(sample)), _resample_people(sample)]) * sample.person_weights()


def _interval(values: Floats) -> tuple[float, float]:
    if np.isnan(values).mean() > 0.025:
        return np.nan, np.nan
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)


def _resample_people(sample: Sample) -> Floats:
    """How often each scan's person is drawn, class by class, in each of the resamples."""
    rng = np.random.default_rng(0)
    people, person = np.unique(sample.person, return_inverse=True)
    ever_patient = np.isin(people, sample.person[sample.is_patient])
    counts = np.zeros((RESAMPLES, len(people)))
    for group in (ever_patient, ~ever_patient):
        if size := int(group.sum()):
            counts[:, group] = rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return counts[:, person]


def _auc(probabilities: Floats, patients: Floats, controls: Floats) -> Floats:
    order = np.argsort(probabilities)
    starts = np.unique(probabilities[order], return_index=True)[1]
    above, below = (np.add.reduceat(w[:, order], starts, axis=1) for w in (patients, controls))
    auc: Floats = (above * (below.cumsum(1) - below / 2)).sum(1)
    return auc
