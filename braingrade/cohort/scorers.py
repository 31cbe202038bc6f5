"""Simple predictors, cross-validated and calibrated."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from braingrade.cohort.calibration import Floats, fit_calibration
from braingrade.cohort.sample import Rows, Sample
from braingrade.cohort.splits import Split, stratified_folds

CALIBRATION_FOLDS = 5
Scorer = Callable[[Rows, Rows], Floats]  # fits on the first rows, and scores the second


def out_of_fold(
    scorer: Scorer, sample: Sample, folds: Sequence[Split], usable: NDArray[np.bool_]
) -> Floats:
    """Log-odds for every usable scan; NaN where its fold has too few people to fit on."""
    log_odds = np.full(len(sample), np.nan)
    for training, held_out in ((a[usable[a]], b[usable[b]]) for a, b in folds):
        if len(held_out) and min(sample[training].people_per_class()) >= CALIBRATION_FOLDS:
            log_odds[held_out] = _calibrated(scorer, sample, training, held_out)
    return log_odds


def age_alone(sample: Sample, folds: Sequence[Split]) -> Floats:
    scorer = logistic(sample.age[:, None], sample, 1.0)
    return out_of_fold(scorer, sample, folds, ~np.isnan(sample.age))


def _calibrated(scorer: Scorer, sample: Sample, training: Rows, held_out: Rows) -> Floats:
    scores = np.zeros(len(training))
    for fit, left_out in stratified_folds(sample[training], CALIBRATION_FOLDS, seed=0):
        scores[left_out] = scorer(training[fit], training[left_out])
    slope, intercept = fit_calibration(scores, sample[training])
    return slope * scorer(training, held_out) + intercept


def logistic(features: Floats, sample: Sample, penalty: float) -> Scorer:
    def score(fit: Rows, rows: Rows) -> Floats:
        model = make_pipeline(StandardScaler(), LogisticRegression(alpha=penalty))
        weights = sample[fit].balanced_weights()
        model.fit(features[fit], sample.is_patient[fit], logisticregression__sample_weight=weights)
        return np.asarray(model.decision_function(features[rows]))

    return score
