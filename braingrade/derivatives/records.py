"""The schema of a scan's sidecars. In the files, field names are in BIDS's CamelCase.

Released derivatives must stay readable, so a new field needs a default. Each record stands
beside two of its stage's files, so that one damaged sidecar loses no recorded option.
"""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import msgspec

from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.imaging.score import SCORE
from braingrade.imaging.verdict import Verdict
from braingrade.runtime.errors import DamagedOutputError
from braingrade.runtime.files import read_json, write_json

Recipe = Literal["fast", "ants"]
FIRST_VERSION = "0.1.0"  # the only one whose records do not name it
InTraining = Literal["true", "false", "unknown"]


class Record(msgspec.Struct, rename="pascal", frozen=True):
    @classmethod
    def beside(cls, output: Path) -> Self | None:
        """The sidecar of an output; None if it is absent or damaged."""
        try:
            return msgspec.json.decode(sidecar(output).read_bytes(), type=cls)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return None

    @classmethod
    def required(cls, output: Path) -> Self:
        if (found := cls.beside(output)) is None:
            raise DamagedOutputError(sidecar(output))
        return found


class Stamp(Record, frozen=True):
    """What any stage's record says: a hash of all that went into its outputs."""

    input_hash: str


class ScanRecord(Record, frozen=True):
    """A record of which each scan has one."""

    @staticmethod
    @abstractmethod
    def outputs(files: ScanFiles) -> tuple[Path, Path]:
        """The two files whose sidecar it is."""

    @classmethod
    def find(cls, files: ScanFiles) -> Self | None:
        first, second = cls.outputs(files)
        return cls.beside(first) or cls.beside(second)

    @classmethod
    def load(cls, files: ScanFiles) -> Self:
        return cls.find(files) or cls.required(cls.outputs(files)[0])


class PreprocessingRecord(ScanRecord, frozen=True):
    description: str
    skull_stripped: bool
    source_was_registered: bool
    source_voxel_mm: float
    sources: list[str]
    preprocessing: Recipe
    source_dataset: str  # its Name
    source_sha256: str  # of the file
    source_fingerprint: str  # of the voxels
    quality: Verdict
    input_hash: str
    braingrade_version: str = FIRST_VERSION
    source_content_key: str | None = None  # of the voxels and geometry
    source_file_key: str | None = None  # spares decoding a file that has not changed

    @staticmethod
    def outputs(files: ScanFiles) -> tuple[Path, Path]:
        return files.preproc, files.transform


class SegmentationRecord(ScanRecord, frozen=True):
    sources: list[str]
    segmenter: str  # the checksum of its weights, or "external"
    template_volumes_mm3: list[float]  # of the 133 labels
    shown_whole: list[bool]
    native_scale: float | None  # native over template volume; None if the scan came registered
    quality: Verdict
    given_sha256: str | None  # of another program's labels
    input_hash: str
    braingrade_version: str = FIRST_VERSION

    @staticmethod
    def outputs(files: ScanFiles) -> tuple[Path, Path]:
        return files.labels, files.native_labels


class VolumesRecord(ScanRecord, frozen=True):
    sources: list[str]
    cavity_volume_mm3: int | None
    norms_sha256: str
    age: float | None
    sex: str | None
    braingrade_version: str = FIRST_VERSION
    bundled_norms: bool | None = None
    age_problem: str | None = None
    supplied: list[str] | None = None  # which of age and sex an option gave
    cavity_is_estimated: bool = False  # from the registration, since the cavity is not shown whole
    why_no_z: str | None = None  # if the norms apply to no structure

    @staticmethod
    def outputs(files: ScanFiles) -> tuple[Path, Path]:
        return files.volumes, files.composites


class Prediction(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model's part of a row of the predictions table, under the columns' own names."""

    model: str
    model_sha256: str
    in_training: InTraining
    probability: float | None = None
    predicted: str | None = None
    classifier: str | None = None
    notes: list[str]


class Estimate(msgspec.Struct, frozen=True):
    value: float | None
    ci_low: float | None
    ci_high: float | None


class ModelSummary(Record, frozen=True):
    """How the classifier that answered did when tested, so that reports need no bundle."""

    people: list[int]  # in each class
    ages: list[float] | None
    tested: dict[str, Estimate] | None  # by metric
    age_alone_auc: Estimate | None


class NormsUse(Record, frozen=True):
    """What a model of z-scores read beside the image and the age."""

    sex: str | None
    followed_sha256: str | None  # of the run's norms; None if the model holds its own


class ModelRecord(Record, frozen=True):
    """Beside a model's two maps."""

    description: str
    method: str
    classes: list[str]
    sources: list[str]
    prediction: Prediction
    prevalence: float
    scan_hash: str  # of the derivatives and the age that the model was given
    log_odds: float | None  # at a prevalence of 50%, which a rounded probability cannot give back
    model: ModelSummary
    input_hash: str
    braingrade_version: str = FIRST_VERSION
    age: float | msgspec.UnsetType | None = msgspec.UNSET
    bundled: bool | None = None  # whether the model came with braingrade
    norms: NormsUse | None = None
    usual_log_odds: float | None = None  # to which the structures' contributions add

    @classmethod
    def find(cls, files: ScanFiles, model: str) -> Self | None:
        return cls.beside(files.statmap(model)) or cls.beside(files.native_statmap(model))

    @classmethod
    def load(cls, files: ScanFiles, model: str) -> Self:
        return cls.find(files, model) or cls.required(files.statmap(model))


class ExportRecord(Record, frozen=True):
    """Beside a map in another template, or a table of grades by another atlas."""

    description: str
    classes: list[str]
    sources: list[str]
    input_hash: str
    braingrade_version: str = FIRST_VERSION
    map_sha256: str | None = None  # of the map in the working space that it was made from


class EvaluationRecord(Record, frozen=True):
    """Beside a training's table of cross-validated predictions."""

    request_hash: str


class ExternalTestRecord(Record, frozen=True):
    """Beside the metrics of ``--test-model``."""

    model_sha256: str


class QualityRecord(Record, frozen=True):
    """The verdict of all stages. In the file, the measures stand beside the other fields."""

    status: Literal["pass", "warn", "fail"]
    reasons: list[str]
    source: str  # the scan's path within its dataset
    measures: dict[str, float | None]
    braingrade_version: str = FIRST_VERSION

    @property
    def score(self) -> float | None:
        """None in the results of earlier releases."""
        return self.measures.get(SCORE)

    @property
    def passed(self) -> bool:
        return self.status != "fail"

    @classmethod
    def beside(cls, output: Path) -> Self | None:
        content = read_json(output)
        names = [each.encode_name for each in msgspec.structs.fields(cls)]
        fields = {name: content.pop(name) for name in names if name in content}
        try:
            return msgspec.convert(fields | {"Measures": content}, cls)
        except msgspec.ValidationError:
            return None

    def write(self, path: Path) -> None:
        content = msgspec.to_builtins(self)
        measures = content.pop("Measures")
        write_json(path, content | measures)


def passed_qc(files: ScanFiles) -> bool:
    verdict = QualityRecord.beside(files.qc)
    return verdict is not None and verdict.passed


Metadata = Record | Mapping[str, object]


def fields_of(*parts: Metadata) -> dict[str, object]:
    """What a sidecar holds, from records and from entries that are only there for people."""
    return {name: value for part in parts for name, value in msgspec.to_builtins(part).items()}
