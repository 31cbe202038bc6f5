"""What a run would discard without making it again. That needs ``--replace``."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from braingrade.derivatives.records import ModelRecord
from braingrade.participant.choices import Earlier, has_own_norms
from braingrade.participant.job import Job, Options
from braingrade.runtime.errors import BundleError, ConflictError
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER, EXTERNAL

OTHER_IMAGE = "results of another image under the same name"
OTHER_MODEL = "results of another model named {}"
LOST_NORMS = "z-scores from norms that the output folder has no copy of (give --norms again)"
LOST_RECORDS = (
    "results whose sidecars are damaged or dropped, so that their image or options are unknown "
    "(restore them, as with `datalad get`)"
)
OTHER_RECIPE = "results of another recipe than the models allow (give --preproc to change it)"
REFIT = "refit them with `braingrade BIDS_DIR NEW_OUT_DIR train --method norms --model-out DIR`"
UNFIT_NORMS = f"z-scores from norms of another segmenter ({REFIT}, and give --norms)"


def is_other_model(stored: ModelRecord | None, sha256: str, bundled: bool) -> bool:
    """A later release of a bundled model is not another model, but its replacement."""
    if stored is None or stored.prediction.model_sha256 == sha256:
        return False
    return not (bundled and stored.bundled is not False)


def has_lost_records(job: Job, earlier: Earlier) -> bool:
    """Whether the run would overwrite results of which it cannot tell how they were made."""
    files = job.files
    records = {
        files.preproc: earlier.preprocessing,
        files.labels: earlier.segmentation,
        files.volumes: earlier.volumes,
    }
    asked = (bundle.manifest.name for bundle in job.bundles)
    lost_model = any(name in earlier.models and earlier.models[name] is None for name in asked)
    return lost_model or any(
        os.path.lexists(path) and not record for path, record in records.items()
    )


def norms_conflict(norms: Path, earlier: Earlier, segmenter: str) -> str | None:
    """Whether z-scores from a user's norms could not be made again for this segmenter."""
    if not has_own_norms(earlier.volumes):
        return None
    from braingrade.segmentation.norms import load_norms

    try:
        fitted_to = load_norms(norms).segmenter
    except BundleError:
        return LOST_NORMS
    applied = earlier.segmentation is not None and earlier.segmentation.segmenter == fitted_to
    return UNFIT_NORMS if applied and fitted_to != segmenter and norms != BUNDLED_NORMS else None


def norms_warning(options: Options) -> str | None:
    """Why norms that were asked for will give no z-scores."""
    if options.norms is None:
        return None
    from braingrade.segmentation.norms import load_norms

    if load_norms(options.norms).segmenter in (checksum_of(BUNDLED_SEGMENTER), EXTERNAL):
        return None
    return (
        f"{options.norms} was fitted to another segmenter's volumes, so it is not applied and "
        f"volume_z is n/a. Models that read z-scores use the bundled norms. To use yours, {REFIT}."
    )


def refuse(out_dir: Path, options: Options, found: Iterable[tuple[str, Sequence[str]]]) -> None:
    """Stop if any of these scans has a conflict, with a count of each kind."""
    if options.replace:
        return
    scans = defaultdict(list)
    for stem, conflicts in found:
        for conflict in conflicts:
            scans[conflict].append(stem)
    if not scans:
        return
    counts = "; ".join(
        f"{stems[0]} has {what}"
        if len(stems) == 1
        else f"{len(stems)} scans, such as {stems[0]}, have {what}"
        for what, stems in scans.items()
    )
    total = len({stem for stems in scans.values() for stem in stems})
    raise ConflictError(
        f"Nothing was computed, since {total} of the scans in {out_dir} would lose results that "
        f"this run would not make again: {counts}. Use a new output folder, or discard them with "
        "--replace."
    )
