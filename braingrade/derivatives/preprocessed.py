"""The standardised image with its coverage and transform, which all later stages read."""

from collections.abc import Mapping
from typing import Any

import torch

from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.derivatives.records import record
from braingrade.files import write_bytes, write_json
from braingrade.imaging.geometry import IDENTITY
from braingrade.imaging.itk import itk_affine_bytes, read_itk_affine
from braingrade.imaging.preprocessing import Preprocessed


def write_preprocessed(files: ScanFiles, scan: Preprocessed, metadata: Mapping[str, Any]) -> None:
    sources = {"Sources": metadata["Sources"]}
    registered = scan.to_native is None
    write_bytes(
        files.transform, itk_affine_bytes(IDENTITY if scan.to_native is None else scan.to_native)
    )
    usage = "With antsApplyTransforms, this resamples the source image into the template."
    write_json(sidecar(files.transform), sources | {"Description": usage})
    seen = {"Type": "ROI", "Description": "Where the source image has data."}
    write_image(files.coverage, scan.coverage, sources | seen)
    description = {
        "Description": "Denoised, bias-corrected and standardised: grey matter 150, white 250.",
        "SkullStripped": scan.stripped,
        "SourceWasRegistered": registered,
        "SourceVoxelMm": scan.voxel_mm,
    }
    write_image(files.preproc, scan.image.short(), description | dict(metadata))


def read_preprocessed(files: ScanFiles, device: torch.device) -> Preprocessed:
    metadata = record(files.of_preprocessing())
    return Preprocessed(
        read_working_image(files.preproc).to(device).float(),
        read_working_image(files.coverage).to(device).bool(),
        None if metadata["SourceWasRegistered"] else read_itk_affine(files.transform),
        metadata["SkullStripped"],
        metadata["SourceVoxelMm"],
    )
