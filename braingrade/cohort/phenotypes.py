"""What a dataset's tables say about a scan. The most specific row wins."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

from braingrade.cohort.age_columns import age_column
from braingrade.cohort.age_rule import Age, AgeRule, UnsettledError
from braingrade.cohort.column_names import NO_COLUMN, PERSON, is_sex_column, role_named
from braingrade.cohort.dataset_tables import DatasetTables
from braingrade.cohort.identifiers import person_label
from braingrade.cohort.image_names import is_image
from braingrade.cohort.person_tables import Entry, PersonTable
from braingrade.cohort.scan import Scan
from braingrade.cohort.sexes import sex_columns, stated_sex
from braingrade.cohort.stated_ages import age_columns
from braingrade.cohort.table_reading import Conflict, Row, value_of
from braingrade.cohort.timeline import Timeline
from braingrade.cohort.visit_times import elapsed_unit, is_date_column
from braingrade.runtime.errors import TableError

UNKNOWN_SEX = "The sex is taken as unknown"
logger = logging.getLogger(__name__)


class Phenotypes:
    """A dataset's tables, and an optional extra one. ``columns`` says which column is which."""

    def __init__(
        self,
        bids_dir: Path,
        extra_table: Path | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        given = Path(bids_dir)
        self.root = Scan(given).dataset if is_image(given.name) else given
        self.extra_table = None if extra_table is None else Path(extra_table)
        if self.extra_table and not self.extra_table.is_file():
            raise TableError(f"{extra_table} does not exist.")
        self._renamed = {role_named(role): name for role, name in (columns or {}).items()}
        self._tables = DatasetTables(self.root, self.extra_table, self._renamed)
        self._entries = lru_cache(maxsize=64)(self._tables.entries)
        self._matched: set[PersonTable] = set()
        self._said: set[str] = set()

    @property
    def columns(self) -> dict[str, None]:
        """Of every table seen so far, in order."""
        return self._tables.columns

    def text(self, scan: Scan, column: str) -> str | None:
        """A column that the extra table has is read from it alone, so it can define a subset."""
        column, labels = column.lower(), self._tables.labels
        if labels and column in labels.table.columns:
            entries = self._tables.entries_in(labels, scan.participant, self._sessions(scan))
        else:
            entries = self._with_phenotype(scan, lambda heading: heading.lower() == column)
        own = (entry for entry in entries if entry.describes(scan) and column in entry.row)
        best = min(own, key=lambda entry: entry.generality, default=None)
        return value_of(best.row, column) if best else None

    def row(self, scan: Scan) -> Row:
        """Every column, as ``text`` reads it. A value that two rows dispute is absent."""
        labels, row = self._tables.labels, Row()
        entries = (entry for entry in self._with_phenotype(scan, bool) if entry.describes(scan))
        for entry in sorted(entries, key=lambda entry: entry.generality):
            hidden = labels.table.columns if labels and entry.table is not labels.table else ()
            row |= {c: v for c, v in entry.row.items() if c not in row and c not in hidden}
        return {column: text for column, text in row.items() if not isinstance(text, Conflict)}

    def times(self, scan: Scan) -> list[float | None]:
        """When it was, in years on each clock that the tables may have, the most exact first."""
        if self._tables.plain and not scan.session:
            tables = filter(None, [self._tables.labels, *self._tables.shared])
            entries = next(filter(None, (t.as_visits(scan.participant) for t in tables)), [])
            sessions = [entry.session or "" for entry in entries]
        else:
            entries = self._with_phenotype(scan, lambda c: is_date_column(c) or elapsed_unit(c))
            sessions = [scan.session or "", *self._sessions(scan)]
        return Timeline(entries, set(sessions)).times(next(iter(sessions), ""))

    def person(self, scan: Scan) -> str | None:
        """Whose a plain image is, if a table has both file names and participants."""
        for entry in self._own(scan) if self._tables.plain else ():
            column = entry.table.column_for(PERSON)
            if column and entry.describes(scan) and (text := value_of(entry.row, column)):
                return person_label(text)
        return None

    def visits(self, participant: str) -> dict[str, Row]:
        """A person's rows by session, including sessions without a scan."""
        # The empty label keeps rows apart by session even if no folder is left.
        sessions = frozenset({"", *self._tables.sessions_of(participant)})
        entries = self._entries(participant, sessions)
        more = self._tables.phenotype_entries(participant, sessions, bool)
        visits: dict[str, Row] = {}
        for entry in chain(entries, more):
            if entry.session:
                visits[entry.session] = entry.row | visits.get(entry.session, {})
        return visits

    def describe(self, scan: Scan) -> Scan:
        """The scan with its age and sex, or with the reason why its age cannot be read."""
        return self.describe_all([scan])[0]

    def describe_all(self, scans: Sequence[Scan]) -> list[Scan]:
        """As ``describe``. Each kind of doubt is logged once, with the number of its scans."""
        _ = self._tables.labels, self._tables.shared  # a fault here is everyone's
        notes: dict[str, list[str]] = defaultdict(list)
        described = [self._with_age(self._with_sex(scan, notes), notes) for scan in scans]
        self._check_matches(described)
        for note, examples in notes.items():
            if note not in self._said:
                count = f"{len(examples)} scans, such as " if len(examples) > 1 else ""
                logger.warning("%s: %s%s", note, count, examples[0].rstrip(".") + ".")
        self._said |= notes.keys()
        return described

    def check_columns(self) -> None:
        """Refuse a chosen column that none of the tables read so far has."""
        for role, name in self._renamed.items():
            if name != NO_COLUMN and not self._tables.has_chosen(role):
                raise UnsettledError(
                    f"--columns {role}={name}: no table has that column. "
                    f"The columns are: {', '.join(self.columns) or 'none, as there is no table'}."
                )

    def lists(self, scan: Scan) -> bool:
        """Whether any table of everyone has a row for it."""
        tables = filter(None, [self._tables.labels, *self._tables.shared])
        return any(self._has_row(table, scan) for table in tables)

    def unlisted(self, scans: Iterable[Scan]) -> dict[Path, list[Scan]]:
        """The scans that a table of everyone lacks, most often because of a misspelt ID."""
        tables = [table for table in self._tables.shared if table.table.path.stem == "participants"]
        scans = list(scans)
        lacking = {
            table.table.path: [scan for scan in scans if not self._has_row(table, scan)]
            for table in filter(None, [self._tables.labels, *tables[:1]])
        }
        return {path: missing for path, missing in lacking.items() if missing}

    def _sessions(self, scan: Scan) -> frozenset[str]:
        if not scan.session:
            return frozenset()
        return frozenset({scan.session, *self._tables.sessions_of(scan.participant)})

    def _own(self, scan: Scan) -> list[Entry]:
        return self._entries(scan.participant, self._sessions(scan))

    def _phenotype(self, scan: Scan, is_wanted: Callable[[str], object]) -> Iterable[Entry]:
        return self._tables.phenotype_entries(scan.participant, self._sessions(scan), is_wanted)

    def _with_phenotype(self, scan: Scan, is_wanted: Callable[[str], object]) -> list[Entry]:
        return [*self._own(scan), *self._phenotype(scan, is_wanted)]

    def _with_sex(self, scan: Scan, notes: dict[str, list[str]]) -> Scan:
        if "sex" in scan.supplied:
            return scan
        labels, problem = self._tables.labels, None
        try:
            entries = chain(self._own(scan), self._phenotype(scan, is_sex_column))
            if "sex" in self._renamed:
                entries = chain(sorted(entries, key=lambda entry: "sex" not in entry.table.chosen))
        except TableError:  # it is named as the age's problem
            return scan
        for entry, column in ((e, c) for e in entries for c in sex_columns(e.table) if c in e.row):
            try:
                sex = stated_sex(entry, column)
            except TableError as error:
                problem = problem or self._short(error)
                continue
            is_supplied = "sex" in entry.table.chosen or (labels and entry.table is labels.table)
            supplied = (*scan.supplied, "sex") if is_supplied and sex else scan.supplied
            return replace(scan, sex=sex, supplied=supplied)
        if problem:
            notes[UNKNOWN_SEX].append(problem)
        return scan

    def _with_age(self, scan: Scan, notes: dict[str, list[str]]) -> Scan:
        if "age" in scan.supplied:
            return scan
        try:
            age = self._age(scan)
        except UnsettledError:
            raise
        except TableError as error:
            return replace(scan, age=None, age_problem=self._short(error))
        for note, example in age.notes.items():
            notes[note].append(example)
        if age.years is None:
            return scan
        supplied = ("age", *scan.supplied) if age.supplied else scan.supplied
        return replace(scan, age=age.years, age_problem=None, supplied=supplied)

    def _age(self, scan: Scan) -> Age:
        sessions = self._sessions(scan)
        labels = self._tables.labels.table if self._tables.labels else None
        rule = AgeRule(scan, self._own(scan), sessions, labels)
        age = rule.age()
        is_final = age.is_stated or (age.years is not None and not scan.session)
        if not is_final or ("age" in self._renamed and not age.supplied):
            entries = self._with_phenotype(scan, age_column)
            rule = AgeRule(scan, entries, sessions, labels)
            age = rule.age()
        age = rule.check(age)
        return self._dated(scan, age) if self._tables.plain and not scan.session else age

    def _dated(self, scan: Scan, age: Age) -> Age:
        """A person's plain images are their visits, so the time between them counts."""
        labels = self._tables.labels.table if self._tables.labels else None
        tables = [age.basis.entry.table] if age.basis else [e.table for e in self._own(scan)]
        for table in filter(None, [self._tables.labels, *self._tables.shared]):
            if table.table in tables and (visits := table.as_visits(scan.participant)):
                name = f"sub-{scan.participant}_ses-{visits[0].session}_T1w.nii"
                sessions = {visit.session or "" for visit in visits}
                dated = AgeRule(Scan(scan.path.with_name(name)), visits, sessions, labels).age()
                if dated.years is not None:
                    return replace(dated, notes=age.notes | dated.notes)
        return age

    def _check_matches(self, scans: Sequence[Scan]) -> None:
        """A job may have only people whom a table lacks, so the whole dataset is consulted."""
        ageless = any(scan.age is None and not scan.age_problem for scan in scans)
        aged = [table for table in self._tables.shared if ageless and age_columns(table.table)]
        for table in filter(None, [self._tables.labels, *aged]):
            if not scans or table in self._matched or (table in aged and not table.ids):
                continue
            if not any(self._has_row(table, scan) for scan in scans) and not self._fits(table):
                raise UnsettledError(self._mismatch(table, scans[0]))
            self._matched.add(table)

    def _has_row(self, table: PersonTable, scan: Scan) -> bool:
        entries = self._tables.entries_in(table, scan.participant, self._sessions(scan))
        return any(entry.describes(scan) for entry in entries)

    def _fits(self, table: PersonTable) -> bool:
        for person in self._tables.people:
            sessions = self._tables.sessions_of(person)
            entries = self._tables.entries_in(table, person, sessions)
            if any(entry.session in (None, *sessions) for entry in entries):
                return True
        return False

    def _mismatch(self, table: PersonTable, scan: Scan) -> str:
        ours = scan.path.name if self._tables.plain else scan.stem
        settled = "" if table is self._tables.labels else ", or do without by --columns age=none"
        return (
            f"{table.table.path} matches none of the scans: its {table.id_column} has "
            f"{table.example()}, and the dataset has {ours}. Correct the IDs, or name the right "
            f"column with --columns participant_id=COLUMN, session_id=COLUMN or "
            f"filename=COLUMN{settled}."
        )

    def _short(self, error: TableError) -> str:
        return str(error).removeprefix(f"{self.root}/")
