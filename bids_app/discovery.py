"""Find the T1-weighted scans of a dataset, and say what is to be done with each."""

import json
import logging
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bids import BIDSLayout, BIDSLayoutIndexer
from bids.layout import Query

from bids_app.exits import NotBidsError
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.imaging.working_space import SPACE
from braingrade.runtime.errors import (
    NothingSelectedError,
    SettingsError,
    TableError,
    UnusableScanError,
)

SKIPPED_ENTITIES = {"ce": "contrast-enhanced", "chunk": "only a chunk of the head"}
IMAGES = re.compile(r"_T1w\.nii(\.gz)?$")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    source: str
    action: Literal["process", "skip", "refuse"]
    reason: str = ""
    scan: Scan | None = None


def find_scans(args: Namespace, phenotypes: Phenotypes) -> list[Finding]:
    """A finding for each selected T1w file, and for each selected participant without one."""
    check_dataset(args.bids_dir, args.skip_bids_validation)
    folders = _participant_folders(args.bids_dir, args.participant_label)
    sessions = set(args.session_label or [])
    everything, selected = _query(args.bids_dir, folders, _read_filter(args.bids_filter_file))
    findings = [_judge(path, args.bids_dir) for path in selected]
    if sessions:
        findings = [f for f in findings if sessions & {p[4:] for p in Path(f.source).parts[1:2]}]
    findings = list(_without_duplicates(findings))
    imaged = {path.relative_to(args.bids_dir).parts[0] for path in everything}
    findings += [_without_t1w(args.bids_dir / name) for name in sorted(folders - imaged)]
    try:
        described = [
            Finding(f.source, f.action, f.reason, f.scan and phenotypes.describe(f.scan))
            for f in findings
        ]
    except TableError as error:
        raise NotBidsError(str(error)) from error
    if unlisted := phenotypes.unlisted(finding.scan for finding in findings if finding.scan):
        logger.warning(
            "participants.tsv has no row for %d participants, such as sub-%s.",
            len(unlisted),
            unlisted[0],
        )
    return sorted(described, key=lambda finding: finding.source)


def listed_scans(root: Path) -> list[Scan]:
    """The scans that would be processed, by their names alone: much faster than pybids."""
    paths = [*root.glob("sub-*/anat/sub-*_T1w.nii*"), *root.glob("sub-*/ses-*/anat/sub-*_T1w.nii*")]
    return [scan for path in paths if (scan := _judge(path, root).scan)]


def check_dataset(root: Path, lenient: bool) -> None:
    if not root.is_dir():
        raise NotBidsError(f"{root} is not a folder.")
    if lenient:
        return
    try:
        description = json.loads(
            (root / "dataset_description.json").read_text(encoding="utf-8-sig")
        )
        if not {"Name", "BIDSVersion"} <= description.keys():
            raise ValueError("it needs Name and BIDSVersion")
    except (OSError, ValueError, AttributeError) as error:
        raise NotBidsError(
            f"{root} is not a BIDS dataset: it has no valid dataset_description.json ({error})."
        ) from error


def _participant_folders(root: Path, labels: list[str] | None) -> set[str]:
    if not labels:
        return {
            entry.name
            for entry in os.scandir(root)
            if entry.name.startswith("sub-") and entry.is_dir()
        }
    names = {f"sub-{label}" for label in labels}
    if absent := sorted(name for name in names if "/" in name or not (root / name).is_dir()):
        raise NothingSelectedError(f"{root} has no {', '.join(absent)}.")
    return names


class _Selected:
    """A pattern for pybids that ignores all but the anatomy of the selected participants."""

    def __init__(self, folders: set[str]) -> None:
        self._folders = folders

    def search(self, relative: str) -> bool:
        parts = relative.strip("/").split("/")
        inner = [part for part in parts[1:] if not part.startswith("ses-")]
        wanted = parts[0] in self._folders and inner[:1] in ([], ["anat"])
        return parts not in (["."], [""]) and (not wanted or parts[-1].startswith("."))


def _query(root: Path, folders: set[str], filters: dict[str, Any]) -> tuple[list[Path], list[Path]]:
    """All T1w images of these participants, and those that pass the filters."""
    # Without validation, since pybids would drop a badly named scan silently.
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=[_Selected(folders)])
    layout = BIDSLayout(root, validate=False, indexer=indexer, config=["bids", "derivatives"])

    def get(**entities: Any) -> list[Path]:
        found = layout.get(return_type="filename", invalid_filters="allow", **entities)
        return [Path(name) for name in found if IMAGES.search(name)]

    return get(), get(**filters)


def _read_filter(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    from bids.layout.models import Config

    try:
        queries = {
            k.lower(): v for k, v in json.loads(path.read_text(encoding="utf-8-sig")).items()
        }
        filters = dict(queries["t1w"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SettingsError(
            f'{path} must be JSON such as {{"t1w": {{"run": 1}}}} ({error!r}).'
        ) from error
    known = {entity for name in ("bids", "derivatives") for entity in Config.load(name).entities}
    if unknown := filters.keys() - known:
        raise SettingsError(
            f"{path}: {', '.join(unknown)} is not among {', '.join(sorted(known))}."
        )
    return {
        k: Query.NONE if v is None else Query.ANY if v == "*" else v for k, v in filters.items()
    }


def _judge(path: Path, root: Path) -> Finding:
    source = path.relative_to(root).as_posix()
    try:
        scan = Scan(path)
    except UnusableScanError as error:
        return Finding(source, "refuse", str(error))
    if scan.source != source:
        return Finding(source, "refuse", f"its name is not BIDS here: it belongs in {scan.folder}")
    entities = scan.entities
    reasons = [reason for entity, reason in SKIPPED_ENTITIES.items() if entity in entities]
    if entities.get("part", "mag") != "mag":
        reasons.append("not a magnitude image")
    if entities.get("space", SPACE) != SPACE:
        reasons.append(f"in another space than {SPACE}")
    return Finding(source, "skip", reasons[0]) if reasons else Finding(source, "process", "", scan)


def _without_duplicates(findings: list[Finding]) -> Iterator[Finding]:
    """Of files whose outputs would share names, take the one in native space, or the first."""
    taken: dict[str, str] = {}
    for finding in sorted(
        findings, key=lambda f: (bool(f.scan and f.scan.is_registered), f.source)
    ):
        first = (
            taken.setdefault(finding.scan.stem, finding.source) if finding.scan else finding.source
        )
        same = first == finding.source
        yield finding if same else Finding(finding.source, "skip", f"another copy of {first}")


def _without_t1w(folder: Path) -> Finding:
    uniform = any(folder.glob("**/anat/*_UNIT1.nii*"))
    return Finding(
        folder.name, "skip", "only an MP2RAGE UNIT1 image, no T1w" if uniform else "no T1w image"
    )
