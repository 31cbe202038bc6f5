"""Progressive and stable MCI, from a person's diagnoses over time."""

from braingrade.cohort.ages import parse_age
from braingrade.cohort.table_reading import Conflict, Row
from braingrade.cohort.visit_times import months_in_label, parse_date
from braingrade.runtime.errors import CohortError, TableError

HORIZON_MONTHS = 36.0
PROGRESSION_CLASSES = {"pmci": "pMCI", "smci": "sMCI"}
MCI = {"mci", "emci", "lmci"}
DEMENTIA = {"ad", "dementia"}
DAYS_PER_MONTH = 365.25 / 12
CLOCKS = {  # columns, and how each is read as months
    "months": lambda text: float(text.replace(",", ".")),
    "acq_time": lambda text: parse_date(text).toordinal() / DAYS_PER_MONTH,
    "age": lambda text: 12 * parse_age(text),
}


def progression(
    visits: dict[str, Row], session: str | None, column: str, horizon: float = HORIZON_MONTHS
) -> str | None:
    """``pMCI`` or ``sMCI`` for the first diagnosed session of a person with MCI, else None.

    Progressive: dementia within the horizon, and from then on. Stable: followed for that long,
    with MCI at every visit up to the first that reaches it.
    """
    for row in visits.values():
        if isinstance(row.get(column), Conflict):
            raise TableError(row[column])
    diagnoses = {name: row[column].casefold() for name, row in visits.items() if column in row}
    if session not in diagnoses or diagnoses[session] not in MCI or len(diagnoses) < 2:
        return None
    months = visit_months({name: visits[name] for name in diagnoses})
    course = sorted((round(months[name] - months[session], 1), d) for name, d in diagnoses.items())
    if course[0][0] < 0:
        return None
    for index, (month, diagnosis) in enumerate(course):
        if diagnosis not in MCI:
            lasting = all(later in DEMENTIA for _, later in course[index:])
            return "pMCI" if lasting and month <= horizon else None
        if month >= horizon:
            return "sMCI"
    return None


def visit_months(visits: dict[str, Row]) -> dict[str, float]:
    """Each visit's time, by the first clock that all of them have."""
    by_label = {name: months_in_label(name) for name in visits}
    if None not in by_label.values():
        return {name: month or 0.0 for name, month in by_label.items()}
    for column, read in CLOCKS.items():
        if all(column in row for row in visits.values()):
            try:
                return {name: read(row[column]) for name, row in visits.items()}
            except (ValueError, TableError) as error:
                raise CohortError(f"The {column} of a session cannot be read: {error}.") from error
    raise CohortError(
        f"pMCI and sMCI need the time of the sessions {', '.join(visits)}: name them like "
        "ses-M012, or give each a months, acq_time or age column."
    )
