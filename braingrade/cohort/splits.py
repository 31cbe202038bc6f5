"""Splits by person, stratified by class and age."""

from collections.abc import Sequence

import numpy as np

from braingrade.cohort.sample import Rows, Sample
from braingrade.runtime.errors import CohortError

Split = tuple[Rows, Rows]  # training rows, held-out rows
People = list[Rows]  # each person's rows
Classes = tuple[People, People]  # controls, patients
VALIDATION_FOLDS = 5  # one fifth validates


def stratified_folds(sample: Sample, count: int, seed: int) -> list[Split]:
    """Deal people to folds, class by class in order of age, shuffling within each round."""
    rng = np.random.default_rng(seed)
    people, first = np.unique(sample.person, return_index=True)
    ever_patient = np.isin(people, sample.person[sample.is_patient])
    fold_of = np.zeros(people.max() + 1, dtype=int)
    dealt = 0
    for group in (ever_patient, ~ever_patient):
        ages = np.nan_to_num(sample.age[first][group])
        by_age = people[group][np.lexsort((rng.random(len(ages)), ages))]
        for start in range(0, len(by_age), count):
            hand = rng.permutation(by_age[start : start + count])
            fold_of[hand] = (dealt + np.arange(len(hand))) % count
            dealt += len(hand)
    return [_split(sample, fold_of[sample.person] == fold) for fold in range(count)]


def site_folds(sample: Sample, sites: Sequence[str]) -> list[Split]:
    """Hold out each site in turn, with whoever was scanned there kept out of training."""
    folds = []
    for site in sorted(set(sites)):
        held_out = np.array(sites) == site
        visitors = np.isin(sample.person, sample.person[held_out])
        folds.append(checked(sample, (np.flatnonzero(~visitors), np.flatnonzero(held_out))))
    return folds


def people_by_class(sample: Sample, rows: Rows | None = None) -> Classes:
    """Each person's rows, among ``rows`` if given. Someone who converts is in both classes."""
    rows = np.arange(len(sample)) if rows is None else rows
    controls, patients = (
        [own[sample.person[own] == person] for person in np.unique(sample.person[own])]
        for own in (rows[~sample.is_patient[rows]], rows[sample.is_patient[rows]])
    )
    return controls, patients


def validation_split(sample: Sample, seed: int) -> Split:
    """80% of the people for training, and 20% of them, from both classes, for validation."""
    folds = stratified_folds(sample, VALIDATION_FOLDS, seed)
    return next(fold for fold in folds if all(sample[fold[1]].people_per_class()))


def balanced_split(sample: Sample, seed: int) -> tuple[Classes, Classes]:
    """The paper's validation split, with as many controls as patients on each side."""
    rng = np.random.default_rng(seed)

    def balance(rows: Rows) -> Classes:
        classes = people_by_class(sample, rows)
        size = min(map(len, classes))
        controls, patients = ([c[i] for i in rng.permutation(len(c))[:size]] for c in classes)
        return controls, patients

    training, validation = validation_split(sample, seed)
    return balance(training), balance(validation)


def checked(sample: Sample, split: Split) -> Split:
    """The guard against leakage that every split passes."""
    shared = set(sample.person[split[0]]) & set(sample.person[split[1]])
    if shared:
        raise CohortError(f"{len(shared)} people are on both sides of a split.")
    return split


def _split(sample: Sample, held_out: np.typing.NDArray[np.bool_]) -> Split:
    return checked(sample, (np.flatnonzero(~held_out), np.flatnonzero(held_out)))
