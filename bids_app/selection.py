"""Narrow the scans that were found to those of a labelled cohort."""

import logging
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

from bids_app.discovery import Finding
from bids_app.exits import NothingSelectedError
from braingrade.cohort.labels import LabelledScan, Labelling, describe_counts, label_scans
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.errors import SettingsError
from braingrade.scan import Scan

logger = logging.getLogger(__name__)


def without_excluded(findings: Sequence[Finding], entries: Sequence[str] | None) -> list[Finding]:
    """An entry is a participant, the start of a scan's name, or a file with one on each line."""
    names = {_normalised(name) for entry in entries or [] for name in _listed(entry)}
    matches = [names & _starts(Path(finding.source).name) for finding in findings]
    if unmatched := names.difference(*matches):
        logger.warning("--exclude names no selected scan: %s", ", ".join(sorted(unmatched)))
    return [
        Finding(finding.source, "skip", "excluded") if matched else finding
        for finding, matched in zip(findings, matches, strict=True)
    ]


def labelled(
    args: Namespace, findings: Sequence[Finding], phenotypes: Phenotypes
) -> list[LabelledScan]:
    labelling = Labelling(
        args.label_column, tuple(args.classes), args.site_column, args.horizon_months
    )
    scans, others = label_scans(scans_of(findings), phenotypes, labelling)
    if others:
        logger.warning(
            "Left out, as their %s is neither class: %s.",
            args.label_column,
            describe_counts(others),
        )
    return scans


def scans_of(findings: Sequence[Finding]) -> list[Scan]:
    if scans := [finding.scan for finding in findings if finding.scan]:
        return scans
    reasons = "".join(f" {finding.source}: {finding.reason}" for finding in findings[:1])
    raise NothingSelectedError(f"No T1-weighted scan matches the selection.{reasons}")


def only(findings: Sequence[Finding], scans: Collection[Scan]) -> list[Finding]:
    outside = "not in the chosen classes"
    return [
        f if not f.scan or f.scan in scans else Finding(f.source, "skip", outside) for f in findings
    ]


def _listed(entry: str) -> list[str]:
    path = Path(entry)
    if ".nii" in path.name or not (path.suffix or path.is_file()):
        return [entry]
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise SettingsError(f"--exclude {entry} cannot be read as UTF-8 text: {error}") from error
    cells = [line.split("\t")[0].strip(' "') for line in lines]
    return [
        cell
        for cell in cells
        if cell and cell[0] != "#" and cell not in ("participant_id", "source")
    ]


def _normalised(name: str) -> str:
    return "sub-" + Path(name).name.partition(".")[0].removeprefix("sub-")


def _starts(filename: str) -> set[str]:
    parts = filename.partition(".")[0].split("_")
    return {"_".join(parts[: count + 1]) for count in range(len(parts))}
