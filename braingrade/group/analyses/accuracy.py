"""A model's classification metrics in this dataset, with age alone as a baseline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_curve

from braingrade.cohort.calibration import Floats
from braingrade.cohort.classes import reverses
from braingrade.cohort.metrics import metrics_table
from braingrade.cohort.sample import Sample
from braingrade.cohort.scorers import age_alone
from braingrade.cohort.splits import stratified_folds
from braingrade.group.design.predictor import MIN_PEOPLE, Contrast
from braingrade.group.result_sets import ResultSet
from braingrade.methods.bundles import AGE_ALONE, MODEL

AGE_FOLDS = 5


@dataclass(frozen=True)
class Accuracy:
    contrast: Contrast
    sample: Sample
    probabilities: dict[str, Floats]  # by predictor
    metrics: pd.DataFrame


def score(result_set: ResultSet, contrast: Contrast) -> Accuracy | None:
    """Metrics overall, by site and by sex. None if a class has too few usable probabilities."""
    answered = result_set[np.flatnonzero(~np.isnan(result_set.probabilities()))]
    part, sample = answered.labelled(contrast.labels)
    if min(sample.people_per_class()) < MIN_PEOPLE:
        return None
    own = part.probabilities()
    probabilities = {
        MODEL: 1 - own if reverses(contrast.classes, result_set.stored.classes) else own,
        AGE_ALONE: expit(age_alone(sample, stratified_folds(sample, AGE_FOLDS, seed=0))),
    }
    labelled = [contrast.labels[scan] for scan in part.scans]
    subgroups = {("all", "all"): np.ones(len(sample), bool)}
    traits = {"site": [item.site for item in labelled], "sex": [item.scan.sex for item in labelled]}
    for trait, values in traits.items():
        for level in sorted(set(filter(None, values))):
            subgroups[trait, level] = np.array([value == level for value in values])
    tables = {
        (*subgroup, predictor): metrics_table(values[rows], sample[rows])
        for subgroup, rows in subgroups.items()
        for predictor, values in probabilities.items()
        if min(sample[rows & ~np.isnan(values)].people_per_class()) >= MIN_PEOPLE
    }
    metrics = pd.concat(tables, names=["by", "level", "predictor"]).reset_index(level=[0, 1, 2])
    heads = pd.DataFrame(result_set.names | {"contrast": contrast.name}, range(len(metrics)))
    metrics = heads.join(metrics.reset_index(drop=True).round(4))
    return Accuracy(
        contrast,
        sample,
        probabilities,
        metrics.assign(left_out_as_seen=result_set.seen_people(contrast.labels)),
    )


def roc_table(scored: Accuracy) -> pd.DataFrame:
    """The corners of each predictor's curve. Each person counts once."""
    curves = []
    for predictor, values in scored.probabilities.items():
        sample = scored.sample[known := ~np.isnan(values)]
        if all(sample.people_per_class()):
            weights = sample.person_weights()
            x, y, _ = roc_curve(sample.is_patient, values[known], sample_weight=weights)
            curves.append(
                pd.DataFrame({"predictor": predictor, "false_positive_rate": x, "sensitivity": y})
            )
    return pd.concat(curves)
