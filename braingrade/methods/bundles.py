"""Model bundles: a folder with model.json, safetensors weights and a model card."""

import dataclasses
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from braingrade.derivatives.records import Estimate, ModelSummary
from braingrade.runtime.errors import BundleError
from braingrade.runtime.files import checksum_of, file_sha256, write_json
from braingrade.segmentation.shipped import BUNDLED, BUNDLED_SEGMENTER

FORMAT_VERSION = 2
DEFAULT_MODELS = DEFAULT_MODEL, LIFESPAN = "oasis1grading", "lifespan"
MANIFEST, CARD, NORMS = "model.json", "README.md", "norms.json"
WEIGHTS, COVERAGE, SEGMENTER = (
    f"{name}.safetensors" for name in ("weights", "coverage", "segmenter")
)
NAME = re.compile(r"[a-zA-Z0-9]+")
OUT_OF_FOLD = "oof"  # ends the name of a model's out-of-fold results
MODEL, AGELESS_MODEL, AGE_ALONE = "model", "model without age", "age alone"  # predictor names
AGE_MARGIN = 5
AGE_CAP = 89  # datasets report anyone older as 89


@dataclass(frozen=True)
class Manifest:
    """The content of model.json. It names no person."""

    name: str
    method: str
    settings: dict[str, Any]
    classes: list[str]
    label_set: str
    preprocessing: list[str]  # the recipe used in training, then any shown to agree with it
    segmenter_sha256: str
    ages: list[float] | None  # youngest and oldest in training
    people: list[int]  # in each class
    metrics: list[dict[str, Any]]  # cross-validated
    fingerprints: list[str]  # of the training images
    trained_with: str
    request_hash: str  # tells a repeated command from one that would replace the model
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def summary(self, without_age: bool) -> ModelSummary:
        tested: dict[str, dict[str, Estimate]] = {}
        for row in self.metrics:
            tested.setdefault(row["predictor"], {})[row["metric"]] = msgspec.convert(row, Estimate)
        own = tested.get(AGELESS_MODEL) if without_age else None
        age_alone = tested.get(AGE_ALONE, {}).get("auc")
        return ModelSummary(self.people, self.ages, own or tested.get(MODEL), age_alone)

    def age_objection(self, age: float | None) -> str | None:
        """The reason to withhold a probability at this age, or None if the age is in range."""
        if age is None or self.ages is None:
            return None
        youngest, oldest = self.ages
        if age < youngest - AGE_MARGIN or (age > oldest + AGE_MARGIN and oldest != AGE_CAP):
            return (
                f"age {age:g} is more than {AGE_MARGIN} years outside the model's "
                f"training ages ({youngest:g} to {oldest:g})"
            )
        return None


@dataclass(frozen=True)
class Bundle:
    folder: Path
    sha256: str  # of model.json, and so of the files whose checksums it holds
    manifest: Manifest = dataclasses.field(compare=False)

    @property
    def is_bundled(self) -> bool:
        return self.folder.parent == BUNDLED

    @property
    def segmenter_path(self) -> Path:
        """A user's bundle holds its own segmenter, so it survives changes to the shipped one."""
        return (
            self.folder / SEGMENTER if SEGMENTER in self.manifest.checksums else BUNDLED_SEGMENTER
        )

    @property
    def norms_path(self) -> Path | None:
        """A user's model of z-scores holds the norms that it was trained with."""
        return self.folder / NORMS if NORMS in self.manifest.checksums else None


def in_table_order(models: Iterable[str]) -> list[str]:
    """By name, but lifespan last: programs that read only the first row expect oasis1grading."""
    return sorted(models, key=lambda name: (name == LIFESPAN, name))


def open_bundle(name_or_folder: str | Path) -> Bundle:
    """Find a bundled model or a bundle's folder, and verify it."""
    shipped = {path.parent.name: path.parent for path in BUNDLED.glob(f"*/{MANIFEST}")}
    folder = shipped.get(str(name_or_folder), Path(name_or_folder)).absolute()
    if not (folder / MANIFEST).is_file():
        raise BundleError(
            f"{name_or_folder} is neither a bundled model ({', '.join(sorted(shipped))}) "
            f"nor a folder with a {MANIFEST}."
        )
    bundle = Bundle(folder, file_sha256(folder / MANIFEST), read_manifest(folder))
    expected = {folder / name: checksum for name, checksum in bundle.manifest.checksums.items()}
    for path, checksum in (
        expected | {bundle.segmenter_path: bundle.manifest.segmenter_sha256}
    ).items():
        if not path.is_file() or checksum_of(path) != checksum:
            raise BundleError(
                f"{path} is missing or damaged: its checksum is wrong. Copy it again."
            )
    return bundle


def seal_bundle(folder: Path, manifest: Manifest) -> None:
    """Write model.json last, with the checksums of the weights that are there."""
    present = (name for name in (WEIGHTS, COVERAGE, SEGMENTER, NORMS) if (folder / name).exists())
    checksums = {name: file_sha256(folder / name) for name in present}
    write_json(folder / MANIFEST, vars(manifest) | {"checksums": checksums})


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"{path.parent} is in bundle format {content['format_version']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade braingrade."
            )
        manifest = msgspec.convert(content, Manifest)
        listed = manifest.checksums.keys()
        if not (
            NAME.fullmatch(manifest.name) and len(manifest.classes) == 2 and manifest.preprocessing
        ):
            raise ValueError("its name, classes or preprocessing are not valid")
        if not {WEIGHTS, COVERAGE} <= listed <= {WEIGHTS, COVERAGE, SEGMENTER, NORMS}:
            raise ValueError("it lists the wrong files")
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise BundleError(f"{path} is damaged ({error}). Copy the bundle again.") from error
    return manifest
