"""Fit the classifier: the sum of a few structures, from which the data may depart."""

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.volumes.model import VolumesModel, features
from braingrade.methods.volumes.settings import VolumesSettings
from braingrade.runtime.errors import SettingsError
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norms import Floats


def fit_volumes(z: Floats, sample: Sample, settings: VolumesSettings, seed: int) -> VolumesModel:
    """From z-scores ``(scans, 133)``. The freedom and the calibration come from held-out scores."""
    if unknown := set(settings.signature) - set(LABELS):
        raise SettingsError(f"The signature holds {min(unknown)}, which is no BrainCOLOR label.")
    signature = np.isin(LABELS, settings.signature)
    scores = np.zeros((len(settings.freedoms), len(sample)))
    for fit, left_out in stratified_folds(sample, settings.inner_folds, seed):
        for row, freedom in enumerate(settings.freedoms):
            model = _regress(z[fit], sample[fit], signature, freedom)
            scores[row, left_out] = model.log_odds(z[left_out])
    likelihoods = log_expit(np.where(sample.is_patient, scores, -scores))
    best = int((likelihoods @ sample.balanced_weights()).argmax())
    slope, intercept = fit_calibration(scores[best], sample)
    model = _regress(z, sample, signature, settings.freedoms[best])
    return VolumesModel(slope * model.weights, slope * model.intercept + intercept)


def _regress(
    z: Floats, sample: Sample, signature: np.typing.NDArray[np.bool_], freedom: float
) -> VolumesModel:
    """Under a ridge penalty of 1, a feature's scale is the prior SD of its weight."""
    basis = np.column_stack([signature, freedom * np.eye(len(LABELS))])
    fitted = LogisticRegression(max_iter=1000)
    fitted.fit(features(z) @ basis, sample.is_patient, sample.balanced_weights())
    return VolumesModel(basis @ fitted.coef_[0], float(fitted.intercept_[0]))
