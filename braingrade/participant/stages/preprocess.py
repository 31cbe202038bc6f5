"""Read, mask, register, correct, standardise and check."""

from braingrade import __version__
from braingrade.derivatives.dataset import dataset_name
from braingrade.derivatives.freshness import discard_all_but, discard_if_outdated, is_current
from braingrade.derivatives.preprocessed import DESCRIPTION, write_preprocessed
from braingrade.derivatives.records import PreprocessingRecord, Recipe
from braingrade.imaging.geometry import Volume
from braingrade.imaging.preprocessing import Evidence, Preprocessed, adopt_registered, preprocess
from braingrade.imaging.quality import check_brainless, check_header, check_image
from braingrade.imaging.reading import read_image, source_sha256
from braingrade.imaging.verdict import Verdict
from braingrade.participant.job import Job, Progress
from braingrade.runtime.devices import choose_device
from braingrade.runtime.errors import UnusableScanError
from braingrade.runtime.files import hash_of


def preprocess_scan(job: Job, _before: Progress) -> Progress:
    outputs, stored = job.files.of_preprocessing(), PreprocessingRecord.find(job.files)
    recipe = job.options.recipe(earlier=stored.preprocessing if stored else None)
    try:
        contents = [source_sha256(path) for path in (job.scan.path, job.scan.coverage_path) if path]
    except UnusableScanError as error:
        return Progress(Verdict(failures=[f"unreadable: {error}"]), keep_earlier=True)
    input_hash = hash_of(__version__, recipe, job.scan.is_registered, contents)
    if stored and is_current(outputs, input_hash):
        return Progress(stored.quality, input_hash, computed=False)
    discard_if_outdated(job.files, outputs, input_hash, upstream=[])
    try:
        image = read_image(job.scan.path)
        mask = read_image(job.scan.coverage_path).volume if job.scan.coverage_path else None
    except UnusableScanError as error:
        return _unusable(job, Verdict(failures=[f"unreadable: {error}"]))
    verdict = check_header(image)
    try:
        scan, evidence = _preprocess(job, recipe, image.volume, mask)
        verdict += check_image(scan, evidence, declared_coverage=mask is not None)
    except UnusableScanError as error:
        return _unusable(
            job, verdict + check_brainless(image.volume) + Verdict(failures=[f"brain: {error}"])
        )
    record = PreprocessingRecord(
        description=DESCRIPTION,
        skull_stripped=scan.stripped,
        source_was_registered=scan.to_native is None,
        source_voxel_mm=scan.voxel_mm,
        sources=job.source_uris,
        preprocessing=recipe,
        source_dataset=dataset_name(job.scan.dataset),
        source_sha256=contents[0],
        source_fingerprint=image.fingerprint(),
        quality=verdict,
        input_hash=input_hash,
    )
    write_preprocessed(job.files, scan, record)
    return Progress(verdict, input_hash)


def _preprocess(
    job: Job, recipe: Recipe, volume: Volume, mask: Volume | None
) -> tuple[Preprocessed, Evidence]:
    device = choose_device(job.options.device)
    volume = volume.with_data(volume.data.to(device))
    if job.scan.is_registered:
        return adopt_registered(volume, mask and mask.with_data((mask.data > 0).to(volume.data)))
    return preprocess(volume, recipe)


def _unusable(job: Job, verdict: Verdict) -> Progress:
    discard_all_but(job.files, [job.files.qc, job.files.predictions])
    return Progress(verdict)
