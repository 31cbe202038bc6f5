"""Fit the linear classifiers: the readout, and the paper's SVM."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from torch import nn

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Sample
from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.segmentation.labels import LABELS, swap_sides

READOUT_PENALTY, SVM_C = 2.0, 0.01
MIN_GAIN = 0.05
STEADINESS = 2.0  # a change between scanners costs about ten times as much as one between people


def fit_linear(
    member: nn.Module, graph: GraphBuilder, versions: Sequence[Measures], sample: Sample
) -> None:
    """``versions`` holds the scans' measures, and then those of their copies."""
    x = np.stack([graph.features(each).flatten(1).double().numpy() for each in versions])
    centre, spread = _moments(x[0], sample.person_weights())
    z = (x - centre) / spread
    if graph.settings.classifier == "svm":
        basis, model = np.eye(len(centre)), LinearSVC(C=SVM_C, max_iter=10_000, random_state=0)
    else:
        basis, model = readout_basis(z, sample, graph), LogisticRegression(alpha=READOUT_PENALTY)
    weights = np.tile(sample.balanced_weights(), len(z)) / len(z)
    model.fit(np.concatenate(z) @ basis, np.tile(sample.is_patient, len(z)), weights)
    weight = basis @ model.coef_[0] / spread
    bias = model.intercept_ - weight @ centre
    state = {"layers.0.weight": torch.tensor(weight[None]), "layers.0.bias": torch.tensor(bias)}
    member.load_state_dict(state)


def readout_basis(z: Floats, sample: Sample, graph: GraphBuilder) -> Floats:
    """A linear map of the features ``(versions, N, features)``, which holds the readout's priors.

    The ridge penalty is applied after it, and so shrinks least what it scales up most.
    """
    is_age = np.resize([feature == "age" for feature in graph.settings.features], z.shape[-1])
    age = is_age / max(is_age.sum(), 1)
    basis = (_both_sides(graph) if graph.settings.mirror else np.eye(len(age)))[:, ~is_age]
    basis = basis - np.outer(age, _age_slopes(z[0] @ basis, z[0] @ age, sample))
    basis = basis / _moments(z[0] @ basis, sample.person_weights())[1]
    basis = np.column_stack([basis * _relevance(z[0] @ basis, sample), age])
    return _steadied(basis, z[1:] - z[0], sample)


def _moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centre = np.average(x, 0, weights)
    return centre, np.sqrt(np.average((x - centre) ** 2, 0, weights)) + 1e-3


def _both_sides(graph: GraphBuilder) -> Floats:
    """Adds to each feature that of the same structure on the other side."""
    labels = torch.tensor(LABELS, dtype=torch.uint8)[graph.nodes]
    pairs = (labels[:, None] == labels) | (labels[:, None] == swap_sides(labels))
    return np.kron(pairs.numpy(), np.eye(len(graph.settings.features)))


def _age_slopes(x: Floats, age: Floats, sample: Sample) -> Floats:
    """Each feature's change with age within the classes. That part says nothing of disease."""
    root = np.sqrt(sample.person_weights())[:, None]
    design = np.column_stack([age, sample.is_patient, ~sample.is_patient])
    return np.asarray(np.linalg.lstsq(design * root, x * root, rcond=1e-3)[0][0])


def _relevance(z: Floats, sample: Sample) -> Floats:
    """A scale for each standardised feature, which grows with its t statistic over people."""
    weights, classes = sample.person_weights(), (~sample.is_patient, sample.is_patient)
    controls, patients = (np.average(z[rows], 0, weights[rows]) for rows in classes)
    error = np.sqrt(sum(1 / weights[rows].sum() for rows in classes))
    gain = (np.abs(patients - controls) / error - 1).clip(min=MIN_GAIN)
    # Otherwise dozens of gyri that shrink together would outvote one hippocampus.
    gain = gain / np.sqrt(_redundancy(z, weights))
    return np.asarray(gain / max(np.linalg.norm(gain), 1e-9))


def _redundancy(z: Floats, weights: Floats) -> Floats:
    """How many of the standardised features say the same as each one, itself included."""
    centred = z - np.average(z, 0, weights)
    correlation = (centred.T * weights) @ centred / weights.sum()
    return np.asarray((correlation**2).sum(0).clip(min=1))


def _steadied(basis: Floats, drift: Floats, sample: Sample) -> Floats:
    """Adds to the penalty the squared change in log-odds from each scan to its copies."""
    if not len(drift):
        return basis
    scaled = np.concatenate(drift * np.sqrt(sample.person_weights() / len(drift))[:, None]) @ basis
    sizes, directions = np.linalg.eigh(scaled.T @ scaled)
    return np.asarray(basis @ directions / np.sqrt(1 + STEADINESS / READOUT_PENALTY * sizes))
