"""Every analysis of one version of a model or segmenter."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.cohort.comparison import MIN_PEOPLE
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group import accuracy, maps, patterns, statistics
from braingrade.group.design import Contrast
from braingrade.group.series import Series


@dataclass(frozen=True)
class Analysis:
    series: Series
    contrast: Contrast | None  # of its maps and statistics
    accuracies: list[accuracy.Accuracy]
    maps: dict[str, maps.Map]
    statistics: pd.DataFrame
    connectivity: Floats | None
    embedding: patterns.Embedding | None
    changes: pd.DataFrame
    notes: list[str]


def analyse(
    series: Series,
    contrasts: list[Contrast],
    covariates: pd.DataFrame,
    phenotypes: Phenotypes,
    threads: int,
) -> Analysis:
    contrast = next(iter(contrasts), None)
    compared, connectivity = pd.DataFrame(), None
    notes = [note for each in contrasts for note in _limits(series, each)]
    if (
        contrast
        and min((labelled := series.labelled(contrast.labels))[1].people_per_class()) >= MIN_PEOPLE
    ):
        compared = statistics.structure_statistics(*labelled, covariates)
        connectivity = statistics.connectivity_difference(*labelled)
        if len(compared) and compared["p"].isna().all():
            notes.append(
                f"{series.name}: no structure could be tested. Too few people have all covariates, "
                "or the covariates alone tell the groups apart. See --covariates."
            )
    scored = [accuracy.score(series, each) for each in contrasts if series.models]
    return Analysis(
        series,
        contrast,
        [each for each in scored if each],
        maps.mean_maps(series, contrast, threads) if series.models else {},
        compared,
        connectivity,
        patterns.embed(series, contrast) if "grade" in series.measures else None,
        patterns.changes_per_year(series, phenotypes),
        notes,
    )


def _limits(series: Series, contrast: Contrast) -> list[str]:
    notes = []
    if seen := series.seen_people(contrast.labels):
        notes.append(
            f"{series.name}: {seen} people were in its training and have no out-of-fold result, "
            f"so they are left out of {contrast.name}."
        )
    part, sample = series.labelled(contrast.labels)
    if part.models and (unanswered := int(np.isnan(part.probabilities()).sum())):
        notes.append(
            f"{series.name}: {unanswered} scans have no probability, so they are not in the "
            f"metrics of {contrast.name}. predictions.tsv says why."
        )
    if min(counts := sample.people_per_class()) < MIN_PEOPLE:
        sizes = " and ".join(
            f"{n} {name}" for n, name in zip(counts, contrast.classes, strict=True)
        )
        notes.append(
            f"{series.name}: the groups are too small to compare. There are {sizes}, "
            f"and each needs {MIN_PEOPLE} people."
        )
    return notes
