"""Keep a training from overwriting the evaluation of another model of its name."""

from collections.abc import Sequence
from pathlib import Path

from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import TRAINING, ScanFiles
from braingrade.derivatives.records import EvaluationRecord, ModelRecord
from braingrade.methods.bundles import MANIFEST, OUT_OF_FOLD
from braingrade.runtime.errors import ConflictError
from braingrade.runtime.files import file_sha256
from braingrade.training.checks import model_name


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
