"""The one rule for a scan's age.

An age stated for the scan or its visit is taken. Otherwise the age follows from another visit's,
or from the person's, and the time since. What the user supplied comes before the dataset's own.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from braingrade.cohort.age_columns import AgeKind
from braingrade.cohort.ages import MAX_AGE
from braingrade.cohort.image_names import image_stem
from braingrade.cohort.person_tables import Entry
from braingrade.cohort.scan import Scan
from braingrade.cohort.stated_ages import StatedAge, stated_ages
from braingrade.cohort.table_reading import Table
from braingrade.cohort.timeline import Timeline
from braingrade.runtime.errors import TableError

TOLERANCE_YEARS = 1.0  # one table may give whole years, and another decimals
UNDATED = (
    "A later session has the age of another, as nothing says when it was. "
    "Give each session an age, acq_time or months, in sessions.tsv or with --labels"
)
DISAGREEING = "The age that you gave is used, but the dataset's differs"
OUTRANKED = "The dataset's age for a later visit is kept, but differs from what yours implies"
REPEATED = "An age that is repeated on every visit is taken as the age at baseline"
UNUSED = "A column that may hold ages is not used; --columns age=COLUMN would choose it"


class UnsettledError(TableError):
    """Only the user can say what a table means, so the run stops."""


@dataclass(frozen=True)
class Age:
    years: float | None = None
    basis: StatedAge | None = None
    supplied: bool = False
    notes: dict[str, str] = field(default_factory=dict)  # an example for each kind of remark

    @property
    def is_stated(self) -> bool:
        """Whether no other table could be more exact."""
        return self.basis is not None and self.basis.of_visit and not self.notes


class AgeRule:
    def __init__(
        self, scan: Scan, entries: Sequence[Entry], sessions: Collection[str], labels: Table | None
    ) -> None:
        self._scan, self._entries, self._sessions, self._labels = scan, entries, sessions, labels
        self._timeline = Timeline(entries, sessions)
        self._stated = [age for entry in entries for age in stated_ages(entry, sessions)]
        self._notes: dict[str, str] = {}

    def age(self) -> Age:
        clear = self._without_repeats([age for age in self._stated if age.is_clear])
        supplied = [age for age in clear if self._is_supplied(age)]
        own = [age for age in clear if not self._is_supplied(age)]
        given = self._estimate(supplied)
        found = self._estimate(own) if given.years is None else self._reconcile(given, own)
        if found.years is not None and not 0 <= found.years <= MAX_AGE:
            raise TableError(f"the times of the visits give an age of {found.years:g} years.")
        is_supplied = found.basis is not None and self._is_supplied(found.basis)
        return replace(found, supplied=is_supplied, notes=found.notes | self._notes)

    def check(self, found: Age) -> Age:
        """Stop where a column or row may hold a better age than the one that was found."""
        doubtful = found.years is None or UNDATED in found.notes
        unclear = [
            age
            for age in self._stated
            if not age.is_clear and age.entry.describes(self._scan) and not found.supplied
            if found.years is None or age.meaning.kind != AgeKind.BINNED
        ]
        if unclear and doubtful:
            raise self._which_column(unclear)
        if doubtful or (found.basis and not found.basis.of_visit and not self._is_dated()):
            self._check_sessions_match(found)
        passed = [
            a for a in unclear if self._is_supplied(a) or (a.of_visit and not found.is_stated)
        ]
        if passed:
            example = f"{passed[0].meaning.heading} in {passed[0].entry.table.path.name}"
            return replace(found, notes=found.notes | {UNUSED: example})
        return found

    def _is_supplied(self, age: StatedAge) -> bool:
        return age.entry.table is self._labels or "age" in age.entry.table.chosen

    def _estimate(self, ages: list[StatedAge]) -> Age:
        if own := self._of_scan(ages):
            return Age(_agreed(own), own[0])
        session = self._scan.session
        gaps = [
            (gap, age)
            for age in ages
            if session and age.entry.session and age.entry.session != session
            if (gap := self._timeline.between(age.entry.session, session)) is not None
        ]
        if gaps:
            gap, nearest = min(gaps, key=lambda pair: abs(pair[0]))
            return Age(round(nearest.years() + gap, 2), nearest)
        personal = [age for age in ages if not age.of_visit]
        return self._aged(personal) if personal else Age()

    def _of_scan(self, ages: list[StatedAge]) -> list[StatedAge]:
        """Failing its own rows, those of the session's other images, if no T1w has a row."""
        visits = [age for age in ages if age.of_visit]
        if own := [age for age in visits if age.entry.describes(self._scan)]:
            return own
        beside = [a for a in visits if a.entry.image and a.entry.session == self._scan.session]
        stems = {age.entry.image for age in beside}
        if beside and stems & {image_stem(p.name) for p in self._scan.path.parent.glob("*_T1w.*")}:
            return []
        return beside[:1]

    def _aged(self, personal: list[StatedAge]) -> Age:
        """A person's one age is that at baseline, or at their first scan."""
        years, first, session = _agreed(personal), personal[0], self._scan.session
        if not session:
            return Age(years, first)
        at_scan = first.meaning.kind in (AgeKind.AT_SCAN, AgeKind.AT_VISIT)
        timeline = self._timeline
        gap = timeline.since_first_scan(session) if at_scan else timeline.since_baseline(session)
        if gap is not None or len(self._sessions) < 2:
            return Age(round(years + (gap or 0), 2), first)
        if timeline.problem:
            raise TableError(timeline.problem)
        is_first = session == min(self._sessions, key=_visit_order)
        example = f"{self._scan.stem}, {years:g} from {first.entry.table.path.name}"
        return Age(years, first, notes={} if is_first else {UNDATED: example})

    def _reconcile(self, given: Age, own: list[StatedAge]) -> Age:
        """The user's age wins, unless it is the person's and the dataset has this later visit's."""
        try:
            theirs = self._estimate(own)
            earliest = min((age.years() for age in own if age.entry.session), default=None)
        except TableError:  # the user's age is there to correct that
            return given
        if theirs.years is None or given.years is None:
            return given
        has_aged = earliest is not None and theirs.years > earliest
        is_later = has_aged or self._timeline.since_baseline(self._scan.session or "")
        keep = theirs.is_stated and is_later and not (given.basis and given.basis.of_visit)
        kept = theirs if keep else given
        if abs(given.years - theirs.years) < TOLERANCE_YEARS:
            return kept
        example = f"{self._scan.stem}, {given.years:g} against {theirs.years:g}"
        return replace(kept, notes=kept.notes | {OUTRANKED if keep else DISAGREEING: example})

    def _without_repeats(self, ages: list[StatedAge]) -> list[StatedAge]:
        """ADNIMERGE gives the baseline age on the row of every visit."""
        columns: dict[tuple[Table, str], list[StatedAge]] = {}
        for age in ages:
            if age.entry.session:
                columns.setdefault((age.entry.table, age.column), []).append(age)
        repeats = [age for own in columns.values() if self._is_repeated(own, ages) for age in own]
        if repeats:
            where = f"{repeats[0].meaning.heading} in {repeats[0].entry.table.path.name}"
            self._notes[REPEATED] = f"{where}, for sub-{self._scan.participant}"
        return [age.as_baseline() if age in repeats else age for age in ages]

    def _is_repeated(self, column: list[StatedAge], ages: list[StatedAge]) -> bool:
        sessions = {age.entry.session or "" for age in column}
        text = column[0].text
        if len(sessions) < 2 or any(age.text != text for age in column) or "+" in text:
            return False
        first = min(sessions)
        times = [t for s in sessions if (t := self._timeline.between(first, s)) is not None]
        if len(times) < 2:  # another table's ages then show that time passed
            others = [age for age in ages if age.entry.session in sessions and age not in column]
            times = [age.years() for age in others if re.fullmatch(r"[\d.]+", age.text)]
        has_decimals = re.search(r"[.,]\d*[1-9]", text)
        return bool(times) and max(times) - min(times) >= (0.25 if has_decimals else 1)

    def _is_dated(self) -> bool:
        return self._timeline.since_baseline(self._scan.session or "") is not None

    def _which_column(self, unclear: list[StatedAge]) -> UnsettledError:
        table = unclear[0].entry.table
        shown = [f"{a.meaning.heading!r} ({a.text})" for a in unclear if a.entry.table is table]
        return UnsettledError(
            f"{table.path} may give the age of {self._scan.stem} in {', '.join(shown[:8])}. "
            "Name the column of the age at the scan with --columns age=COLUMN, give ages with "
            "--labels, or do without by --columns age=none."
        )

    def _check_sessions_match(self, found: Age) -> None:
        visits = [age for age in self._stated if age.is_clear and age.entry.session]
        for table in dict.fromkeys(age.entry.table for age in visits):
            listed = [e.session for e in self._entries if e.table is table and e.session]
            is_overruled = found.supplied and table is not self._labels
            if listed and set(listed).isdisjoint(self._sessions) and not is_overruled:
                raise UnsettledError(
                    f"{table.path} gives ages for the sessions {', '.join(listed)} of "
                    f"sub-{self._scan.participant}, whose folders are "
                    f"{', '.join(f'ses-{s}' for s in sorted(self._sessions))}. Correct the rows, "
                    "name their column with --columns session_id=COLUMN, or give --labels."
                )


def _agreed(ages: list[StatedAge]) -> float:
    """The first. Columns of one rank, and the tables in ``phenotype/``, have no order to go by."""
    first, years = ages[0], ages[0].years()
    for other in ages[1:]:
        tables = (first.entry.table, other.entry.table)
        peers = tables[0] is tables[1] or all(t.path.parent.name == "phenotype" for t in tables)
        rival = peers and other.meaning.kind == first.meaning.kind
        if (
            rival
            and other.of_visit == first.of_visit
            and abs(other.years() - years) >= TOLERANCE_YEARS
        ):
            shown = [
                f"{a.meaning.heading} in {a.entry.table.path} ({a.text})" for a in (first, other)
            ]
            raise UnsettledError(
                f"Two ages disagree: {' and '.join(shown)}. "
                "Choose one with --columns age=COLUMN, or give its table as --labels."
            )
    return years


def _visit_order(session: str) -> tuple[bool, list[str]]:
    opens_study = re.match(r"pre|base|bl|screen|test|init", session.lower())
    return not opens_study, [part.zfill(12) for part in re.findall(r"\d+|\D+", session)]
