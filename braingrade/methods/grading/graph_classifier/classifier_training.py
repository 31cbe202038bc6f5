"""Fit and calibrate a classifier on out-of-fold grades."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import stratified_folds, validation_split
from braingrade.methods.grading.graph_classifier.classifier import LINEAR_KINDS, MEMBERS, Classifier
from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.methods.grading.graph_classifier.linear_training import fit_linear
from braingrade.methods.grading.settings import GradingSettings
from braingrade.runtime.optimisers import train_until_stale

LEARNING_RATE, BATCH_SIZE = 3e-4, 8


def fit_classifier(
    settings: GradingSettings,
    nodes: torch.Tensor,
    versions: Sequence[Measures],
    sample: Sample,
    seed: int,
    members: int = MEMBERS,
) -> Classifier:
    """``versions`` holds the scans' measures, and then those of any copies from other scanners.

    Each member leaves out a fifth of the people, whose scores set the calibration and nothing
    else. With fewer than five members, too few are left out, and scores stay uncalibrated.
    """
    torch.manual_seed(seed)
    classifier = Classifier(settings, nodes, members)
    classifier.graph.fit(versions[0], sample.person_weights())
    fit_member = fit_linear if settings.classifier in LINEAR_KINDS else _fit_network
    scores = np.zeros(len(sample))
    folds = stratified_folds(sample, MEMBERS, seed)
    for member, (fit, left_out) in zip(classifier.members, folds, strict=False):
        fit_member(member, classifier.graph, [each[fit] for each in versions], sample[fit])
        scores[left_out] = classifier.score(member, versions[0][left_out]).numpy()
    if members == MEMBERS:
        classifier.calibration.copy_(torch.tensor(fit_calibration(scores, sample)))
    return classifier.eval()


def _fit_network(
    member: nn.Module, graph: GraphBuilder, versions: Sequence[Measures], sample: Sample
) -> None:
    """A fifth of the people given are kept aside to stop the training."""
    measures, sample = Measures.join(versions), sample[np.tile(range(len(sample)), len(versions))]
    fit, left_out = map(torch.from_numpy, validation_split(sample, int(torch.randint(2**31, ()))))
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
