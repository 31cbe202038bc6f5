"""Give the scans that were found their ages and sexes, and say which have none."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from bids_app.exits import NotBidsError
from bids_app.findings import Finding
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import SettingsError, TableError

logger = logging.getLogger(__name__)


def phenotypes_from(args: Namespace) -> Phenotypes:
    return Phenotypes(args.bids_dir, args.labels, args.columns)


def described(
    findings: Sequence[Finding], args: Namespace, phenotypes: Phenotypes
) -> list[Finding]:
    scans = _with_options([finding.scan for finding in findings if finding.scan], args)
    try:
        by_source = {scan.source: scan for scan in phenotypes.describe_all(scans)}
        if scans:
            phenotypes.check_columns()
    except TableError as error:
        raise NotBidsError(str(error)) from error
    for table, missing in phenotypes.unlisted(scans).items():
        example = missing[0].path.name
        logger.warning(
            "%s has no row for %s, such as %s.", table.name, _scans(len(missing)), example
        )
    return [replace(f, scan=by_source[f.source]) if f.scan else f for f in findings]


def gaps_summary(findings: Sequence[Finding]) -> str:
    """How many scans have no age or sex, even if none does."""
    scans = [finding.scan for finding in findings if finding.scan]
    ageless, sexless = sum(s.age is None for s in scans), sum(s.sex is None for s in scans)
    advice = " Give them with --labels, or --age and --sex." if ageless or sexless else ""
    return f"Of {_scans(len(scans))}, {ageless} without an age and {sexless} without a sex.{advice}"


def _with_options(scans: list[Scan], args: Namespace) -> list[Scan]:
    given = {name: value for name in ("age", "sex") if (value := getattr(args, name)) is not None}
    visits = {(scan.participant, scan.session if "age" in given else None) for scan in scans}
    if given and len(visits) > 1:
        raise SettingsError(
            f"--{' and --'.join(given)} would go to {len(visits)} people or sessions. Select one, "
            "or give --labels a table with the columns filename (or participant_id), age and sex."
        )
    return [replace(scan, **given, supplied=tuple(given)) for scan in scans] if given else scans


def _scans(count: int) -> str:
    return "1 scan" if count == 1 else f"{count} scans"
