"""Check the train level on IXI's real whole brains: age, shuffled labels, planted atrophy."""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import braingrade
from benchmarks.common import (
    BRAINGRADE,
    anat,
    grades,
    people,
    table,
    timed,
)
from benchmarks.planting import PLANTED, planted_dataset
from braingrade.methods.bundles import Bundle, open_bundle
from braingrade.methods.registry import METHODS
from braingrade.runtime.tasks import available_cores
from braingrade.segmentation.labels import NAMES
from recipes.arguments import arguments

SHUFFLES = 10


def aucs(bundle: Bundle) -> pd.DataFrame:
    metrics = pd.DataFrame(bundle.manifest.metrics).query("metric == 'auc'")
    return metrics.set_index("predictor")[["value", "ci_low", "ci_high", "controls", "patients"]]


def old_and_young(data: Path) -> list[braingrade.LabelledScan]:
    ages = people(data / "ixi")["age"]
    chosen = ages[(ages >= 60) | (ages <= 40)].items()
    return [
        braingrade.LabelledScan(braingrade.Scan(anat(data / "ixi", p), age), age >= 60)
        for p, age in chosen
    ]


def _train(
    scans: list[braingrade.LabelledScan], work: Path, folder: Path, **settings: object
) -> Bundle:
    config = braingrade.load_config(preset="quick", out_of_fold_maps=False, **settings)
    return braingrade.train(scans, work / "ixi", folder, config, classes=("young", "old"),
                            work_dir=work / "fits", workers=available_cores())  # fmt: skip


def age(data: Path, work: Path, scratch: Path, method: str) -> None:
    print(aucs(_train(old_and_young(data), work, scratch / "age", method=method)))


def shuffled(data: Path, work: Path, scratch: Path, method: str) -> None:
    scans, values = old_and_young(data), []
    for seed in range(SHUFFLES):
        labels = np.random.default_rng(seed).permutation([item.is_patient for item in scans])
        mixed = [
            dataclasses.replace(s, is_patient=bool(b)) for s, b in zip(scans, labels, strict=True)
        ]
        values.append(
            aucs(_train(mixed, work, scratch / f"shuffle{seed}", method=method, folds=3))["value"]
        )
    print(pd.DataFrame(values).describe().round(3).to_string())


def planted(data: Path, work: Path, scratch: Path, method: str) -> None:
    root, out, model = planted_dataset(data, work), work / "planted-out", scratch / "plant"
    preset = "quick" if method == "grading" else "default"
    recipe = "--method", method, "--preset", preset, "-w", work / "fits"
    timed(BRAINGRADE, root, out, "train", *recipe, "--model-out", model)
    print(aucs(open_bundle(model)), f"planted in the {NAMES[PLANTED]}:", sep="\n")
    if method == "patchnet":
        print(table(model / "cells.tsv", "rank").head(8).to_string())
        return
    cohort = people(root)
    graded = pd.DataFrame([grades(out, p, "plantoof") for p in cohort.index], cohort["diagnosis"])
    print((graded.loc["AD"].mean() - graded.loc["CN"].mean()).abs().nlargest(6).round(2))


CHECKS = {check.__name__: check for check in (age, shuffled, planted)}

if __name__ == "__main__":
    args = arguments(
        __doc__,
        method={"choices": list(METHODS), "default": "grading"},
        checks={"choices": list(CHECKS), "nargs": "+", "default": list(CHECKS)},
    )
    for name in args.checks:
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            CHECKS[name](args.data, args.work, Path(scratch), args.method)
