"""Fit and calibrate a classifier on out-of-fold grades."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from torch import nn

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.grading.graph_classifier.classifier import LINEAR_KINDS, MEMBERS, Classifier
from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.methods.grading.settings import GradingSettings
from braingrade.runtime.optimisers import train_until_stale

LEARNING_RATE, BATCH_SIZE = 3e-4, 8
READOUT_C, SVM_C = 0.5, 0.01
Rows = NDArray[np.intp]


def fit_classifier(
    settings: GradingSettings,
    nodes: torch.Tensor,
    measures: Measures,
    sample: Sample,
    seed: int,
    members: int = MEMBERS,
) -> Classifier:
    """Each member leaves out a fifth of the people, whose scores then set the calibration.

    With fewer than five members, too few are left out, and scores stay uncalibrated.
    """
    torch.manual_seed(seed)
    classifier = Classifier(settings, nodes, members)
    classifier.graph.fit(measures)
    scores = np.zeros(len(sample))
    folds = stratified_folds(sample, MEMBERS, seed)
    for member, (fit, left_out) in zip(classifier.members, folds, strict=False):
        if settings.classifier in LINEAR_KINDS:
            _fit_linear(member, classifier.graph, measures[fit], sample[fit])
        else:
            _fit_network(member, classifier.graph, measures, sample, (fit, left_out))
        scores[left_out] = classifier.score(member, measures[left_out]).numpy()
    if members == MEMBERS:
        classifier.calibration.copy_(torch.tensor(fit_calibration(scores, sample)))
    return classifier.eval()


def _fit_linear(member: nn.Module, graph: GraphBuilder, measures: Measures, sample: Sample) -> None:
    x = graph.features(measures).double().numpy()
    centre, spread = x.mean(0), x.std(0) + 1e-3
    z = (x - centre) / spread
    if graph.settings.classifier == "svm":
        gain, model = np.ones_like(centre), LinearSVC(C=SVM_C, max_iter=10_000, random_state=0)
    else:
        gain, model = _relevance(z, sample, graph.settings), LogisticRegression(C=READOUT_C)
    model.fit((z * gain).reshape(len(z), -1), sample.is_patient, sample.balanced_weights())
    weight = model.coef_[0] * (gain / spread).ravel()
    bias = model.intercept_ - weight @ centre.ravel()
    state = {"layers.0.weight": torch.tensor(weight[None]), "layers.0.bias": torch.tensor(bias)}
    member.load_state_dict(state)


def _relevance(
    z: NDArray[np.float64], sample: Sample, settings: GradingSettings
) -> NDArray[np.float64]:
    """A scale for each feature, so that the ridge penalty shrinks discriminative ones less.

    Age is exempt: in a matched cohort it says nothing alone, yet it explains normal atrophy.
    """
    patients, controls = z[sample.is_patient], z[~sample.is_patient]
    error = np.sqrt(1 / len(patients) + 1 / len(controls))
    is_age = np.array([feature == "age" for feature in settings.features])
    gain = (np.abs(patients.mean(0) - controls.mean(0)) / error - 1).clip(min=0.05) * ~is_age
    return np.where(is_age, len(z[0]) ** -0.5, gain / max(np.linalg.norm(gain), 1e-9))


def _fit_network(
    member: nn.Module,
    graph: GraphBuilder,
    measures: Measures,
    sample: Sample,
    split: tuple[Rows, Rows],
) -> None:
    fit, left_out = map(torch.from_numpy, split)
    x = graph.features(measures)
    target = torch.from_numpy(sample.is_patient).float()
    weights = torch.from_numpy(sample.balanced_weights()).float()
    optimiser = torch.optim.Adam(member.parameters(), LEARNING_RATE)

    def loss(rows: torch.Tensor) -> torch.Tensor:
        logits = member(x[rows], graph.edges(measures[rows]))
        return F.binary_cross_entropy_with_logits(
            logits, target[rows], weights[rows], reduction="sum"
        )

    def run_epoch() -> None:
        for rows in fit[torch.randperm(len(fit))].split(BATCH_SIZE):
            optimiser.zero_grad()
            (loss(rows) / len(rows)).backward()
            optimiser.step()

    def validation_loss() -> float:
        return sum(float(loss(rows)) for rows in left_out.split(BATCH_SIZE))

    epochs, patience = graph.settings.classifier_epochs, graph.settings.patience
    train_until_stale(member, run_epoch, validation_loss, epochs, patience)
