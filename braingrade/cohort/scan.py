"""One input scan, and what is known about the person."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from braingrade.cohort.image_names import has_entities, image_stem, is_image, label_of
from braingrade.imaging.working_space import SPACE
from braingrade.runtime.errors import SettingsError, UnusableScanError

_DERIVATIVE_ENTITIES = ("space", "res", "den", "desc")


@dataclass(frozen=True)
class Scan:
    """A T1-weighted image. Without a BIDS name, its name is taken as the participant's."""

    path: Path
    age: float | None = None  # years
    sex: str | None = None  # "F" or "M"
    age_problem: str | None = None  # why an age that was given cannot be used
    # Which of "age" and "sex" an option gave, so that results can keep them when it is left off.
    supplied: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).absolute())
        if self.age is not None:  # NaN is how data frames say unknown
            object.__setattr__(self, "age", None if math.isnan(self.age) else float(self.age))
        if self.sex not in ("F", "M", None):
            raise SettingsError(f"The sex must be 'F', 'M' or None, not {self.sex!r}.")
        if not is_image(self.path.name):
            raise UnusableScanError(
                f"{self.path.name} is not a NIfTI or MGZ image. Convert it, as with dcm2niix."
            )

    @cached_property
    def entities(self) -> dict[str, str]:
        stem = image_stem(self.path.name)
        if not has_entities(stem):
            return {"sub": label_of(stem)}
        pairs = (part.split("-") for part in stem.split("_")[:-1])
        return {key: value for key, value in pairs}  # noqa: C416

    @property
    def participant(self) -> str:
        return self.entities["sub"]

    @property
    def session(self) -> str | None:
        return self.entities.get("ses")

    @property
    def stem(self) -> str:
        """The entities with which all of its outputs' names start."""
        return "_".join(
            f"{k}-{v}" for k, v in self.entities.items() if k not in _DERIVATIVE_ENTITIES
        )

    @property
    def folder(self) -> Path:
        """Its folder within any BIDS dataset."""
        return Path(
            f"sub-{self.participant}", f"ses-{self.session}" if self.session else "", "anat"
        )

    @property
    def dataset(self) -> Path:
        """The root of its dataset, or its own folder if it lies in none."""
        inner = self.folder.parts
        return self.path.parents[
            len(inner) if self.path.parts[-len(inner) - 1 : -1] == inner else 0
        ]

    @cached_property
    def source(self) -> str:
        """Its path within its dataset."""
        return self.path.relative_to(self.dataset).as_posix()

    @property
    def identity(self) -> dict[str, str | None]:
        """The first columns of a table with many scans."""
        session = self.session and f"ses-{self.session}"
        return {
            "participant_id": f"sub-{self.participant}",
            "session_id": session,
            "source": self.source,
        }

    @property
    def is_registered(self) -> bool:
        return self.entities.get("space") == SPACE

    @property
    def coverage_path(self) -> Path | None:
        """The mask beside a registered image that says which part of it was seen."""
        start = re.sub(r"(_desc-[^_]+)?_T1w\..*", "", self.path.name)
        masks = (self.path.with_name(f"{start}_desc-coverage_mask.nii{gz}") for gz in (".gz", ""))
        found = (mask for mask in masks if mask.exists() or mask.is_symlink())
        return next(found, None) if self.is_registered else None
