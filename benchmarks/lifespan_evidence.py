"""The links between the table that lifespan learnt from and a user's scan."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from benchmarks.common import anat, people
from benchmarks.segmenter_response import CHANGES, percent_changes
from braingrade import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.methods.bundles import LIFESPAN, open_bundle
from braingrade.methods.loading import load_model
from braingrade.methods.volumes.model import VolumesModel, atrophy
from braingrade.participant.measurement import stored_measurement
from braingrade.segmentation import labels
from braingrade.segmentation.norms import Norms, load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS
from recipes.arguments import folders
from recipes.lifespan.anchoring import anchored_norms
from recipes.lifespan.cohorts import Measured, measure
from recipes.lifespan.oasis_table import CANDIDATES, SHIPPED, SIGNATURE, OasisTable
from recipes.segmenter.sources import ixi_split, manual_people

PAIRS = {
    "hippocampus": labels.HIPPOCAMPI,
    "amygdala": labels.AMYGDALAE,
    "temporal horn": labels.TEMPORAL_HORNS,
    "entorhinal": labels.ENTORHINAL,
    "lateral ventricle": labels.LATERAL_VENTRICLES,
}
OLD, FOLDS = 60, 5


def z_table(cohort: Measured, norms: Norms) -> pd.DataFrame:
    z = [norms.z_scores(*each) for each in zip(cohort.volumes, cohort.subjects, strict=True)]
    return pd.DataFrame(z, cohort.people, labels.LABELS)


def describe_healthy(z: pd.DataFrame) -> dict[str, float]:
    values = z.drop(columns=labels.OTHER_INTRACRANIAL).stack()
    overall = {"mean": values.mean(), "sd": values.std(), "beyond 2": (values.abs() > 2).mean()}
    by_pair = {name: z[list(pair)].stack().mean() for name, pair in PAIRS.items()}
    return {"people": len(z), **overall, **by_pair}


def against_freesurfer(ours: pd.DataFrame, table: OasisTable) -> pd.DataFrame:
    """Both as atrophy. Differences are in SDs of FreeSurfer's score in its controls."""
    z = table.z_scores(CANDIDATES[SHIPPED][1], np.arange(len(table.people)))
    theirs = pd.DataFrame(z, table.people.index, labels.LABELS)
    both = atrophy(theirs), atrophy(ours)
    shared, rows = ours.index.intersection(table.people.index), {}
    sums = {name: PAIRS[name] for name in PAIRS if name != "entorhinal"} | {"sum": SIGNATURE}
    scores = {k: [each[list(members)].mean(axis=1) for each in both] for k, members in sums.items()}
    for name, (reference, own) in (
        scores | {"log-odds": [log_odds(theirs), log_odds(ours)]}
    ).items():
        difference = (own - reference)[shared].mean() / reference[~table.sample.is_patient].std()
        rows[name] = {"people": len(shared), "r": own.corr(reference), "difference": difference}
    return pd.DataFrame(rows).T


def anchored_without(ixi: Measured, fine: Measured, tables: Path) -> pd.DataFrame:
    """Every IXI person's z-scores, from norms anchored on the other folds."""
    parts = []
    for fold in range(FOLDS):
        unseen = ixi.people[fold::FOLDS]
        norms = anchored_norms(tables, ixi.only(set(ixi.people) - set(unseen)), fine, unseen)
        parts.append(z_table(ixi.only(unseen), norms))
    return pd.concat(parts)


def log_odds(z: pd.DataFrame) -> pd.Series:
    model = load_model(open_bundle(LIFESPAN), torch.device("cpu"))[0]
    assert isinstance(model, VolumesModel)
    return pd.Series(model.log_odds(z.to_numpy()), z.index)


def called_controls(z: pd.DataFrame, facts: pd.DataFrame) -> str:
    old = z[facts.loc[z.index, "age"] >= OLD]
    probabilities = expit(log_odds(old))
    listed = probabilities.round(2).to_dict() if len(old) < 10 else ""
    return f"{(probabilities <= 0.5).sum()} of {len(old)} {listed}"


def steadiness(scans: Path, work: Path, norms: Norms) -> pd.DataFrame:
    """How far the probability moves when only the image changes. An unknown age is taken as 60."""
    percent_changes(scans, work)
    everyone, found = people(scans), {}
    ages = everyone["age"].fillna(OLD)
    folders = {name: work / "changed" / name / "derivatives" for name in CHANGES}
    for name, out in ({"clean": work / "scans"} | folders).items():
        z = {}
        for person in everyone.index:
            scan = Scan(anat(scans, person), age=ages[person])
            z[person] = stored_measurement(ScanFiles.of(out, scan)).z_scores(scan, norms)[0]
        found[name] = expit(log_odds(pd.DataFrame(z).T))
    clean = found.pop("clean")
    return pd.DataFrame(found).sub(clean, axis=0).assign(clean=clean).round(3)


def main(data: Path, work: Path) -> None:
    norms, names = load_norms(BUNDLED_NORMS), ("ixi", "miccai", "oasis1-whole", "scans")
    cohorts = {name: measure(data / name, work / name) for name in names}
    facts = pd.concat([people(data / name) for name in names])
    oasis = pd.concat([z_table(cohorts[name], norms) for name in names[1:]])
    anchors, is_healthy = manual_people(data, "train"), facts["diagnosis"] != "AD"
    unseen = oasis[is_healthy[oasis.index]].drop(anchors)
    healthy = {
        "IXI, held out": z_table(cohorts["ixi"].only(ixi_split(data)[1]), norms),
        "IXI, cross-validated": anchored_without(
            cohorts["ixi"], cohorts["miccai"].only(anchors), data / "tables"
        ),
        "MICCAI, held out": unseen[unseen.index.isin(manual_people(data, "test"))],
        "OASIS, all held out": unseen,
    }
    print(pd.DataFrame({k: describe_healthy(z) for k, z in healthy.items()}).round(2).to_string())
    for name, z in (healthy | {"Patients": oasis[~is_healthy[oasis.index]]}).items():
        print(f"{name}, aged {OLD} and over, called controls:", called_controls(z, facts))
    table = OasisTable.read(data / "tables")
    for z in (oasis, oasis.drop(anchors)):
        print("Ours less FreeSurfer's", against_freesurfer(z, table).round(2), sep="\n")
    stripped = [cohorts[name] for name in names[1:3]]
    ratios = [
        subject.cavity_mm3 / 1000 / facts.loc[person, "etiv"]
        for cohort in stripped
        for person, subject in zip(cohort.people, cohort.subjects, strict=True)
    ]
    print("Estimated ICV over eTIV", pd.Series(ratios).describe().round(3).to_dict())
    print("Change of the probability", steadiness(data / "scans", work, norms), sep="\n")


if __name__ == "__main__":
    main(*folders(__doc__))
