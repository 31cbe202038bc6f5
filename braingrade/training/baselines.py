"""What a model has to beat: age alone, structure volumes, and a voxel-wise linear SVM."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.svm import SVC

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Rows, Sample
from braingrade.cohort.scorers import Scorer, age_alone, logistic, out_of_fold
from braingrade.cohort.splits import Split
from braingrade.imaging.geometry import every
from braingrade.methods.bundles import AGE_ALONE
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.protocol import Tensors
from braingrade.training.study import Study

BLOCK = 128  # scans in memory at once


def baseline_log_odds(study: Study, folds: Sequence[Split]) -> Tensors:
    """Out-of-fold, calibrated log-odds of each baseline, for every scan."""
    sample, rows = study.sample, np.arange(len(study.sample))
    scans = study.inputs(rows, "coarse", CoarseInput)
    volumes = np.log1p(np.stack([scan.volumes.numpy().astype(float) for scan in scans]) / 100)
    svm = _svm(_gram(scans, every(study.coverage(), 2)), sample)
    log_odds = {
        AGE_ALONE: age_alone(sample, folds),
        "structure volumes": out_of_fold(logistic(volumes, sample, 50.0), sample, folds, rows >= 0),
        "voxel-wise SVM": out_of_fold(svm, sample, folds, rows >= 0),
    }
    return {name: torch.from_numpy(values) for name, values in log_odds.items()}


def _svm(gram: Floats, sample: Sample) -> Scorer:
    def score(fit: Rows, rows: Rows) -> Floats:
        model = SVC(kernel="precomputed")
        model.fit(gram[np.ix_(fit, fit)], sample.is_patient[fit], sample[fit].balanced_weights())
        return np.asarray(model.decision_function(gram[np.ix_(rows, fit)]))

    return score


def _gram(scans: Sequence[CoarseInput], mask: torch.Tensor) -> Floats:
    """Inner products of the 2 mm images, block by block."""
    index = mask.flatten().nonzero()[:, 0]
    # Subtracting one scan leaves the SVM unchanged, and reduces float32 rounding error.
    origin = scans[0].image.flatten()[index].float()

    def block(start: int) -> torch.Tensor:
        rows = range(start, min(start + BLOCK, len(scans)))
        return torch.stack([scans[row].image.flatten()[index] - origin for row in rows])

    starts = range(0, len(scans), BLOCK)
    rows = (torch.cat([left @ block(j).T for j in starts], 1) for left in map(block, starts))
    return torch.cat(list(rows)).double().numpy()
