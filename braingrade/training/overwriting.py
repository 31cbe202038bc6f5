"""Keep a training or a test from overwriting an evaluation that it will not make again."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.scan import Scan
from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import TRAINING, ScanFiles
from braingrade.derivatives.records import EvaluationRecord, ExternalTestRecord, ModelRecord
from braingrade.methods.bundles import MANIFEST, OUT_OF_FOLD, Bundle
from braingrade.runtime.errors import ConflictError
from braingrade.runtime.files import file_sha256
from braingrade.training.checks import METRICS, alphanumeric, model_name


def evaluation_path(out_dir: Path, name: str) -> Path:
    return out_dir / TRAINING / name / "predictions.tsv"


def check_earlier_evaluation(
    scans: Sequence[Scan], out_dir: Path, model_out: Path, request_hash: str
) -> None:
    """The same request may overwrite its own results, since it makes them again."""
    name, manifest = model_name(model_out), model_out / MANIFEST
    table = evaluation_path(out_dir, name)
    if EvaluationRecord.beside(table) == EvaluationRecord(request_hash):
        return
    own = file_sha256(manifest) if manifest.exists() else None
    records = (ModelRecord.find(ScanFiles.of(out_dir, s), name + OUT_OF_FOLD) for s in scans)
    count = sum(each.prediction.model_sha256 != own for each in records if each)
    if count or table.exists():
        raise ConflictError(
            f"Nothing was computed, since {out_dir} holds the cross-validation of another model "
            f"named {name}, with out-of-fold results of {count} of these scans. Give the new "
            "model's folder another name, use a new output folder, or discard them with --replace."
        )


def folder_of_test(out_dir: Path, bundle: Bundle, classes: Sequence[str]) -> Path:
    return (
        out_dir / TRAINING / bundle.manifest.name / "test-{}-{}".format(*map(alphanumeric, classes))
    )


def check_earlier_test(
    scans: Sequence[LabelledScan], out_dir: Path, bundle: Bundle, classes: Sequence[str]
) -> None:
    """A test may replace one of the same model on some of the same scans, with the same labels."""
    folder = folder_of_test(out_dir, bundle, classes)
    if not is_intact(folder / "predictions.tsv"):
        return
    earlier = pd.read_csv(
        folder / "predictions.tsv",
        sep="\t",
        usecols=["source", "label"],
        dtype=str,
        keep_default_na=False,
    )
    again = {(item.scan.source, classes[item.is_patient]) for item in scans}
    lost = set(earlier.itertuples(index=False, name=None)) - again
    record = ExternalTestRecord.beside(folder / METRICS)
    if lost or not (bundle.is_bundled or record in (None, ExternalTestRecord(bundle.sha256))):
        what = f"{len(lost)} other scans or labels" if lost else "another model of this name"
        raise ConflictError(
            f"Nothing was computed, since {folder} holds a test of {what}. Rename that folder, use "
            "a new output folder, or overwrite it with --replace."
        )
