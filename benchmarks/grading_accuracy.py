"""The figures and the picture on oasis1grading's card. It retrains the folds, unless cached."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import braingrade
from benchmarks.common import anat, grades, participant, people, probability, table
from benchmarks.held_out_changes import out_of_fold_grades
from benchmarks.shipped_folds import cross_validation, held_out_models
from braingrade.cohort.metrics import metrics_table
from braingrade.cohort.sample import Sample
from braingrade.imaging.template import template
from braingrade.methods import bundles
from braingrade.runtime.weights import load_mask
from braingrade.training.folds import Fold
from braingrade.training.publishing import Publication
from recipes import oasis1 as recipe
from recipes.arguments import folders

MODEL = bundles.DEFAULT_MODEL
SECOND_CANDIDATE = {"features": ["grade", "age"]}
TWICE = {"sub-OAS10019": "scans", "sub-OAS10001": "oasis1-whole", "sub-OAS10010": "oasis1-whole"}


def by_severity(data: Path, work: Path) -> pd.DataFrame:
    slabs = people(data / "oasis1-slabs")
    predictions = table(work / "oasis1-slabs/training/grading/predictions.tsv", "participant_id")
    columns = predictions.pivot(columns="predictor", values="probability").loc[slabs.index]
    columns["FreeSurfer hippocampi / eTIV"] = 1 - (slabs["hippocampus_mm3"] / slabs["etiv"]).rank(
        pct=True
    )
    sample = Sample(
        np.arange(len(slabs)), (slabs["cdr"] > 0).to_numpy(), slabs["age"].to_numpy(float)
    )
    groups = {
        "all": slabs["cdr"] >= 0,
        "CDR 0.5": slabs["cdr"] < 1,
        "CDR >= 1": slabs["cdr"] != 0.5,
    }
    return pd.DataFrame({
        (group, name): metrics_table(values[kept].to_numpy(), sample[kept.to_numpy()]).iloc[0, 1:]
        for group, kept in groups.items()
        for name, values in columns.items()
    }).T.astype(float).round(3)  # fmt: skip


def other_seed(data: Path, work: Path, settings: dict[str, object]) -> pd.Series:
    """Cosine similarity of structure grades, on people whom neither training saw."""
    other = recipe.train(data, work, "otherseed", **settings, seed=1, folds=0)
    ages = people(data / "ixi")["age"]
    groups = {"ixi": ages.index[ages >= 60], "scans": people(data / "scans").index[1:]}
    cosines = []
    for dataset, chosen in groups.items():
        participant(
            data / dataset,
            work / dataset,
            "--model",
            MODEL,
            other.folder,
            "--participant-label",
            *chosen,
        )
        for person in chosen:
            a, b = (
                grades(work / dataset, person, model).dropna() for model in (MODEL, "otherseed")
            )
            cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    return pd.Series(cosines).describe().round(3)


def shape_of_the_map(folds: Sequence[Fold]) -> tuple[float, pd.Series]:
    """Of out-of-fold grades: the first component's share, and the classes' differences."""
    study, models = folds[0].study, held_out_models(folds)
    found = pd.DataFrame([out_of_fold_grades(study, row, models[row]) for row in sorted(models)])
    variances = np.linalg.svdvals((found - found.mean()).fillna(0).to_numpy()) ** 2
    difference = found[study.sample.is_patient].mean() - found[~study.sample.is_patient].mean()
    return variances[0] / variances.sum(), difference.sort_values(key=abs, ascending=False)


def slab_and_whole(data: Path, work: Path, publication: Publication) -> pd.DataFrame:
    rows, name = {}, publication.name
    for fitted in publication.folds:
        for slab in (fitted.study.scans[row].scan for row in fitted.held_out):
            if (person := f"sub-{slab.participant}") in TWICE:
                whole = braingrade.Scan(anat(data / TWICE[person], person), slab.age)
                fold = braingrade.Options(models=(publication.fold_bundle(fitted),))
                outs = work / "twice-slab", work / "twice-whole"
                for scan, out in zip((slab, whole), outs, strict=True):
                    shutil.rmtree(out, ignore_errors=True)
                    braingrade.process_scan(scan, out, fold)
                gap = (grades(outs[0], person, name) - grades(outs[1], person, name)).abs().mean()
                rows[person] = [*(probability(out, person, name) for out in outs), gap]
    return pd.DataFrame(rows, index=["slab", "whole", "mean grade difference"]).T.round(3)


def draw_coverage(folder: Path) -> None:
    """The coverage over the template's brain."""
    covered, brain = load_mask(folder / bundles.COVERAGE), template()
    figure, axes = plt.subplots(1, 3, figsize=(7.5, 2.6), facecolor="black", layout="tight")
    for panel, (axis, index) in zip(axes, [(0, 62), (1, 125), (2, 57)], strict=True):
        anatomy, mask = brain.select(axis, index).T, (covered & (brain > 0)).select(axis, index).T
        panel.imshow(anatomy, cmap="gray", origin="lower")
        panel.imshow(
            np.where(mask, 0.7, np.nan), cmap="Oranges", vmin=0, vmax=1, alpha=0.5, origin="lower"
        )
        panel.axis("off")
    figure.savefig(folder / "coverage.png", dpi=80)


if __name__ == "__main__":
    data, work = folders(__doc__)
    shipped = bundles.open_bundle(MODEL)
    settings = shipped.manifest.settings
    draw_coverage(shipped.folder)
    publication = cross_validation(data, work, MODEL)
    print(by_severity(data, work).to_string())
    share, differences = shape_of_the_map(publication.folds)
    print(f"The first component holds {share:.0%}", differences.head(10).round(2), sep="\n")
    second = recipe.train(data, work, "second", **settings | SECOND_CANDIDATE)
    print(SECOND_CANDIDATE, second.manifest.summary(without_age=False))
    print(slab_and_whole(data, work, publication))
    print(other_seed(data, work, settings))
