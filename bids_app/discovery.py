"""Find the T1-weighted scans of a dataset, and say what is to be done with each."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from bids_app import strays
from bids_app.demographics import described
from bids_app.exits import NotBidsError
from bids_app.findings import Finding, finding_for
from bids_app.plain_images import plain_findings
from braingrade.cohort.dataset_tables import holds_plain_images
from braingrade.cohort.image_names import bids_name_problem, image_stem, is_image, label_of
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import NothingSelectedError, SettingsError

__all__ = ["Finding", "check_dataset", "find_scans", "listed_scans"]
IMAGES = re.compile(r"_T1w\.nii(\.gz)?$")
EXPECTED = (
    "Expected a BIDS dataset (dataset_description.json and sub-* folders), a NIfTI or MGZ image, "
    "or a folder of such images."
)


def find_scans(args: Namespace, phenotypes: Phenotypes) -> list[Finding]:
    """A finding for each selected T1w file, and for each selected participant without one."""
    if args.image or holds_plain_images(args.bids_dir):
        findings = _plain(args)
    else:
        check_dataset(args.bids_dir, args.skip_bids_validation)
        findings = _in_bids(args)
    return described(sorted(findings, key=lambda finding: finding.source), args, phenotypes)


def listed_scans(root: Path) -> list[Scan]:
    """The scans that would be processed, by their names alone: much faster than pybids."""
    if holds_plain_images(root):
        return [finding.scan for finding in plain_findings(root) if finding.scan]
    paths = [*root.glob("sub-*/anat/sub-*_T1w.nii*"), *root.glob("sub-*/ses-*/anat/sub-*_T1w.nii*")]
    return [scan for path in paths if (scan := _judge(path, root).scan)]


def check_dataset(root: Path, lenient: bool) -> None:
    if not root.is_dir():
        kind = "is not a NIfTI or MGZ image" if root.exists() else "does not exist"
        raise NotBidsError(f"{root} {kind}. {EXPECTED}")
    if lenient or holds_plain_images(root):
        return
    try:
        description = json.loads(
            (root / "dataset_description.json").read_text(encoding="utf-8-sig")
        )
        if not {"Name", "BIDSVersion"} <= description.keys():
            raise ValueError("it needs Name and BIDSVersion")
    except (OSError, ValueError, AttributeError) as error:
        if not (root / "dataset_description.json").exists() and not any(root.glob("sub-*")):
            raise NotBidsError(f"{root} holds no scans. {EXPECTED} {_advice(root)}") from error
        raise NotBidsError(
            f"{root} is not a BIDS dataset: it has no valid dataset_description.json ({error})."
        ) from error


def _advice(root: Path) -> str:
    nearby = (path for pattern in ("*", "*/*", "*/*/*") for path in islice(root.glob(pattern), 500))
    if image := next((path for path in nearby if is_image(path.name)), None):
        return f"Subfolders are not searched, but {image.relative_to(root)} is an image."
    return "Convert DICOM and other formats first, as with dcm2niix."


def _plain(args: Namespace) -> list[Finding]:
    if args.bids_filter_file:
        raise SettingsError("--bids-filter-file needs a BIDS dataset. Try --participant-label.")
    if args.image and not os.path.lexists(args.image):
        raise NotBidsError(f"{args.image} does not exist.")
    findings = [finding_for(Scan(args.image))] if args.image else plain_findings(args.bids_dir)
    named = {f.source: Scan(Path(f.source)) for f in findings if is_image(Path(f.source).name)}
    people = {label_of(image_stem(label)) for label in args.participant_label or ()}
    if absent := people - {scan.participant for scan in named.values()}:
        raise NothingSelectedError(f"{args.bids_dir} has no image of {', '.join(sorted(absent))}.")
    if people:
        findings = [
            f for f in findings if f.source in named and named[f.source].participant in people
        ]
    if sessions := args.session_label:
        findings = [
            f for f in findings if f.source in named and named[f.source].session in sessions
        ]
    return findings


def _in_bids(args: Namespace) -> list[Finding]:
    root = args.bids_dir
    folders = _participant_folders(root, args.participant_label)
    everything, selected = _query(root, folders, _read_filter(args.bids_filter_file))
    findings = [_judge(path, root) for path in selected] + _strays(args, folders, set(everything))
    mentioned = {path.relative_to(root).parts[0] for path in everything}
    mentioned |= {f.source.partition("/")[0] for f in findings if f.reason != strays.UNIFORM}
    findings = [f for f in findings if f.source.partition("/")[0] in mentioned]
    if sessions := set(args.session_label or []):
        findings = [f for f in findings if sessions & {p[4:] for p in Path(f.source).parts[1:2]}]
    unmentioned = [_without_t1w(root / name) for name in sorted(folders - mentioned)]
    return [*_without_duplicates(findings), *unmentioned]


def _strays(args: Namespace, folders: set[str], known: set[Path]) -> list[Finding]:
    """What pybids passes over. It is refused only where no other scan stands in for it."""
    root, imaged = args.bids_dir, {path.parent for path in known}
    paths = [path for name in folders for path in strays.images_under(root / name)]
    paths += [] if args.participant_label else strays.outside_participants(root)
    findings = []
    for path in (p for p in paths if p not in known and strays.looks_like_t1w(p.name)):
        source = path.relative_to(root).as_posix()
        if re.search(r"_(UNIT1|MP2RAGE)\.", path.name):
            findings.append(Finding(source, "skip", strays.UNIFORM))
            continue
        reason = bids_name_problem(path.name) or f"it belongs in {Scan(path).folder}"
        is_needed = path.parent.name == "anat" and path.parent not in imaged
        findings.append(Finding(source, "refuse" if is_needed else "skip", reason))
    return findings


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

    def __init__(self, folders: set[str], start: tuple[str, ...]) -> None:
        self._folders, self._start = folders, start

    def search(self, relative: str) -> bool:
        if relative.strip("/") in (".", ""):
            return False
        parts = [*self._start, *relative.strip("/").split("/")]
        inner = [part for part in parts[1:] if not part.startswith("ses-")]
        wanted = parts[0] in self._folders and inner[:1] in ([], ["anat"])
        return not wanted or parts[-1].startswith(".")


def _query(root: Path, folders: set[str], filters: dict[str, Any]) -> tuple[list[Path], list[Path]]:
    """All T1w images of these participants, and those that pass the filters."""
    from bids import BIDSLayout, BIDSLayoutIndexer

    # A job for one participant starts in that folder, since pybids is slow to pass over others.
    start = tuple(folders) if len(folders) == 1 else ()
    top, ignored = root.joinpath(*start), _Selected(folders, start)
    # Without validation, since pybids would drop a badly named scan silently.
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=[ignored])
    layout = BIDSLayout(top, validate=False, indexer=indexer, config=["bids", "derivatives"])

    def get(**entities: Any) -> list[Path]:
        found = layout.get(return_type="filename", invalid_filters="allow", **entities)
        return [top / Path(name).relative_to(layout.root) for name in found if IMAGES.search(name)]

    return get(), get(**filters)


def _read_filter(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    from bids.layout import Query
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
    if problem := bids_name_problem(path.name):
        return Finding(source, "refuse", problem)
    scan = Scan(path)
    if scan.source != source:
        return Finding(source, "refuse", f"its name is not BIDS here: it belongs in {scan.folder}")
    return finding_for(scan)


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
    uniform = sorted(path.name for path in folder.glob("**/anat/*_UNIT1.nii*"))
    reason = f"only MP2RAGE images, no T1w: {', '.join(uniform)}" if uniform else "no T1w image"
    return Finding(folder.name, "skip", reason)
