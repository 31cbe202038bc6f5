"""The pictures of a scan's page, and what its slice viewer holds."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from braingrade.derivatives.images import read_working_array
from braingrade.derivatives.names import ScanFiles
from braingrade.imaging.template import template_brain
from braingrade.participant.page.answers import Answer
from braingrade.reports import pictures, slices
from braingrade.reports.pictures import Array, Picture
from braingrade.reports.thumbnail import thumbnail
from braingrade.reports.viewer import Layer, Viewer
from braingrade.runtime.errors import DamagedOutputError
from braingrade.segmentation.labels import LABELS


@dataclass(frozen=True)
class Map:
    layer: Layer
    pictures: list[Picture]
    by_structure: list[Picture] = field(default_factory=list)


@dataclass(frozen=True)
class ScanPictures:
    files: ScanFiles
    has_labels: bool  # only a head that is rightly placed in the template gets them

    def registration(self) -> list[Picture]:
        return pictures.registration_pictures(self._anatomy, self._seen, self._checking_slices)

    def segmentation(self) -> list[Picture]:
        return pictures.label_pictures(self._anatomy, self._labels, self._checking_slices)

    def close_ups(self) -> list[Picture]:
        shown = slices.medial_temporal(self._labels)
        return pictures.close_ups(self._anatomy, self._labels, shown)

    def thumbnail(self) -> bytes:
        return thumbnail(self._anatomy, self._labels if self.has_labels else None)

    @cached_property
    def viewer(self) -> Viewer:
        return Viewer(self._anatomy, self._labels)

    @cached_property
    def brain_seen(self) -> float:
        """The share of the template's brain that the image shows."""
        return float(self._seen[::4, ::4, ::4][_brain()[::4, ::4, ::4]].mean())

    def model_map(self, answer: Answer) -> Map | None:
        if answer.table is None or answer.reads_volumes:
            return None
        try:
            values, limit = (
                read_working_array(self.files.statmap(answer.name)),
                answer.method.map_limit,
            )
        except DamagedOutputError:
            return None
        if not (graded := ~np.isnan(values)).any():
            return None
        chosen, means = slices.showing(graded, _brain()), []
        if answer.method.table == "grades":
            by_label = _by_label(answer.table["grade"].to_numpy(float) / limit)
            means = pictures.structure_pictures(
                self._anatomy, self._labels * graded, by_label, chosen
            )
        shown = pictures.map_pictures(self._anatomy, values, limit, chosen)
        return Map(Layer(values, limit), shown, means)

    def structure_map(self, shades: Array) -> Map:
        values, where = _by_label(shades), self._checking_slices
        shown = pictures.structure_pictures(self._anatomy, self._labels, values, where)
        return Map(Layer(values), shown)

    @cached_property
    def _checking_slices(self) -> list[slices.Slice]:
        return slices.showing(self._seen > 0, _brain()) if self.has_labels else slices.UNPLACED

    @cached_property
    def _anatomy(self) -> Array:
        return read_working_array(self.files.preproc)

    @cached_property
    def _seen(self) -> Array:
        return read_working_array(self.files.coverage)

    @cached_property
    def _labels(self) -> Array:
        return read_working_array(self.files.labels)


@cache
def _brain() -> Array:
    return np.asfortranarray(template_brain().numpy())  # the order of stored images


def _by_label(values: Array) -> Array:
    spread = np.full(256, np.nan)
    spread[list(LABELS)] = values
    return spread
