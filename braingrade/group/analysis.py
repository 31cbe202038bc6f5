"""Every analysis of one version of a model or segmenter."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.cohort.group_differences import MIN_PEOPLE
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group import accuracy, maps, patterns, statistics
from braingrade.group.design import Contrast
from braingrade.group.result_sets import ResultSet


@dataclass(frozen=True)
class Analysis:
    result_set: ResultSet
    contrast: Contrast | None  # the two groups that the maps and statistics compare
    accuracies: list[accuracy.Accuracy]
    maps: dict[str, maps.Map]
    statistics: pd.DataFrame
    connectivity: Floats | None
    embedding: patterns.Embedding | None
    changes: pd.DataFrame
    notes: list[str]


def analyse(
    result_set: ResultSet,
    contrasts: list[Contrast],
    covariates: pd.DataFrame,
    phenotypes: Phenotypes,
    threads: int,
) -> Analysis:
    contrast = next(iter(contrasts), None)
    compared, connectivity = pd.DataFrame(), None
    notes = [note for each in contrasts for note in _limits(result_set, each)]
    if (
        contrast
        and min((labelled := result_set.labelled(contrast.labels))[1].people_per_class())
        >= MIN_PEOPLE
    ):
        compared = statistics.structure_statistics(*labelled, covariates)
        connectivity = statistics.connectivity_difference(*labelled)
        if len(compared) and compared["p"].isna().all():
            notes.append(
                f"{result_set.name}: no structure could be tested. Too few people have all "
                "covariates, or the covariates alone tell the groups apart. See --covariates."
            )
    scored = [accuracy.score(result_set, each) for each in contrasts if result_set.models]
    return Analysis(
        result_set,
        contrast,
        [each for each in scored if each],
        maps.mean_maps(result_set, contrast, threads) if result_set.models else {},
        compared,
        connectivity,
        patterns.embed(result_set, contrast) if "grade" in result_set.measures else None,
        patterns.changes_per_year(result_set, phenotypes),
        notes,
    )


def _limits(result_set: ResultSet, contrast: Contrast) -> list[str]:
    notes = []
    if seen := result_set.seen_people(contrast.labels):
        notes.append(
            f"{result_set.name}: {seen} people were in its training and have no out-of-fold "
            f"result, so they are left out of {contrast.name}."
        )
    part, sample = result_set.labelled(contrast.labels)
    if part.models and (unanswered := int(np.isnan(part.probabilities()).sum())):
        notes.append(
            f"{result_set.name}: {unanswered} scans have no probability, so they are not in the "
            f"metrics of {contrast.name}. predictions.tsv says why."
        )
    if min(counts := sample.people_per_class()) < MIN_PEOPLE:
        sizes = " and ".join(
            f"{n} {name}" for n, name in zip(counts, contrast.classes, strict=True)
        )
        notes.append(
            f"{result_set.name}: the groups are too small to compare. There are {sizes}, "
            f"and each needs {MIN_PEOPLE} people."
        )
    return notes
