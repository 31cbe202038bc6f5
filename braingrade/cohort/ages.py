"""Ages as people write them."""

import re

from braingrade.cohort.visit_times import YEARS_PER_UNIT
from braingrade.runtime.errors import TableError

MAX_AGE = 120
_SHORT_UNITS = {"y": "year", "yr": "year", "a": "year", "mo": "month", "wk": "week", "d": "day"}
_AGE = re.compile(
    r"(?:>=?)?\s*(\d+(?:[.,]\d*)?(?:e[+-]\d\d)?)\s*\+?\s*(y|yrs?|years?(?: old)?)?", re.IGNORECASE
)


def parse_age(text: str, units: str = "years") -> float:
    """Years, from a cell in the units that its sidecar names. ``89+`` is read as 89."""
    match = _AGE.fullmatch(text)
    if not match:
        raise TableError(f"the age {text!r} is not a single number")
    unit = re.sub(r"\(s\)| old| of age|^in ", "", units.strip().lower()).removesuffix("s")
    unit = "year" if match[2] else _SHORT_UNITS.get(unit, unit)
    if unit not in YEARS_PER_UNIT:
        raise TableError(f"the age's Units are {units!r}, not years, months, weeks or days")
    years = float(match[1].replace(",", ".")) * YEARS_PER_UNIT[unit]
    if years > MAX_AGE:
        raise TableError(
            f"the age {text!r} is over {MAX_AGE} years; if it is in months or days, "
            "give its Units in the table's JSON sidecar"
        )
    return round(years, 2)
