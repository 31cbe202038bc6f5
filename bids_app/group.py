"""The group level."""

import logging
from argparse import Namespace

from bids_app import selection
from bids_app.discovery import check_dataset, find_scans
from bids_app.exits import Exit
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.names import GROUP
from braingrade.errors import NothingSelectedError
from braingrade.group.flow import GroupOptions, summarise_group
from braingrade.group.results import finished_scans
from braingrade.scan import Scan

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    check_dataset(args.bids_dir, args.skip_bids_validation)
    phenotypes = Phenotypes(args.bids_dir, args.labels)
    scans = _selected(args, phenotypes, finished_scans(args.bids_dir, args.out_dir))
    excluded = selection.excluded([scan.source for scan in scans], args.exclude)
    options = GroupOptions(
        selection.labelling(args),
        bool(args.label_column or args.classes),
        args.covariates,
        scans,
        [scan for scan in scans if scan.source in excluded],
        _unfinished(args, scans),
        args.nprocs,
    )
    summarise_group(phenotypes, args.out_dir, options)
    logger.info("%d scans are summed up in %s.", len(scans), args.out_dir / GROUP / "report.html")
    return Exit.DONE


def _selected(args: Namespace, phenotypes: Phenotypes, scans: list[Scan]) -> list[Scan]:
    if args.participant_label:
        scans = [scan for scan in scans if scan.participant in args.participant_label]
    if args.session_label:
        scans = [scan for scan in scans if scan.session in args.session_label]
    if args.bids_filter_file:
        passing = {finding.source for finding in find_scans(args, phenotypes)}
        scans = [scan for scan in scans if scan.source in passing]
    if not scans:
        raise NothingSelectedError(f"No result in {args.out_dir} matches the selection.")
    return scans


def _unfinished(args: Namespace, scans: list[Scan]) -> list[str]:
    """A job that crashed leaves no verdict, and must not pass unnoticed."""
    expected = args.participant_label or [p.name[4:] for p in args.bids_dir.glob("sub-*/")]
    if absent := sorted(set(expected) - {scan.participant for scan in scans}):
        shown = ", ".join(f"sub-{label}" for label in absent[:10]) + ", ..." * (len(absent) > 10)
        return [f"{len(absent)} participants have no selected results: {shown}."]
    return []
