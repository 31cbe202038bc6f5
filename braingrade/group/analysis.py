"""Every analysis of one version of a model or segmenter."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.group.analyses import accuracy, changes, maps, patterns
from braingrade.group.analyses.connectivity import connectivity_difference
from braingrade.group.analyses.rates import group_rates
from braingrade.group.analyses.statistics import structure_statistics
from braingrade.group.analyses.voxelwise import VoxelTest, voxel_tests
from braingrade.group.design.predictor import MIN_PEOPLE, Contrast
from braingrade.group.design.study import Study
from braingrade.group.options import GroupOptions
from braingrade.group.result_sets import ResultSet
from braingrade.runtime.tasks import available_cores


@dataclass(frozen=True)
class Analysis:
    result_set: ResultSet
    contrast: Contrast | None  # the two groups that the mean maps and the connectivity compare
    accuracies: list[accuracy.Accuracy]
    maps: dict[str, maps.Map]
    statistics: pd.DataFrame
    connectivity: Floats | None
    embedding: patterns.Embedding | None
    changes: pd.DataFrame
    rates: pd.DataFrame
    voxel_tests: list[VoxelTest]


def analyse(result_set: ResultSet, study: Study, options: GroupOptions) -> Analysis:
    contrast, threads = study.main_contrast, options.threads or available_cores()
    scored = [accuracy.score(result_set, each) for each in study.contrasts if result_set.models]
    return Analysis(
        result_set,
        contrast,
        [each for each in scored if each],
        maps.mean_maps(result_set, contrast, threads) if result_set.models else {},
        structure_statistics(result_set, study)
        if _can_compare(result_set, study)
        else pd.DataFrame(),
        _connectivity(result_set, contrast),
        patterns.embed(result_set, study) if "grade" in result_set.measures else None,
        changes.changes_per_year(result_set, study),
        group_rates(result_set, study),
        voxel_tests(result_set, study, options) if options.voxelwise else [],
    )


def describe_limits(analysis: Analysis, study: Study, options: GroupOptions) -> Iterator[str]:
    """What could not be done, and who was left out."""
    result_set, tested = analysis.result_set, analysis.statistics
    notes = [note for each in study.contrasts for note in _of_contrast(result_set, each)]
    if study.predictor and not study.classes and (seen := result_set.seen.sum()):
        notes.append(f"{seen} scans are of people in its training, and are not in the statistics.")
    if _can_compare(result_set, study) and (tested.empty or tested["p"].isna().all()):
        notes.append(
            "no structure could be tested. Too few people have all covariates, or the covariates "
            "alone tell the groups apart. See --covariates."
        )
    if len(analysis.changes) and (analysis.rates.empty or analysis.rates["p"].isna().all()):
        notes.append("too few people are followed for the groups' rates. See --covariates.")
    if options.voxelwise and "grade" in result_set.measures and not analysis.voxel_tests:
        notes.append("no voxel could be tested. Too few people are compared, or share no voxel.")
    return (f"{result_set.name}: {note}" for note in notes)


def _can_compare(result_set: ResultSet, study: Study) -> bool:
    """Whether two classes are large enough, or there is a continuous predictor."""
    rows = study.table.loc[result_set.sources][~result_set.seen].dropna(subset="predictor")
    if not result_set.measures or not study.classes:
        return bool(result_set.measures and len(rows))
    return bool((rows.groupby("predictor")["person"].nunique() >= MIN_PEOPLE).sum() > 1)


def _connectivity(result_set: ResultSet, contrast: Contrast | None) -> Floats | None:
    if contrast is None or result_set.models:
        return None
    part, sample = result_set.labelled(contrast.labels)
    large_enough = min(sample.people_per_class()) >= MIN_PEOPLE
    return connectivity_difference(part, sample) if large_enough else None


def _of_contrast(result_set: ResultSet, contrast: Contrast) -> Iterator[str]:
    if seen := result_set.seen_people(contrast.labels):
        yield (
            f"{seen} people were in its training and have no out-of-fold result, so they are left "
            f"out of {contrast.name}."
        )
    part, sample = result_set.labelled(contrast.labels)
    if part.models and (unanswered := int(np.isnan(part.probabilities()).sum())):
        yield (
            f"{unanswered} scans have no probability, so they are not in the metrics of "
            f"{contrast.name}. predictions.tsv says why."
        )
    if min(counts := sample.people_per_class()) < MIN_PEOPLE:
        sizes = " and ".join(
            f"{n} {name}" for n, name in zip(counts, contrast.classes, strict=True)
        )
        yield (
            f"the groups are too small to compare. There are {sizes}, and each needs "
            f"{MIN_PEOPLE} people."
        )
