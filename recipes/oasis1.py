"""Train on the OASIS-1 slabs, and put a result into the package."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import braingrade
from braingrade.methods import bundles
from braingrade.runtime.tasks import available_cores
from braingrade.segmentation.shipped import BUNDLED


def cohort(data: Path) -> list[braingrade.LabelledScan]:
    root = data / "oasis1-slabs"
    phenotypes = braingrade.Phenotypes(root)
    scans = [phenotypes.describe(braingrade.Scan(p)) for p in sorted(root.rglob("*_T1w.nii.gz"))]
    return braingrade.label_scans(scans, phenotypes, braingrade.Labelling())[0]


def train(data: Path, work: Path, name: str, **settings: Any) -> bundles.Bundle:
    """Networks that an earlier call trained are reused."""
    folder = work / "models" / name
    config = braingrade.load_config(out_of_fold_maps=False, **settings)
    shutil.rmtree(folder, ignore_errors=True)
    return braingrade.train(
        cohort(data),
        work / "oasis1-slabs",
        folder,
        config,
        options=braingrade.Options(replace=True),
        work_dir=work / "fits",
        workers=available_cores(),
    )


def ship(bundle: bundles.Bundle, name: str, recipes: list[str]) -> None:
    """Copy it into the package, where it shares the segmenter and has a card of its own."""
    own = shutil.ignore_patterns(bundles.SEGMENTER, bundles.CARD)
    target = shutil.copytree(bundle.folder, BUNDLED / name, ignore=own, dirs_exist_ok=True)
    manifest = dataclasses.replace(bundle.manifest, name=name, preprocessing=recipes)
    bundles.seal_bundle(target, manifest)
