"""Where each output of a scan lies."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from braingrade.cohort.scan import Scan
from braingrade.imaging.working_space import SPACE

LABEL_SET = "braincolor"
MNI = f"space-{SPACE}"
SEG = f"seg-{LABEL_SET}"
LOGS, GROUP, NORMS, TRAINING, TRANSFORMS = "logs", "group", "norms", "training", "transforms"
RATINGS = "ratings.tsv"
REVIEW_PAGE, PEOPLE = "review.html", "people"  # within the group folder


def person_page(person: str) -> str:
    """Its path within an analysis's folder. A table may give a person any name."""
    return f"{PEOPLE}/{quote(person, safe='')}.html"


def sidecar(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] + ".json")


@dataclass(frozen=True)
class ScanFiles:
    root: Path
    folder: Path
    stem: str

    @classmethod
    def of(cls, out_dir: Path, scan: Scan) -> "ScanFiles":
        return cls(Path(out_dir), Path(out_dir) / scan.folder, scan.stem)

    def _named(self, *parts: str) -> Path:
        return self.folder / "_".join([self.stem, *parts])

    @property
    def preproc(self) -> Path:
        return self._named(MNI, "desc-preproc_T1w.nii.gz")

    @property
    def coverage(self) -> Path:
        return self._named(MNI, "desc-coverage_mask.nii.gz")

    @property
    def transform(self) -> Path:
        return self._named(f"from-T1w_to-{SPACE}_mode-image_xfm.mat")

    @property
    def cavity(self) -> Path:
        return self._named(MNI, "label-ICC_mask.nii.gz")

    @property
    def labels(self) -> Path:
        return self._named(MNI, SEG, "dseg.nii.gz")

    @property
    def native_labels(self) -> Path:
        return self._named(SEG, "dseg.nii.gz")

    @property
    def volumes(self) -> Path:
        return self._named(SEG, "morph.tsv")

    @property
    def composites(self) -> Path:
        return self._named("composites.tsv")

    @property
    def predictions(self) -> Path:
        return self._named("predictions.tsv")

    @property
    def qc(self) -> Path:
        return self._named("qc.json")

    @property
    def thumbnail(self) -> Path:
        return self._named("desc-review_thumbnail.jpg")

    @property
    def report(self) -> Path:
        return self.root / f"{self.stem}.html"

    def statmap(self, model: str, space: str = MNI) -> Path:
        return self._named(space, f"desc-{model}_statmap.nii.gz")

    def native_statmap(self, model: str) -> Path:
        return self._named(f"desc-{model}_statmap.nii.gz")

    def grades(self, model: str, atlas: str = LABEL_SET) -> Path:
        return self._named(f"seg-{atlas}", f"desc-{model}_grades.tsv")

    def cells(self, model: str) -> Path:
        return self._named(f"desc-{model}_cells.tsv")

    def tables(self, model: str) -> dict[str, Path]:
        """A model writes one of these, by its method."""
        return {"grades": self.grades(model), "cells": self.cells(model)}

    def models(self) -> list[str]:
        """The models that have left results."""
        found = (
            re.search(r"_desc-(\w+)_(statmap|grades|cells)", path.name) for path in self.existing()
        )
        return sorted({match[1] for match in found if match})

    def existing(self) -> list[Path]:
        """This scan's files: ``sub-01_run-2`` is another scan than ``sub-01``."""
        endings = r"_((space|from|seg|desc)-|(composites|predictions|qc)\.)"
        own = re.compile(re.escape(self.stem) + endings)
        return sorted(path for path in self.folder.glob("sub-*") if own.match(path.name))

    def is_export(self, path: Path) -> bool:
        """Whether it is in another template, or by another atlas."""
        return bool(re.search(rf"_(?!{MNI}_|{SEG}_)(space|seg)-", path.name))

    def of_preprocessing(self) -> list[Path]:
        return [self.preproc, self.coverage, self.transform]

    def of_segmentation(self) -> list[Path]:
        return [self.labels, self.native_labels, self.cavity]

    def of_model(self, model: str) -> list[Path]:
        return [self.statmap(model), self.native_statmap(model)]

    def all_of_model(self, model: str) -> list[Path]:
        """What exists of it, in any space and by any atlas."""
        own = re.compile(rf"_desc-{model}_(statmap|grades|cells)\.")
        return [path for path in self.existing() if own.search(path.name)]
