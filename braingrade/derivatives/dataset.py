"""The files at the top of the output folder."""

import os
import re
from pathlib import Path

from braingrade import __version__
from braingrade.derivatives.integrity import is_intact
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import read_json, write_bytes, write_json

NAME = "braingrade"
NOT_YET_IN_BIDS = ["*_xfm.*", "*_statmap.*", "*_morph.*", "*_grades.*", "*_cells.*", "*_qc.json",
                   "*_predictions.*", "*.html", "group", "logs", "training",
                   "transforms", "*_composites.*", "seg-*.txt", "norms", "ratings.tsv",
                   "*_thumbnail.jpg"]  # fmt: skip
FIRST_README = """\
# braingrade derivatives

Standardised images, segmentations, grading maps, structure tables and predictions from
T1-weighted MRI. Each table's JSON sidecar explains its columns, and each scan's `_qc.json` says
whether its results can be used. For research use only: braingrade is not a medical device.
"""
README = f"""\
{FIRST_README}
**The standardised images (`*_desc-preproc_T1w.nii.gz`) show faces**, unless the source was defaced.
Remove or deface them before you share this folder. The pages show no face.
"""


def check_output_folder(out_dir: Path, bids_dir: Path | None = None) -> None:
    """Refuse a folder in which we could overwrite what is not ours."""
    if bids_dir is not None and out_dir.resolve() == bids_dir.resolve():
        raise SettingsError(
            f"The output folder is the input dataset. Try {bids_dir}/derivatives/{NAME}."
        )
    if out_dir.exists() and not out_dir.is_dir():
        raise SettingsError(f"The output folder {out_dir} is a file.")
    description = out_dir / "dataset_description.json"
    occupied = any(out_dir.glob("sub-*")) or description.exists()
    if not is_intact(description) and any(out_dir.glob("sub-*/**/anat/*_qc.json")):
        return  # ours, with a damaged or dropped description that the next scan writes again
    makers = read_json(description).get("GeneratedBy") or [{}]
    if occupied and not (isinstance(makers, list) and makers[0].get("Name") == NAME):
        raise SettingsError(
            f"{out_dir} holds a dataset that {NAME} did not make. Use another folder."
        )


def dataset_name(bids_dir: Path) -> str:
    return str(read_json(bids_dir / "dataset_description.json").get("Name") or "")


def dataset_link(bids_dir: Path) -> str:
    """What the sidecars call a source dataset, so that several can share an output folder."""
    return re.sub(r"[^a-zA-Z0-9]", "", dataset_name(bids_dir))[:60] or "source"


def start_dataset(out_dir: Path, bids_dir: Path) -> None:
    """Make the folder a BIDS derivative dataset. Many jobs may do so at once."""
    check_output_folder(out_dir, bids_dir)
    description = {
        "Name": "braingrade outputs",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": NAME, "Version": __version__}],
    }
    path, link = out_dir / "dataset_description.json", dataset_link(bids_dir)
    earlier = read_json(path)
    # An absolute path would tell whoever gets this folder about the machine that made it.
    links = {
        name: f"sourcedata/{name}" if target.startswith("file:") else target
        for name, target in earlier.get("DatasetLinks", {}).items()
    }
    if out_dir.resolve().is_relative_to(bids_dir.resolve()):
        links[link] = os.path.relpath(bids_dir.resolve(), out_dir.resolve())
    links.setdefault(link, f"sourcedata/{link}")
    write_json(path, earlier | description | {"DatasetLinks": links})
    ignore_new_names(out_dir)
    readme = out_dir / "README.md"
    is_ours = readme.is_file() and readme.read_bytes() == FIRST_README.encode()
    if is_ours or not any(out_dir.glob("README*")):
        write_bytes(readme, README.encode())


def ignore_new_names(out_dir: Path) -> None:
    """List in .bidsignore what BIDS does not define yet, and keep what the user put there."""
    ignore = out_dir / ".bidsignore"
    patterns = (ignore.read_text().splitlines() if ignore.exists() else []) + NOT_YET_IN_BIDS
    write_bytes(ignore, "".join(f"{pattern}\n" for pattern in dict.fromkeys(patterns)).encode())
