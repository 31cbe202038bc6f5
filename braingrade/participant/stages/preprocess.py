"""Read, mask, register, correct, standardise and check."""

import dataclasses

from msgspec.structs import replace

from braingrade import __version__
from braingrade.derivatives.dataset import dataset_name
from braingrade.derivatives.freshness import discard
from braingrade.derivatives.names import sidecar
from braingrade.derivatives.preprocessed import DESCRIPTION, write_preprocessed
from braingrade.derivatives.records import PreprocessingRecord, Recipe, fields_of
from braingrade.imaging.geometry import Volume
from braingrade.imaging.overflow import undo_overflow
from braingrade.imaging.preprocessing import Evidence, Preprocessed, adopt_registered, preprocess
from braingrade.imaging.quality import check_brainless, check_header, check_scan, note_repair
from braingrade.imaging.reading import source_sha256
from braingrade.imaging.verdict import Verdict
from braingrade.participant.hashes import preprocessing_hash
from braingrade.participant.job import Job
from braingrade.participant.plan import PREPROCESSING
from braingrade.participant.progress import Progress
from braingrade.participant.source import content_key, file_key, read_source
from braingrade.runtime.devices import choose_device
from braingrade.runtime.errors import UnusableScanError
from braingrade.runtime.files import write_json


def preprocess_scan(job: Job, before: Progress) -> Progress:
    files, recipe, stored = (
        job.files,
        before.plan.choices.recipe,
        PreprocessingRecord.find(job.files),
    )
    if problem := before.plan.problem:
        return _unreadable(before, problem)
    try:
        if stored and PREPROCESSING in before.plan.kept:
            _follow_file(job, stored)
            return dataclasses.replace(before, verdict=stored.quality, input_hash=stored.input_hash)
        image, coverage = read_source(job.scan)
        sha256, stored_as = source_sha256(job.scan.path), file_key(job.scan)
    except UnusableScanError as error:
        return _unreadable(before, str(error))
    content, mask = content_key(image, coverage), coverage.volume if coverage else None
    input_hash = preprocessing_hash(job.scan, recipe, content)
    if stored is None or stored.input_hash != input_hash:
        discard(files.of_preprocessing() + files.of_segmentation())
    device = choose_device(job.options.device)
    source, repaired = undo_overflow(image.volume.with_data(image.volume.data.to(device)))
    verdict = check_header(image) + note_repair(repaired)
    try:
        scan, evidence = _preprocess(job, recipe, source, mask)
        verdict += check_scan(source, scan, evidence, declared_coverage=mask is not None)
    except UnusableScanError as error:
        verdict += check_brainless(source) + Verdict(failures=[f"brain: {error}"])
        return dataclasses.replace(before, verdict=verdict)
    record = PreprocessingRecord(
        description=DESCRIPTION,
        skull_stripped=scan.stripped,
        source_was_registered=scan.to_native is None,
        source_voxel_mm=scan.voxel_mm,
        sources=job.source_uris,
        preprocessing=recipe,
        source_dataset=dataset_name(job.scan.dataset),
        source_sha256=sha256,
        source_fingerprint=image.fingerprint,
        quality=verdict,
        input_hash=input_hash,
        braingrade_version=__version__,
        source_content_key=content,
        source_file_key=stored_as,
    )
    write_preprocessed(job.files, scan, record)
    return dataclasses.replace(before, verdict=verdict, input_hash=input_hash)


def _preprocess(
    job: Job, recipe: Recipe, volume: Volume, mask: Volume | None
) -> tuple[Preprocessed, Evidence]:
    if job.scan.is_registered:
        return adopt_registered(volume, mask and mask.with_data((mask.data > 0).to(volume.data)))
    return preprocess(volume, recipe)


def _follow_file(job: Job, stored: PreprocessingRecord) -> None:
    """Record the file that now holds the same image, so that it need not be decoded again."""
    if (stored_as := file_key(job.scan)) != stored.source_file_key:
        record = replace(
            stored,
            sources=job.source_uris,
            source_sha256=source_sha256(job.scan.path),
            source_file_key=stored_as,
        )
        write_json(sidecar(job.files.preproc), fields_of(record))


def _unreadable(before: Progress, reason: str) -> Progress:
    verdict = Verdict(failures=[f"unreadable: {reason}"])
    return dataclasses.replace(before, verdict=verdict, unreadable=True)
