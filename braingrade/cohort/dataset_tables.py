"""Which tables a dataset has, and their rows about a person."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from braingrade.cohort.column_names import FILE, PERSON, SESSION
from braingrade.cohort.identifiers import person_key
from braingrade.cohort.image_names import images_in
from braingrade.cohort.person_tables import Entry, PersonTable, id_column_of
from braingrade.cohort.scan import Scan
from braingrade.cohort.table_files import TABLE_SUFFIXES
from braingrade.cohort.table_reading import Table
from braingrade.runtime.errors import TableError

logger = logging.getLogger(__name__)


def holds_plain_images(root: Path) -> bool:
    """Whether it is a folder of images, rather than of BIDS participants."""
    if not root.is_dir():
        return False
    with os.scandir(root) as entries:
        if any(entry.name.startswith("sub-") and entry.is_dir() for entry in entries):
            return False
    return bool(images_in(root))


class DatasetTables:
    """Each table is read once, when it is first needed."""

    def __init__(self, root: Path, labels: Path | None, renamed: Mapping[str, str]) -> None:
        self.root, self._labels_path, self._renamed = root, labels, renamed
        self.columns: dict[str, None] = {}  # of every table seen so far, in order
        self._chosen: set[str] = set()  # the roles whose column from --columns has been seen
        self._read: dict[Path, PersonTable | None] = {}

    @cached_property
    def plain(self) -> bool:
        return holds_plain_images(self.root)

    @cached_property
    def labels(self) -> PersonTable | None:
        path = self._labels_path
        return self._table(path, (PERSON, FILE), delimiter=None) if path else None

    @cached_property
    def shared(self) -> list[PersonTable]:
        """The tables at the top of the dataset. A fault in one is everyone's, so it is raised."""
        keys = (PERSON, FILE) if self.plain else (PERSON,)
        standard = self._table(self.root / "participants.tsv", keys)
        others = [self.root / f"participants{suffix}" for suffix in TABLE_SUFFIXES[1:]]
        # A .txt, or any of them beside a participants.tsv, may be anything and must not stop a run.
        read = {
            p: self._optional if standard or p.suffix == ".txt" else self._table for p in others
        }
        tables = [
            self._optional(self.root / "sessions.tsv", keys),
            standard,
            *(read[path](path, keys, None) for path in others),
        ]
        return [table for table in tables if table]

    def entries(self, person: str, sessions: Collection[str]) -> list[Entry]:
        """From the labels, then from the most specific tables, but not from ``phenotype/``."""
        tables = [self.labels, *self._own_tables(person, sessions), *self.shared]
        return [e for table in tables if table for e in self.entries_in(table, person, sessions)]

    def phenotype_entries(
        self, person: str, sessions: Collection[str], is_wanted: Callable[[str], object]
    ) -> Iterator[Entry]:
        """From those tables under ``phenotype/`` that have a wanted column. They can be large."""
        for path, headings in self._phenotype_headings.items():
            wanted = any(map(is_wanted, headings + self._phenotype_roles[path]))
            if wanted and (table := self._optional(path, (PERSON,), None)):
                yield from self.entries_in(table, person, sessions)

    def entries_in(self, table: PersonTable, person: str, sessions: Collection[str]) -> list[Entry]:
        return list(table.entries(person, sessions, self._is_unique))

    def has_chosen(self, role: str) -> bool:
        """Whether a table seen so far has the column that ``--columns`` gives this role."""
        return role in self._chosen or any(role in h for h in self._phenotype_roles.values())

    def sessions_of(self, person: str) -> set[str]:
        if self.plain:
            return {s.session for s in self._images.get(person, []) if s.session}
        return {path.name[4:] for path in (self.root / f"sub-{person}").glob("ses-*")}

    @cached_property
    def people(self) -> list[str]:
        if self.plain:
            return list(self._images)
        names = (entry.name for entry in os.scandir(self.root)) if self.root.is_dir() else ()
        return sorted(name[4:] for name in names if name.startswith("sub-") and "." not in name)

    def _own_tables(self, person: str, sessions: Collection[str]) -> list[PersonTable | None]:
        name = f"sub-{person}"
        scans = [f"ses-{session}/{name}_ses-{session}_scans.tsv" for session in sorted(sessions)]
        keys = dict.fromkeys([*scans, f"{name}_scans.tsv"], FILE) | {
            f"{name}_sessions.tsv": SESSION
        }
        return [self._table(self.root / name / f, (key,), owner=person) for f, key in keys.items()]

    def _table(
        self,
        path: Path,
        keys: tuple[str, ...],
        delimiter: str | None = "\t",
        owner: str | None = None,
    ) -> PersonTable | None:
        if path not in self._read and os.path.lexists(path):
            table = Table(path, keys, self._renamed, delimiter)
            by_either = len(keys) > 1
            images = self.people if self.plain else ()
            id_column = id_column_of(table, images) if by_either else table.column_for(keys[0])
            if not id_column:
                raise TableError(f"{path} has no {keys[0]} column. See --columns.")
            self._read[path] = PersonTable(table, id_column, owner, self.plain)
            self.columns |= dict.fromkeys(table.columns)
            self._chosen |= table.chosen.keys()
        return self._read.get(path)

    def _optional(
        self, path: Path, keys: tuple[str, ...], delimiter: str | None = "\t"
    ) -> PersonTable | None:
        try:
            return self._table(path, keys, delimiter)
        except TableError as error:
            logger.warning("This table is not used: %s", error)
            self._read[path] = None
            return None

    @cached_property
    def _phenotype_headings(self) -> dict[Path, list[str]]:
        found = {}
        for path in sorted((self.root / "phenotype").glob("[!.~]*")):
            if path.suffix == ".tsv" and path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as stream:
                    found[path] = [cell.strip(' "\n') for cell in stream.readline().split("\t")]
            # Only a tidy TSV shows its columns on its first line.
            if path.suffix in TABLE_SUFFIXES and PERSON not in found.get(path, []):
                table = self._optional(path, (PERSON,), None)
                found[path] = table.table.headings if table else []
        self.columns |= {name.lower(): None for row in found.values() for name in row if name}
        return found

    @cached_property
    def _phenotype_roles(self) -> dict[Path, list[str]]:
        return {
            path: [r for r, name in self._renamed.items() if name.lower() in map(str.lower, row)]
            for path, row in self._phenotype_headings.items()
        }

    @cached_property
    def _images(self) -> dict[str, list[Scan]]:
        images: dict[str, list[Scan]] = {}
        for scan in map(Scan, images_in(self.root)):
            images.setdefault(scan.participant, []).append(scan)
        return images

    def _is_unique(self, person: str) -> bool:
        return self._namesakes[person_key(person)] <= 1

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(map(person_key, self.people))
