"""What a dataset's tables say about a scan. The most specific table wins."""

import dataclasses
import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from braingrade.cohort.ages import parse_age
from braingrade.cohort.scan import Scan
from braingrade.cohort.table_reading import Conflict, Row, read_table
from braingrade.runtime.errors import TableError

SEXES = {"m": "M", "male": "M", "man": "M", "f": "F", "female": "F", "woman": "F"}
PERSON_AND_SESSION = ("participant_id", "session_id")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cell:
    text: str
    table: Path


class Phenotypes:
    """``participants.tsv``, ``sessions.tsv`` and ``scans.tsv``, and an optional extra table."""

    def __init__(self, bids_dir: Path, extra_table: Path | None = None) -> None:
        self.root = Path(bids_dir)
        self.extra_table = None if extra_table is None else Path(extra_table)
        self.columns: dict[str, None] = {}  # of every table read so far, in order
        self._extra_columns: list[str] = []
        self._table = cache(self._read)
        self._sessions_by_person = cache(self._index_sessions)
        if extra_table is not None and not Path(extra_table).is_file():
            raise TableError(f"{extra_table} does not exist.")

    def cell(self, scan: Scan, column: str) -> Cell | None:
        """A column that the extra table has is read from it alone, so it can define a subset."""
        rows = list(self._rows(scan))
        exclusive = column.lower() in self._extra_columns
        for table, row in rows:
            if column.lower() in row and (table == self.extra_table or not exclusive):
                if isinstance(value := row[column.lower()], Conflict):
                    raise TableError(value)
                return Cell(value, table)
        return None

    def text(self, scan: Scan, column: str) -> str | None:
        cell = self.cell(scan, column)
        return cell.text if cell else None

    def describe(self, scan: Scan) -> Scan:
        """The scan with its age and sex, or with the reason why its age cannot be read."""
        for table in (self.root / "participants.tsv", self.extra_table):
            self._table(table, PERSON_AND_SESSION)  # a fault here is everyone's, so it is raised
        try:
            sex = self.text(scan, "sex") or self.text(scan, "gender") or ""
            scan = dataclasses.replace(scan, sex=SEXES.get(sex.lower()))
        except TableError as error:
            logger.warning("The sex of sub-%s is taken as unknown: %s", scan.participant, error)
        try:
            return dataclasses.replace(scan, age=self._age(scan))
        except TableError as error:
            return dataclasses.replace(scan, age_problem=str(error).removeprefix(f"{self.root}/"))

    def _age(self, scan: Scan) -> float | None:
        # Clinica gives the age at baseline, and names sessions by the months since.
        cell = self.cell(scan, "age")
        years_since = 0.0 if cell else (months_in_label(scan.session or "") or 0) / 12
        cell = cell or self.cell(scan, "age_bl")
        if cell is None:
            return None
        try:
            return round(parse_age(cell.text, self._age_units(cell.table)) + years_since, 2)
        except TableError as error:
            raise TableError(f"{cell.table}: {error}.") from error

    def unlisted(self, scans: Iterable[Scan]) -> list[str]:
        """The participants whom ``participants.tsv`` lacks, most often because of a misspelt ID."""
        listed = {key[0] for key in self._table(self.root / "participants.tsv", PERSON_AND_SESSION)}
        return sorted({scan.participant for scan in scans} - listed) if listed else []

    def visits(self, participant: str) -> dict[str, Row]:
        """A person's rows by session, including sessions without a scan."""
        own = self._table(self._sessions_table(participant), ("session_id",))
        visits = {key[0]: row for key, row in own.items()}
        for path in (self.root / "participants.tsv", self.extra_table):
            for session, row in self._sessions_by_person(path).get(participant, {}).items():
                visits[session] = visits.get(session, {}) | row
        return visits

    def _index_sessions(self, path: Path | None) -> dict[str, dict[str, Row]]:
        index: dict[str, dict[str, Row]] = {}
        for key, row in self._table(path, PERSON_AND_SESSION).items():
            if key[1:] and key[1]:
                index.setdefault(key[0], {})[key[1]] = row
        return index

    def _rows(self, scan: Scan) -> Iterator[tuple[Path, Row]]:
        session = scan.session or ""
        folder = self.root / f"sub-{scan.participant}" / (session and f"ses-{session}")
        prefix = f"sub-{scan.participant}" + (session and f"_ses-{session}")
        person = [(scan.participant, session), (scan.participant, ""), (scan.participant,)]
        lookups: list[tuple[Path | None, tuple[str, ...], list[tuple[str, ...]]]] = [
            (self.extra_table, PERSON_AND_SESSION, person),
            (folder / f"{prefix}_scans.tsv", ("filename",), [(f"anat/{scan.path.name}",)]),
            (self._sessions_table(scan.participant), ("session_id",), [(session,)]),
            (self.root / "participants.tsv", PERSON_AND_SESSION, person),
        ]
        for path, columns, keys in lookups:
            rows = self._table(path, columns)
            yield from ((path, rows[key]) for key in keys if path and key in rows)

    def _sessions_table(self, participant: str) -> Path:
        return self.root / f"sub-{participant}" / f"sub-{participant}_sessions.tsv"

    def _read(self, path: Path | None, keys: tuple[str, ...]) -> dict[tuple[str, ...], Row]:
        if path is None or not (path.exists() or path.is_symlink()):
            return {}
        columns, rows = read_table(path, keys)
        self.columns |= dict.fromkeys(columns)
        if path == self.extra_table:
            self._extra_columns = columns
        return self._with_folder_labels(rows) if keys == PERSON_AND_SESSION else rows

    def _with_folder_labels(self, rows: dict[tuple[str, ...], Row]) -> dict[tuple[str, ...], Row]:
        """Spreadsheets turn 007 into 7: match that, unless another folder is meant."""
        padded: dict[str, list[str]] = {}
        if any(key[0].isdigit() for key in rows):
            for folder in self.root.glob("sub-[0-9]*"):
                padded.setdefault(folder.name[4:].lstrip("0"), []).append(folder.name[4:])
        matches = {key: padded.get(key[0].lstrip("0"), []) for key in rows}
        return {(m[0], *key[1:]): rows[key] for key, m in matches.items() if len(m) == 1} | rows

    def _age_units(self, table: Path) -> str:
        inherited = self.root / f"{table.stem.rpartition('_')[2]}.json"
        for sidecar in filter(Path.exists, (table.with_suffix(".json"), inherited)):
            try:
                columns = json.loads(sidecar.read_text(encoding="utf-8-sig"))
                described = {name.lower(): entry for name, entry in columns.items()}
                if isinstance(entry := described.get("age"), dict) and entry.get("Units"):
                    return str(entry["Units"])
            except (ValueError, AttributeError) as error:
                raise TableError(
                    f"the age's units are unknown: {sidecar.name} is broken"
                ) from error
        return "years"


def months_in_label(session: str) -> float | None:
    """The months since baseline in a label such as Clinica's ``M012``."""
    match = re.fullmatch(r"[Mm](\d+)|bl", session)
    return float(match[1] or 0) if match else None
