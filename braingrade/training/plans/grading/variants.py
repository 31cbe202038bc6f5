"""Compare features, edges and classifiers on the same folds and the same U-Nets."""

import dataclasses
import itertools
import typing
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import wilcoxon

from braingrade.cohort.calibration import Floats
from braingrade.cohort.metrics import metric_values
from braingrade.cohort.sample import Sample
from braingrade.methods.grading.settings import ClassifierKind, Edges, Feature, GradingSettings
from braingrade.runtime.weights import load_tensors
from braingrade.training.config import TrainingConfig
from braingrade.training.folds import Fold, pooled

METRICS = ("balanced_accuracy", "auc")
WITHOUT_EDGES = ("readout", "svm", "mlp")


def variants(config: TrainingConfig) -> list[GradingSettings]:
    """The configured classifier, then one change at a time, as in the paper's tables 2 to 4."""
    if not config.evaluation.compare:
        return []
    base = typing.cast(GradingSettings, config.settings)
    mixes = [mix for n in (1, 2, 3) for mix in itertools.combinations(typing.get_args(Feature), n)]
    graph = "gcn" if base.classifier in WITHOUT_EDGES else base.classifier
    changed = [
        *(
            dataclasses.replace(base, features=mix)
            for mix in mixes
            if set(mix) != set(base.features)
        ),
        *(dataclasses.replace(base, edges=e, classifier=graph) for e in typing.get_args(Edges)),
        *(dataclasses.replace(base, classifier=kind) for kind in typing.get_args(ClassifierKind)),
    ]
    return list(dict.fromkeys([base, *changed]))


def comparison_path(fold: Fold, variant: GradingSettings) -> Path:
    return fold.path("variant", variant, fold.study.config.evaluation.repeats)


def comparison_table(folds: Sequence[Fold]) -> pd.DataFrame:
    study, rows = folds[0].study, []
    results = {}
    for variant in variants(study.config):
        scores = [load_tensors(comparison_path(fold, variant))["scores"] for fold in folds]
        results[variant] = _per_repeat(pooled(folds, scores), study.sample)
    configured = next(iter(results.values()))
    for variant, values in results.items():
        for metric, own, base in zip(METRICS, values, configured, strict=True):
            rows.append({
                "features": "+".join(variant.features),
                "edges": None if variant.classifier in WITHOUT_EDGES else variant.edges,
                "kind": variant.classifier,
                "metric": metric,
                "mean": own.mean(),
                "sd": own.std(ddof=1),
                "p_better": p_better(own, base),
            })  # fmt: skip
    return pd.DataFrame(rows).round(4)


def p_better(own: Floats, base: Floats) -> float:
    """The paper's one-sided Wilcoxon test over paired repeats."""
    if np.isnan(own - base).any() or np.array_equal(own, base):
        return np.nan
    return float(wilcoxon(own, base, alternative="greater").pvalue)


def _per_repeat(scores: Floats, sample: Sample) -> Floats:
    """``(metrics, repeats)``, over the scans that have a score."""
    known = np.flatnonzero(~np.isnan(scores).any(0))
    if not all(sample[known].people_per_class()):
        return np.full((len(METRICS), len(scores)), np.nan)
    weights = sample[known].person_weights()[None]
    values = [metric_values(expit(repeat[known]), sample[known], weights) for repeat in scores]
    return np.array([[value[metric][0] for value in values] for metric in METRICS])
