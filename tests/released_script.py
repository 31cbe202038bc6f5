"""Run by released.py on the first release's code, so its imports never follow the present one's.

It takes the dataset of slabs, and writes into the current folder.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from braingrade.bundles import BUNDLED_SEGMENTER
from braingrade.files import file_sha256

import braingrade
from braingrade import optimising
from braingrade.segmentation.norms import fit_norms, load_norms

PER_CLASS, FOLDS = 10, 5  # each fold keeps the 8 of each class that training needs
PATCHNET = {"method": "patchnet", "patch_count": 4, "explainer_epochs": 1, "refined_cells": 1}


def clearest_cases(bids):
    """Controls with large hippocampi and patients with small ones, so that a few are enough."""
    people = pd.read_csv(bids / "participants.tsv", sep="\t").dropna(subset="hippocampus_mm3")
    by_size = people.sort_values("hippocampus_mm3").groupby("diagnosis")["participant_id"]
    tables = braingrade.Phenotypes(bids)
    return [
        [
            tables.describe(braingrade.Scan(next(bids.glob(f"{name}/anat/*_T1w.nii.gz"))))
            for name in list(names)[: PER_CLASS + 1]
        ]
        for names in (by_size.get_group("CN")[::-1], by_size.get_group("AD"))
    ]


def train_and_apply(bids):
    controls, patients = clearest_cases(bids)
    unseen = [controls.pop(1), patients.pop(1)]
    cohort = [braingrade.LabelledScan(scan, scan in patients) for scan in controls + patients]
    optimising.MIN_STEPS_PER_EPOCH = 4
    for name, settings in (
        ("oldgrading", {"folds": FOLDS, "epochs": 1}),
        ("oldpatchnet", {"folds": 0, **PATCHNET}),
    ):
        config = braingrade.load_config(preset="quick", **settings)
        braingrade.train(cohort, "out", name, config, work_dir="work")
    for scan in unseen:
        braingrade.process_scan(scan, "out", braingrade.Options(("oldgrading", "oldpatchnet")))
    return [str(scan.path) for scan in unseen]


def fit_and_apply_norms(path):
    """On made-up volumes, which shrink with age and are larger in men."""
    rng, ages, sexes = np.random.default_rng(0), np.linspace(50, 80, 60), ["F", "M"] * 30
    effects = np.outer(ages - 65, rng.normal(0, 0.01, 133)) + np.resize([0, 0.1], 60)[:, None]
    volumes = rng.uniform(500, 20_000, 133) * np.exp(effects + rng.normal(0, 0.1, (60, 133)))
    fit_norms(volumes, ages, sexes, file_sha256(BUNDLED_SEGMENTER)).save(path)
    cases = [
        {"volumes": own, "age": age, "sex": sex, "cavity_mm3": own.sum()}
        for own, age, sex in zip(volumes, [55, 76.5, 65, 20], ["F", "M", None, "F"], strict=False)
    ]
    return [case | {"z": load_norms(path).z_scores(**case)} for case in cases]


if __name__ == "__main__":
    made = {
        "code": braingrade.__file__,
        "unseen": train_and_apply(Path(sys.argv[1])),
        "norm_cases": fit_and_apply_norms(Path("norms.json")),
    }
    Path("made.json").write_text(json.dumps(made, default=np.ndarray.tolist))
