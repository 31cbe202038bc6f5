"""Rebuild the bundled oasis1grading from the OASIS-1 slabs: about ten minutes on two cores."""

import dataclasses
import shutil
from pathlib import Path

import pandas as pd

import braingrade
from braingrade import bundles
from braingrade.derivatives.tables import write_table
from braingrade.tasks import available_cores
from recipes.arguments import folders

NAME = "oasis1grading"
# Every configuration that was ever scored on the outer folds. The best AUC is shipped.
CANDIDATES = {
    "readout of grades, volumes and age": {"mirror": True},
    "readout of grades and age": {"mirror": True, "features": ["grade", "age"]},
    "GCN of grades and age": {"mirror": True, "features": ["grade", "age"], "classifier": "gcn"},
}


def cohort(data: Path) -> list[braingrade.LabelledScan]:
    root = data / "oasis1-slabs"
    phenotypes = braingrade.Phenotypes(root)
    scans = [phenotypes.describe(braingrade.Scan(p)) for p in sorted(root.rglob("*_T1w.nii.gz"))]
    return braingrade.label_scans(scans, phenotypes, braingrade.Labelling())[0]


def train(data: Path, work: Path, name: str, **settings: object) -> bundles.Bundle:
    """Networks that an earlier call trained are reused."""
    folder = work / "models" / name
    config = braingrade.load_config(out_of_fold_maps=False, **settings)  # type: ignore[arg-type]
    shutil.rmtree(folder, ignore_errors=True)
    return braingrade.train(
        cohort(data),
        work / "oasis1-slabs",
        folder,
        config,
        work_dir=work / "fits",
        workers=available_cores(),
    )


def ship(bundle: bundles.Bundle) -> None:
    """Copy it into the package, where it shares the segmenter and has a card of its own."""
    target = bundles.BUNDLED / NAME
    target.mkdir(exist_ok=True)
    for name in (bundles.WEIGHTS, bundles.COVERAGE, "metrics.tsv", "metrics.json"):
        shutil.copy(bundle.folder / name, target)
    # benchmarks/stability.py measures the agreement with the ants recipe.
    manifest = dataclasses.replace(bundle.manifest, name=NAME, preprocessing=["fast", "ants"])
    bundles.seal_bundle(target, manifest)


if __name__ == "__main__":
    data, work = folders(__doc__)
    trained = {
        title: train(data, work, f"candidate{number}", **settings)
        for number, (title, settings) in enumerate(CANDIDATES.items())
    }
    rows = [
        row | {"predictor": title}
        for title, bundle in trained.items()
        for row in bundle.manifest.metrics
        if (row["predictor"], row["metric"]) == ("model", "auc")
    ]
    ship(trained[max(rows, key=lambda row: row["value"])["predictor"]])
    write_table(bundles.BUNDLED / NAME / "candidates.tsv", pd.DataFrame(rows))
