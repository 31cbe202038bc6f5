"""Narrow the scans that were found to those of a labelled cohort."""

import logging
from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from bids_app.discovery import Finding
from braingrade.cohort.classes import LabelledScan, Labelling, describe_counts, label_scans
from braingrade.cohort.exclusions import read_listing
from braingrade.cohort.identifiers import person_key, person_label, session_key
from braingrade.cohort.image_names import has_entities, image_stem, is_image, label_of
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import NothingSelectedError, SettingsError, TableError

logger = logging.getLogger(__name__)


def excluded(
    sources: Sequence[str], entries: Sequence[str] | None, columns: Mapping[str, str] | None = None
) -> set[str]:
    """An entry is a participant, the start of a scan's name, or a file that lists such names."""
    if not entries:
        return set()
    index = _Sources(sources)
    names = [name for entry in entries for name in _listed(entry, index, columns)]
    if unmatched := sorted({name for name in names if not index.named(name)}):
        logger.warning("--exclude names no selected scan: %s", ", ".join(unmatched))
    return {source for name in names for source in index.named(name)}


def without_excluded(
    findings: Sequence[Finding],
    entries: Sequence[str] | None,
    columns: Mapping[str, str] | None = None,
) -> list[Finding]:
    gone = excluded([finding.source for finding in findings], entries, columns)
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
    outside = "not in the chosen classes, or rejected in ratings.tsv"
    return [
        f if not f.scan or f.scan in scans else Finding(f.source, "skip", outside) for f in findings
    ]


class _Sources:
    """Scans by each name that they answer to."""

    def __init__(self, sources: Sequence[str]) -> None:
        self.all = set(sources)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        self._by_key: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for source in sources:
            stem = image_stem(source)
            parts = stem.split("_") if has_entities(stem) else [f"sub-{label_of(stem)}"]
            for start in ("_".join(parts[: count + 1]) for count in range(len(parts))):
                self._by_name[start].add(source)
            key = person_key(label_of(parts[0]))
            self._spellings[key].add(parts[0])
            self._by_key[(key,)].add(source)
            for session in (part[4:] for part in parts if part.startswith("ses-")):
                self._by_key[key, session_key(session)].add(source)

    def named(self, name: str) -> set[str]:
        stem = image_stem(name.rstrip("/"))
        if exact := self._by_name.get("sub-" + stem.removeprefix("sub-")):
            return exact
        person, *sessions = stem.split("_ses-")
        key = person_key(person_label(person))
        if len(self._spellings.get(key, ())) > 1:
            return set() if sessions else self._by_name.get(f"sub-{person_label(person)}", set())
        return self._by_key.get((key, *map(session_key, sessions)), set())


def _listed(entry: str, sources: _Sources, columns: Mapping[str, str] | None) -> list[str]:
    path = Path(entry)
    if is_image(path.name) or not (path.suffix or path.is_file()):
        return [entry]
    try:
        listing = read_listing(path, columns)
    except TableError as error:
        raise SettingsError(f"--exclude: {error}") from error
    if listing.marked or not listing.is_from_qc:
        return listing.marked
    # Rows that were cut from qc.tsv all say false, and so does a whole one that is unmarked.
    if sources.all <= {source for name in listing.names for source in sources.named(name)}:
        logger.warning("--exclude %s marks no row as excluded, so nothing is left out.", entry)
        return []
    logger.warning(
        "--exclude %s marks no row, so all its %d are left out.", entry, len(listing.names)
    )
    return listing.names
