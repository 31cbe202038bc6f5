"""The options that shape a scan's numbers. One that is left off stays as it was recorded."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import NORMS, ScanFiles
from braingrade.derivatives.records import (
    ModelRecord,
    PreprocessingRecord,
    Recipe,
    SegmentationRecord,
    VolumesRecord,
)
from braingrade.participant.job import Job
from braingrade.segmentation.shipped import BUNDLED_NORMS

EVEN_ODDS = 0.5
# Records of version 0.1.0 do not say whether their norms were the bundled ones.
FIRST_NORMS_SHA256 = "db31a896e0cbab9e935bd5fc0241dca38f503c1950f29c8ee4b0d7601032e6eb"


@dataclass(frozen=True)
class Earlier:
    """The records of a scan's present results."""

    preprocessing: PreprocessingRecord | None = None
    segmentation: SegmentationRecord | None = None
    volumes: VolumesRecord | None = None
    models: dict[str, ModelRecord | None] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, files: ScanFiles) -> "Earlier":
        return cls(
            PreprocessingRecord.find(files),
            SegmentationRecord.find(files),
            VolumesRecord.find(files),
            {name: ModelRecord.find(files, name) for name in files.models()},
        )


@dataclass(frozen=True)
class Choices:
    age: float | None
    sex: str | None
    age_problem: str | None
    supplied: tuple[str, ...]
    recipe: Recipe
    given_sha256: str | None  # of another program's labels that are already in the results
    norms: str  # a path
    prevalences: dict[str, float]  # of the models that have results
    other_prevalence: float

    def prevalence(self, model: str) -> float:
        return self.prevalences.get(model, self.other_prevalence)

    def applied_to(self, job: Job) -> Job:
        scan = dataclasses.replace(
            job.scan,
            age=self.age,
            sex=self.sex,
            age_problem=self.age_problem,
            supplied=self.supplied,
        )
        options = dataclasses.replace(job.options, preproc=self.recipe, norms=Path(self.norms))
        return dataclasses.replace(job, scan=scan, options=options)


def choose(job: Job, earlier: Earlier) -> Choices:
    scan, asked = with_recorded(job.scan, earlier.volumes), job.options.prevalence
    recorded = {name: each.prevalence for name, each in earlier.models.items() if each}
    shared = set(recorded.values())
    return Choices(
        age=scan.age,
        sex=scan.sex,
        age_problem=scan.age_problem,
        supplied=scan.supplied,
        recipe=job.options.recipe(
            earlier.preprocessing.preprocessing if earlier.preprocessing else None
        ),
        given_sha256=earlier.segmentation.given_sha256 if earlier.segmentation else None,
        norms=str(job.options.norms or recorded_norms(job.out_dir, earlier.volumes)),
        prevalences={} if asked else recorded,
        other_prevalence=asked or (shared.pop() if len(shared) == 1 else EVEN_ODDS),
    )


def as_recorded(scan: Scan, out_dir: Path) -> Scan:
    return with_recorded(scan, VolumesRecord.find(ScanFiles.of(out_dir, scan)))


def with_recorded(scan: Scan, record: VolumesRecord | None) -> Scan:
    """With the age and sex that an option gave before, unless one gives them again."""
    if record is None:
        return scan
    supplied = record.supplied
    if supplied is None:  # version 0.1.0 did not record it; what no table has was an option's
        unknown = {"age": scan.age is None and not scan.age_problem, "sex": scan.sex is None}
        supplied = [name for name in unknown if unknown[name] and getattr(record, name) is not None]
    kept = [name for name in supplied if name not in scan.supplied]
    if "age" in kept:
        scan = dataclasses.replace(scan, age=record.age, age_problem=record.age_problem)
    if "sex" in kept:
        scan = dataclasses.replace(scan, sex=record.sex)
    return dataclasses.replace(scan, supplied=tuple(sorted({*scan.supplied, *kept})))


def has_own_norms(record: VolumesRecord | None) -> bool:
    return bool(record and not record.bundled_norms and record.norms_sha256 != FIRST_NORMS_SHA256)


def recorded_norms(out_dir: Path, record: VolumesRecord | None) -> Path:
    """The bundled norms, or the output folder's copy of the user's. That copy may be missing."""
    if record and has_own_norms(record):
        return norms_copy(out_dir, record.norms_sha256)
    return BUNDLED_NORMS


def norms_copy(out_dir: Path, sha256: str) -> Path:
    return out_dir / NORMS / f"{sha256[:16]}.json"
