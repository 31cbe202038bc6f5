"""When a person's visits were, from columns of dates or months, or from session labels."""

import contextlib
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta

from braingrade.cohort.column_names import squeezed

DAYS_PER_YEAR = 365.25
YEARS_PER_UNIT = {"year": 1.0, "month": 1 / 12, "week": 7 / DAYS_PER_YEAR, "day": 1 / DAYS_PER_YEAR}
_EVENT = "(scan|mri?|acq|acquisition|visit|session|exam|examination|study)"
_DATE_COLUMN = re.compile(rf"acqtime|{_EVENT}?date(time)?|date(of)?{_EVENT}|datum")
_ELAPSED_COLUMN = re.compile(
    r"(?:visit|followup)?(year|month|week|day)(s?)((?:since|from|after|to)?"
    r"(?:bl|baseline|entry|visit))?"
)
_ORDERLESS_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y",
                    "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"]  # fmt: skip
_SLASHED = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b")
_EXCEL_EPOCH = date(1899, 12, 30)


def months_in_label(session: str) -> float | None:
    """The months since baseline in a label such as Clinica's ``M012``, or ADNI's ``bl``."""
    match = re.fullmatch(r"(?:m|months?)(\d+)|(\d+)(?:m|mo|months?)|bl|baseline", session.lower())
    return float(match[1] or match[2] or 0) if match else None


def years_in_label(session: str) -> float | None:
    """The time since baseline, also from the days in a label such as OASIS-3's ``d0129``."""
    if re.fullmatch(r"d\d{4}", session):
        return int(session[1:]) / DAYS_PER_YEAR
    months = months_in_label(session)
    return None if months is None else months / 12


def is_date_column(name: str) -> bool:
    return bool(_DATE_COLUMN.fullmatch(squeezed(name)))


def elapsed_unit(name: str) -> str | None:
    """The unit of a column of time since baseline. A bare ``month`` may be part of a date."""
    match = _ELAPSED_COLUMN.fullmatch(squeezed(name))
    return match[1] if match and (match[2] or match[3]) else None


def parse_date(text: str, column: Callable[[], list[str]] = list) -> date:
    """The other cells of its ``column`` may show whether 01/02/2024 starts with the day."""
    if match := _SLASHED.match(text):
        day, month = match[1], match[2]
        if int(day) != int(month) and not _starts_with_day(text, column):
            day, month = month, day
        text = f"{day}.{month}.{match[3]}"
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _EXCEL_EPOCH + timedelta(float(text))
    for form in _ORDERLESS_DATES:
        with contextlib.suppress(ValueError):
            return datetime.strptime(re.sub(r"[T ]\d\d?:\d\d.*", "", text), form).date()
    raise ValueError(f"{text!r} is not a date such as 2024-01-31")


def _starts_with_day(text: str, column: Callable[[], list[str]]) -> bool:
    for cells in (lambda: [text], column):  # the column is fetched only if it is needed
        for match in filter(None, map(_SLASHED.match, cells())):
            if max(int(match[1]), int(match[2])) > 12:
                return int(match[1]) > 12
    raise ValueError(f"{text!r} may start with the day or the month; write it like 2024-01-31")
