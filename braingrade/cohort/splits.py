"""Splits by person, stratified by class and age."""

from collections.abc import Sequence

import numpy as np

from braingrade.cohort.sample import Rows, Sample
from braingrade.runtime.errors import CohortError

Split = tuple[Rows, Rows]  # training rows, held-out rows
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


def balanced_split(sample: Sample, seed: int) -> tuple[Split, Split]:
    """The paper's 80/20 split: (controls, patients) for training, and the same for validation.

    The larger class is thinned to the size of the smaller on each side.
    """
    rng = np.random.default_rng(seed)

    def balance(rows: Rows) -> Split:
        controls, patients = (rng.permutation(rows[sample.is_patient[rows] == c]) for c in (0, 1))
        size = min(len(controls), len(patients))
        return controls[:size], patients[:size]

    folds = stratified_folds(sample, VALIDATION_FOLDS, seed)
    training, validation = next(f for f in folds if all(sample[f[1]].people_per_class()))
    return balance(training), balance(validation)


def checked(sample: Sample, split: Split) -> Split:
    """The guard against leakage that every split passes."""
    shared = set(sample.person[split[0]]) & set(sample.person[split[1]])
    if shared:
        raise CohortError(f"{len(shared)} people are on both sides of a split.")
    return split


def _split(sample: Sample, held_out: np.typing.NDArray[np.bool_]) -> Split:
    return checked(sample, (np.flatnonzero(~held_out), np.flatnonzero(held_out)))
