"""Label the structures, and measure them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from braingrade import __version__
from braingrade.derivatives.freshness import discard, is_current
from braingrade.derivatives.images import write_image
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import SegmentationRecord, fields_of
from braingrade.imaging.geometry import IDENTITY, WORKING_GRID, Grid, Volume
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.reading import source_sha256
from braingrade.imaging.resampling import carry
from braingrade.imaging.score import with_score
from braingrade.imaging.verdict import Verdict
from braingrade.participant.hashes import segmentation_hash
from braingrade.participant.job import Job
from braingrade.participant.native import native_grid
from braingrade.participant.progress import Progress
from braingrade.runtime.devices import choose_device
from braingrade.runtime.errors import UnusableScanError
from braingrade.runtime.files import checksum_of
from braingrade.segmentation import given_labels
from braingrade.segmentation.anatomy import check_anatomy, shows_whole_brain
from braingrade.segmentation.labels import count_voxels
from braingrade.segmentation.native_labels import labels_on
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER, EXTERNAL
from braingrade.segmentation.stored import load_segmenter
from braingrade.segmentation.volumes import check_volumes, shown_whole

STRAY_SHARE = 0.25  # in a slab, less than this of a structure is a stray speck, not all of it


@dataclass(frozen=True)
class _Labels:
    working: torch.Tensor
    native: torch.Tensor
    template_mm3: torch.Tensor


def segment_scan(job: Job, before: Progress) -> Progress:
    """This stage has the last checks, so it also scores the scans that failed before it."""
    after = before if before.verdict.failures else _segment_or_reuse(job, before)
    return replace(after, verdict=with_score(after.verdict))


def _segment_or_reuse(job: Job, before: Progress) -> Progress:
    try:
        given, sha256 = _given_labels(job, before.plan.choices.given_sha256)
        input_hash = segmentation_hash(before.input_hash, sha256)
        if is_current(job.files.of_segmentation(), input_hash):
            record = SegmentationRecord.load(job.files)
        else:
            discard(job.files.of_segmentation())
            record = _segment(job, given, sha256, input_hash)
    except UnusableScanError as error:
        failed = before.verdict + Verdict(failures=[f"segmentation: {error}"])
        return replace(before, verdict=failed, unreadable=job.options.segmentation is not None)
    return replace(before, verdict=before.verdict + record.quality, input_hash=input_hash)


def _given_labels(job: Job, earlier_sha256: str | None) -> tuple[Path | None, str | None]:
    """Another program's labels, and their checksum. Earlier ones stay if the option is left off."""
    if folder := job.options.segmentation:
        path = given_labels.find_labels(folder, job.scan.stem, registered=job.scan.is_registered)
        return path, source_sha256(path)
    return (job.live_files.native_labels if earlier_sha256 else None), earlier_sha256


def model_labels(
    files: ScanFiles, scan: Preprocessed, segmenter: Path, stored: torch.Tensor
) -> torch.Tensor:
    """The labels that a model expects: those of its own segmenter, whatever the tables use."""
    if SegmentationRecord.load(files).segmenter == checksum_of(segmenter):
        return stored
    network = load_segmenter(segmenter, scan.image.device).network
    return segment(network, scan.image, scan.coverage, scan.voxel_mm).labels


def _segment(
    job: Job, given: Path | None, given_sha256: str | None, input_hash: str
) -> SegmentationRecord:
    device = choose_device(job.options.device)
    scan, segmenter = (
        read_preprocessed(job.files, device),
        load_segmenter(BUNDLED_SEGMENTER, device),
    )
    grid, affine = native_grid(job.scan, scan)
    found = segment(segmenter.network, scan.image, scan.coverage, scan.voxel_mm)
    if not found.labels.any():
        raise UnusableScanError("No structure was found.")
    labels = _Labels(found.labels, labels_on(found, grid), found.template_mm3)
    if given:
        labels = _with_given(labels, given_labels.read_labels(given), scan, grid)
    scale = None if scan.to_native is None else float(np.linalg.det(scan.to_native))
    typical = segmenter.typical_mm3.numpy()
    verdict = check_anatomy(scan.image, scan.coverage, found, typical)
    if shows_whole_brain(scan.coverage):
        verdict += check_volumes(labels.template_mm3.numpy(), typical, scale)
    whole = shown_whole(labels.working, scan.coverage, scan.stripped)
    if job.scan.coverage_path is not None:
        whole &= (labels.template_mm3 > STRAY_SHARE * segmenter.typical_mm3).numpy()
    write_image(job.files.cavity, labels.working > 0, job.sources | {"Type": "ROI"})
    record = SegmentationRecord(
        sources=job.source_uris,
        segmenter=EXTERNAL if given else checksum_of(BUNDLED_SEGMENTER),
        template_volumes_mm3=labels.template_mm3.numpy().round(2).tolist(),
        shown_whole=whole.tolist(),
        native_scale=scale,
        quality=verdict,
        given_sha256=given_sha256,
        input_hash=input_hash,
        braingrade_version=__version__,
    )
    write_image(job.files.native_labels, labels.native, fields_of(record), affine)
    write_image(job.files.labels, labels.working, fields_of(record))
    return record


def _with_given(own: _Labels, given: Volume, scan: Preprocessed, grid: Grid) -> _Labels:
    to_native = IDENTITY if scan.to_native is None else scan.to_native
    given_labels.check_alignment(given, to_native, own.working)
    placed = Volume(given.data.to(own.working), np.linalg.inv(to_native) @ given.affine)
    native = given_labels.with_cavity(carry(placed, grid), own.native)
    working = given_labels.with_cavity(carry(placed, WORKING_GRID), own.working) * scan.coverage
    return _Labels(working.contiguous(), native, count_voxels(native).double() * grid.voxel_mm3)
