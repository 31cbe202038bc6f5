"""Scores to probabilities."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from braingrade.cohort.sample import Sample

Floats = NDArray[np.float64]


def logistic_line(scores: Floats, targets: Floats, weights: Floats) -> Floats:
    """Slope and intercept ``(..., 2)`` of a logistic regression, for each row of weights."""
    scale = float(scores.std()) or 1.0
    design = np.stack([(scores - scores.mean()) / scale, np.ones_like(scores)], 1)
    line = np.zeros((*weights.shape[:-1], 2))
    for _ in range(25):
        p = expit(line @ design.T)
        curvature = np.einsum(
            "...n,ni,nj->...ij", weights * p * (1 - p), design, design, optimize=True
        )
        gradient = (weights * (targets - p)) @ design
        step = np.linalg.solve(curvature + 1e-9 * np.eye(2), gradient[..., None])[..., 0]
        line += step
        if np.abs(step).max() < 1e-8:
            break
    slope = line[..., 0] / scale
    return np.stack([slope, line[..., 1] - slope * scores.mean()], -1)


def fit_calibration(scores: Floats, sample: Sample) -> tuple[float, float]:
    """Platt's scaling of held-out scores to log-odds at a prevalence of 50%.

    His softened targets keep the odds finite when the classes separate. A score that runs the
    wrong way is noise, so it gets even odds, and is not turned around.
    """
    doubt = 1 / (min(sample.people_per_class()) + 2)
    targets = np.where(sample.is_patient, 1 - doubt, doubt)
    slope, intercept = logistic_line(scores, targets, sample.balanced_weights())
    return (float(slope), float(intercept)) if slope > 0 else (0.0, 0.0)


def probability(log_odds: float, prevalence: float = 0.5) -> float:
    """Bayes' rule, from log-odds at a prevalence of 50% to a probability at another."""
    return float(expit(log_odds + math.log(prevalence / (1 - prevalence))))
