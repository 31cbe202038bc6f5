"""What is asked for a scan."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import dataset_link
from braingrade.derivatives.draft import Draft
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import Recipe
from braingrade.methods.bundles import DEFAULT_MODELS, Bundle, open_bundle
from braingrade.methods.loading import bundle_settings
from braingrade.methods.registry import METHODS
from braingrade.runtime.errors import SettingsError
from braingrade.spaces.catalogue import ALWAYS_WRITTEN, Atlas, Space, find_atlas, find_space


@dataclass(frozen=True)
class Options:
    """How scans are processed."""

    models: tuple[str | Path, ...] = DEFAULT_MODELS  # none: stop after the volumes
    preproc: Recipe | None = None  # by default that of earlier results, or of the models
    prevalence: float | None = None  # by default that of earlier results, or 0.5
    segmentation: Path | None = None  # a folder with another program's labels
    norms: Path | None = None  # by default those of earlier results, or the bundled ones
    device: str = "auto"
    output_spaces: tuple[str | Space, ...] = ()  # TemplateFlow's, for the maps
    atlases: tuple[str | Atlas, ...] = ()  # TemplateFlow's, for the grades
    replace: bool = False  # may discard results that the run will not make again

    @property
    def found_spaces(self) -> list[Space]:
        wanted = (space for space in self.output_spaces if space not in ALWAYS_WRITTEN)
        return [find_space(space) if isinstance(space, str) else space for space in wanted]

    @property
    def found_atlases(self) -> list[Atlas]:
        return [find_atlas(atlas) if isinstance(atlas, str) else atlas for atlas in self.atlases]

    def recipe(self, earlier: str | None = None) -> Any:
        """Unless one is chosen, keep earlier preprocessing that the models allow."""
        allowed = [open_bundle(model).manifest.preprocessing for model in self.models]
        if self.preproc is None and earlier and all(earlier in each for each in allowed):
            return earlier
        return self.preproc or (allowed[0][0] if allowed else "fast")

    def without_models(self) -> Options:
        """For preprocessing alone, by the recipe that the models will need."""
        needed = self.recipe() if self.recipe("fast") == self.recipe("ants") else None
        return dataclasses.replace(self, models=(), preproc=needed)

    def resolve(self) -> Options:
        """Check the models against each other and the options, and make paths absolute."""
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise SettingsError(f"The prevalence must lie between 0 and 1, not {self.prevalence}.")
        bundles = list(dict.fromkeys(map(open_bundle, self.models)))
        names = [bundle.manifest.name for bundle in bundles]
        recipe = self.recipe()
        if problem := recipe_problem(recipe):
            raise SettingsError(problem)
        for bundle, name in zip(bundles, names, strict=True):
            bundle_settings(bundle)
            if names.count(name) > 1:
                raise SettingsError(f"Two models are named {name}; their outputs would collide.")
            if recipe not in bundle.manifest.preprocessing:
                raise SettingsError(
                    f"{name} was trained on {bundle.manifest.preprocessing[0]!r} preprocessing, "
                    f"and has not been shown to agree with {recipe!r}."
                )
        atlases = tuple(dict.fromkeys(self.found_atlases))
        if (
            atlases
            and bundles
            and all(METHODS[b.manifest.method].table != "grades" for b in bundles)
        ):
            raise SettingsError(f"An atlas averages grades, and {names[0]} gives none.")
        if len({atlas.label for atlas in atlases}) < len(atlases):
            raise SettingsError(
                "One atlas is given twice, in two forms; their outputs would collide."
            )
        return dataclasses.replace(
            self,
            output_spaces=tuple(self.found_spaces),
            atlases=atlases,
            models=tuple(bundle.folder for bundle in bundles),
            segmentation=self.segmentation and Path(self.segmentation).absolute(),
            norms=self.norms and Path(self.norms).absolute(),
        )


def recipe_problem(recipe: str) -> str | None:
    if recipe != "ants" or find_spec("ants"):
        return None
    return (
        "The ants recipe needs ANTsPy, which has no build for Python 3.14 or later, nor for Linux "
        "on Arm. Use Python 3.13 (make install-ants) or the container, or give --preproc fast."
    )


@dataclass(frozen=True)
class Job:
    scan: Scan
    out_dir: Path
    options: Options  # resolved
    in_draft: bool = False

    @property
    def files(self) -> ScanFiles:
        return Draft(self.live_files).files if self.in_draft else self.live_files

    @property
    def live_files(self) -> ScanFiles:
        return ScanFiles.of(self.out_dir, self.scan)

    @property
    def bundles(self) -> list[Bundle]:
        return [open_bundle(model) for model in self.options.models]

    @property
    def source_uris(self) -> list[str]:
        return [f"bids:{dataset_link(self.scan.dataset)}:{self.scan.source}"]

    @property
    def sources(self) -> dict[str, object]:
        """The least that a sidecar says."""
        return {"Sources": self.source_uris}
