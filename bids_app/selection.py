"""Narrow the scans that were found to those of a labelled cohort."""

import logging
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

from bids_app.discovery import Finding
from braingrade.cohort.classes import LabelledScan, Labelling, describe_counts, label_scans
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.cohort.table_reading import MISSING
from braingrade.runtime.errors import NothingSelectedError, SettingsError

logger = logging.getLogger(__name__)


def excluded(sources: Sequence[str], entries: Sequence[str] | None) -> set[str]:
    """An entry is a participant, the start of a scan's name, or a file with one on each line."""
    names = {_normalised(name) for entry in entries or [] for name in _listed(entry)}
    matches = {source: names & _starts(Path(source).name) for source in sources}
    if unmatched := names.difference(*matches.values()):
        logger.warning("--exclude names no selected scan: %s", ", ".join(sorted(unmatched)))
    return {source for source, matched in matches.items() if matched}


def without_excluded(findings: Sequence[Finding], entries: Sequence[str] | None) -> list[Finding]:
    gone = excluded([finding.source for finding in findings], entries)
    return [Finding(f.source, "skip", "excluded") if f.source in gone else f for f in findings]


def labelling(args: Namespace) -> Labelling:
    column, classes = args.label_column or Labelling.column, args.classes or Labelling.classes
    return Labelling(column, (classes[0], classes[1]), args.site_column, args.horizon_months)


def labelled(
    args: Namespace, findings: Sequence[Finding], phenotypes: Phenotypes
) -> list[LabelledScan]:
    scans, others = label_scans(scans_of(findings), phenotypes, labelling(args))
    if others:
        logger.warning(
            "Left out, as their %s is neither class: %s.",
            labelling(args).column,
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
    rows = [[cell.strip(' "') for cell in line.split("\t")] for line in lines]
    rows = [row for row in rows if row[0] and row[0][0] != "#"]
    header = [cell.lower() for cell in rows[0]] if rows else []
    if not {"participant_id", "source"} & set(header):
        return [row[0] for row in rows]
    return [_named(dict(zip(header, row, strict=False))) for row in rows[1:]]


def _named(row: dict[str, str]) -> str:
    """The most specific thing that a table's row names."""
    known = {column: cell for column, cell in row.items() if cell.lower() not in MISSING}
    session = known.get("session_id", "").removeprefix("ses-")
    return known.get("source") or known.get("participant_id", "") + (session and f"_ses-{session}")


def _normalised(name: str) -> str:
    return "sub-" + Path(name).name.partition(".")[0].removeprefix("sub-")


def _starts(filename: str) -> set[str]:
    parts = filename.partition(".")[0].split("_")
    return {"_".join(parts[: count + 1]) for count in range(len(parts))}
