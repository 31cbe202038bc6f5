"""The standardised image with its coverage and transform, which all later stages read."""

import torch

from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.derivatives.records import PreprocessingRecord, fields_of
from braingrade.imaging.geometry import IDENTITY
from braingrade.imaging.itk import itk_affine_bytes, read_itk_affine
from braingrade.imaging.preprocessing import INTENSITY_STEP, Preprocessed
from braingrade.runtime.files import write_bytes, write_json

DESCRIPTION = "Denoised, bias-corrected and standardised: grey matter 150, white 250."


def write_preprocessed(files: ScanFiles, scan: Preprocessed, record: PreprocessingRecord) -> None:
    sources: dict[str, object] = {"Sources": record.sources}
    write_bytes(
        files.transform, itk_affine_bytes(IDENTITY if scan.to_native is None else scan.to_native)
    )
    usage = "With antsApplyTransforms, this resamples the source image into the template."
    write_json(sidecar(files.transform), fields_of(record, {"Description": usage}))
    seen = {"Type": "ROI", "Description": "Where the source image has data."}
    write_image(files.coverage, scan.coverage, sources | seen)
    steps = (scan.image / INTENSITY_STEP).byte()
    write_image(files.preproc, steps, fields_of(record), slope=INTENSITY_STEP)


def read_preprocessed(files: ScanFiles, device: torch.device) -> Preprocessed:
    record = PreprocessingRecord.load(files)
    return Preprocessed(
        read_working_image(files.preproc).to(device).float(),
        read_working_image(files.coverage).to(device).bool(),
        None if record.source_was_registered else read_itk_affine(files.transform),
        record.skull_stripped,
        record.source_voxel_mm,
    )
