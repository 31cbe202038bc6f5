"""Refuse a training that cannot work before any computing, and warn of confounds."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from braingrade import __version__
from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import Split, site_folds, stratified_folds
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.methods import bundles
from braingrade.runtime.errors import CohortError, SettingsError
from braingrade.runtime.files import hash_of
from braingrade.training.config import TrainingConfig

MIN_PER_CLASS = 8  # on the training side of every fold
SIGNIFICANT = 0.05
METRICS = "metrics.tsv"
UNFINISHED = ".unfinished"  # marks a bundle's folder while it is being written


def outer_folds(
    scans: Sequence[LabelledScan], sample: Sample, config: TrainingConfig
) -> list[Split]:
    """The evaluation's folds, if there are enough people for them."""
    evaluation = config.evaluation
    needed = max(MIN_PER_CLASS, config.settings.inner_folds)
    _require(sample, max(needed, evaluation.folds), "the cohort")
    if evaluation.hold_out == "site":
        sites = [item.site for item in scans if item.site is not None]
        if len(sites) < len(scans) or len(set(sites)) < 2:
            raise CohortError(
                f"Holding out sites needs two sites or more, and a site for every scan; "
                f"{len(scans) - len(sites)} scans have none, and there are {len(set(sites))} sites."
            )
        folds = site_folds(sample, sites)
    else:
        folds = stratified_folds(sample, evaluation.folds, config.seed) if evaluation.folds else []
    for training, _ in folds:
        _require(sample[training], needed, "the training side of a fold")
        _require_ages(sample[training], config)
    _require_ages(sample, config)
    return folds


def request_hash(scans: Sequence[LabelledScan], *settings: object) -> str:
    rows = sorted(str((s.scan.source, s.is_patient, s.scan.age, s.scan.sex, s.site)) for s in scans)
    return hash_of(__version__, settings, rows)


def alphanumeric(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]", "", text)


def model_name(model_out: Path) -> str:
    name = alphanumeric(model_out.resolve().name)
    if not name:
        raise SettingsError(f"A model is named after its folder, but {model_out} has no letters.")
    return name


def check_model_folder(model_out: Path, request: str) -> None:
    """Never replace another model, or write among files that are not a bundle's."""
    model_name(model_out)
    if not model_out.exists():
        return
    if (model_out / bundles.MANIFEST).exists():
        if bundles.read_manifest(model_out).request_hash != request:
            raise SettingsError(
                f"{model_out} holds another model. Remove it, or name a new folder."
            )
    elif not (model_out / UNFINISHED).exists() and (
        not model_out.is_dir() or any(model_out.glob("[!.]*"))
    ):
        raise SettingsError(f"{model_out} is not an empty folder. Name a new one for the model.")


def check_same_images(model_out: Path, preprocessed: Sequence[PreprocessingRecord]) -> None:
    """The same command on other images, or on another recipe's, would replace the model too."""
    if not (model_out / bundles.MANIFEST).exists():
        return
    stored = bundles.read_manifest(model_out)
    given = {each.source_fingerprint for each in preprocessed}, preprocessed[0].preprocessing
    if (set(stored.fingerprints), stored.preprocessing[0]) != given:
        raise SettingsError(
            f"{model_out} holds a model of other images. Remove it, or name a new folder."
        )


def check_one_recipe(preprocessed: Sequence[PreprocessingRecord]) -> None:
    if len({each.preprocessing for each in preprocessed}) > 1:
        raise CohortError(
            "The derivatives mix the fast and ants recipes. Choose one with --preproc."
        )


def confounds(scans: Sequence[LabelledScan], sample: Sample) -> list[str]:
    """Differences between the classes that a model could learn in place of the disease."""
    first = np.unique(sample.person * 2 + sample.is_patient, return_index=True)[1]
    people, found = sample[first], []
    ages = [people.age[(people.is_patient == c) & ~np.isnan(people.age)] for c in (False, True)]
    if min(map(len, ages)) > 1 and (p := stats.mannwhitneyu(*ages).pvalue) < SIGNIFICANT:
        found.append(
            f"The classes differ in age ({ages[0].mean():.1f} and {ages[1].mean():.1f} years, "
            f"p = {p:.2g})."
        )
    firsts = [scans[row] for row in first.tolist()]
    traits = {"sex": [each.scan.sex for each in firsts], "site": [each.site for each in firsts]}
    for name, values in traits.items():
        table = pd.crosstab(pd.Series(values, dtype=object), people.is_patient)
        if min(table.shape) > 1 and (p := stats.chi2_contingency(table).pvalue) < SIGNIFICANT:
            found.append(f"The classes differ in {name} (p = {p:.2g}).")
    ids = Counter(
        person
        for person, _ in {
            (p, s.scan.participant) for p, s in zip(sample.person, scans, strict=True)
        }
    )
    if copies := sum(count > 1 for count in ids.values()):
        found.append(
            f"{copies} images appear under several IDs; each such group counts as one person."
        )
    return found


def _require(sample: Sample, needed: int, where: str) -> None:
    controls, patients = sample.people_per_class()
    if min(controls, patients) < needed:
        raise CohortError(
            f"Too few people: {where} has {controls} in the first class and {patients} in the "
            f"second, and needs {needed} in each."
        )


def _require_ages(sample: Sample, config: TrainingConfig) -> None:
    if config.settings.needs_age:
        _require(sample[~np.isnan(sample.age)], MIN_PER_CLASS, "the part with a known age")
