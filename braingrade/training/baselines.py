"""What a model has to beat: age alone, structure volumes, and a voxel-wise linear SVM."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from braingrade.cohort.calibration import Floats, fit_calibration
from braingrade.cohort.sample import Rows, Sample
from braingrade.cohort.splits import Split, stratified_folds
from braingrade.features.coarse import CoarseInput
from braingrade.imaging.geometry import every
from braingrade.models import Tensors
from braingrade.training.study import Study

CALIBRATION_FOLDS = 5
BLOCK = 128  # scans in memory at once
Scorer = Callable[[Rows, Rows], Floats]  # fits on the first rows, and scores the second


def baseline_log_odds(study: Study, folds: Sequence[Split]) -> Tensors:
    """Out-of-fold, calibrated log-odds of each baseline, for every scan."""
    sample, rows = study.sample, np.arange(len(study.sample))
    scans = study.inputs(rows, "coarse", CoarseInput)
    volumes = np.log1p(np.stack([scan.volumes.numpy().astype(float) for scan in scans]) / 100)
    scorers = {
        "age alone": (_logistic(sample.age[:, None], sample, 1.0), ~np.isnan(sample.age)),
        "structure volumes": (_logistic(volumes, sample, 0.02), rows >= 0),
        "voxel-wise SVM": (_svm(_gram(scans, every(study.coverage(), 2)), sample), rows >= 0),
    }
    results = {}
    for name, (scorer, usable) in scorers.items():
        log_odds = np.full(len(rows), np.nan)
        for training, held_out in ((a[usable[a]], b[usable[b]]) for a, b in folds):
            if len(held_out) and min(sample[training].people_per_class()) >= CALIBRATION_FOLDS:
                log_odds[held_out] = _calibrated(scorer, sample, training, held_out)
        results[name] = torch.from_numpy(log_odds)
    return results


def _calibrated(scorer: Scorer, sample: Sample, training: Rows, held_out: Rows) -> Floats:
    scores = np.zeros(len(training))
    for fit, left_out in stratified_folds(sample[training], CALIBRATION_FOLDS, seed=0):
        scores[left_out] = scorer(training[fit], training[left_out])
    slope, intercept = fit_calibration(scores, sample[training])
    return slope * scorer(training, held_out) + intercept


def _logistic(features: Floats, sample: Sample, inverse_penalty: float) -> Scorer:
    def score(fit: Rows, rows: Rows) -> Floats:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=inverse_penalty))
        weights = sample[fit].balanced_weights()
        model.fit(features[fit], sample.is_patient[fit], logisticregression__sample_weight=weights)
        return np.asarray(model.decision_function(features[rows]))

    return score


def _svm(gram: Floats, sample: Sample) -> Scorer:
    def score(fit: Rows, rows: Rows) -> Floats:
        model = SVC(kernel="precomputed")
        model.fit(gram[np.ix_(fit, fit)], sample.is_patient[fit], sample[fit].balanced_weights())
        return np.asarray(model.decision_function(gram[np.ix_(rows, fit)]))

    return score


def _gram(scans: Sequence[CoarseInput], mask: torch.Tensor) -> Floats:
    """Inner products of the 2 mm images, block by block."""
    index = mask.flatten().nonzero()[:, 0]
    # Any origin gives the same SVM; one near the data keeps float32 exact enough.
    origin = scans[0].image.flatten()[index].float()

    def block(start: int) -> torch.Tensor:
        rows = range(start, min(start + BLOCK, len(scans)))
        return torch.stack([scans[row].image.flatten()[index] - origin for row in rows])

    starts = range(0, len(scans), BLOCK)
    rows = (torch.cat([left @ block(j).T for j in starts], 1) for left in map(block, starts))
    return torch.cat(list(rows)).double().numpy()
