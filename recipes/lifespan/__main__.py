"""Rebuild the bundled norms and the model lifespan. Measuring the scans takes some minutes."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from braingrade import __version__
from braingrade.cohort.scorers import age_alone
from braingrade.cohort.splits import stratified_folds
from braingrade.derivatives.names import LABEL_SET
from braingrade.derivatives.tables import table_text
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.methods import bundles
from braingrade.runtime.files import checksum_of
from braingrade.runtime.weights import save_mask, save_tensors
from braingrade.segmentation.labels import NAMES
from braingrade.segmentation.shipped import BUNDLED, BUNDLED_NORMS, BUNDLED_SEGMENTER
from braingrade.training.card import metrics_markdown
from braingrade.training.evaluation_tables import all_metrics
from recipes.arguments import folders
from recipes.lifespan.anchoring import AGES, anchored_norms
from recipes.lifespan.cohorts import measure
from recipes.lifespan.oasis_table import CANDIDATES, SHIPPED, OasisTable
from recipes.segmenter.sources import ixi_split, manual_people

YOUNGEST, FOLDS = 60, 5


def rebuild_norms(data: Path, work: Path) -> None:
    """Anchored on the segmenter's training people, so that its test people stay unseen."""
    training, unseen = ixi_split(data)
    coarse = measure(data / "ixi", work / "ixi").only(training)
    fine = measure(data / "miccai", work / "miccai").only(manual_people(data, "train"))
    anchored_norms(data / "tables", coarse, fine, unseen).save(BUNDLED_NORMS)


def rebuild_model(data: Path) -> None:
    table, folder = OasisTable.read(data / "tables", YOUNGEST), BUNDLED / bundles.LIFESPAN
    sample = table.sample
    folds = stratified_folds(sample, FOLDS, seed=0)
    tried = {name: table.cross_validated(name, folds) for name in CANDIDATES}
    _print_candidates(table, tried)
    predictors = {bundles.MODEL: tried[SHIPPED], bundles.AGE_ALONE: expit(age_alone(sample, folds))}
    metrics, model = all_metrics(predictors, sample), table.fit(SHIPPED, np.arange(len(sample)))
    print(metrics_markdown(metrics), f"Intercept {model.intercept:.2f}", sep="\n")
    print({name: f"{w:.2f}" for name, w in zip(NAMES.values(), model.weights, strict=True) if w})
    save_tensors(folder / bundles.WEIGHTS, model.tensors())
    save_mask(folder / bundles.COVERAGE, torch.ones(WORKING_GRID.shape, dtype=torch.bool))
    (folder / "metrics.tsv").write_text(table_text(metrics))
    bundles.seal_bundle(folder, _manifest(table, metrics))


def _print_candidates(table: OasisTable, tried: dict[str, np.typing.NDArray[np.float64]]) -> None:
    print(metrics_markdown(all_metrics(tried, table.sample)))
    clear = (table.people["cdr"] != 0.5).to_numpy()
    for name, probabilities in tried.items():
        auc = roc_auc_score(table.sample.is_patient[clear], probabilities[clear])
        print(f"{name}: AUC {auc:.3f} for CDR of 1 or more")


def _manifest(table: OasisTable, metrics: pd.DataFrame) -> bundles.Manifest:
    return bundles.Manifest(
        name=bundles.LIFESPAN,
        method="volumes",
        settings=dataclasses.asdict(CANDIDATES[SHIPPED][0]),
        classes=["CN", "AD"],
        label_set=LABEL_SET,
        preprocessing=["fast", "ants"],
        segmenter_sha256=checksum_of(BUNDLED_SEGMENTER),
        ages=[YOUNGEST, int(AGES[-1])],
        people=list(table.sample.people_per_class()),
        metrics=json.loads(metrics.to_json(orient="records")),
        fingerprints=[],  # it was fitted to a table, and to no image
        trained_with=__version__,
        request_hash="",
    )


if __name__ == "__main__":
    data, work = folders(__doc__)
    rebuild_norms(data, work)
    rebuild_model(data)
