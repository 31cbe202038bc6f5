"""What a column's name says about the age in it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from braingrade.cohort.column_names import squeezed, words_of

_AGE_WORDS = {"age", "ptage", "naccage"}
_WHOLE_NAMES = {"alter", "edad", "idade", "leeftijd", "alder"}
_UNITS = {"year": "years?|yrs?|y|jahren?|ans|annees|anos|anni|jaar", "month": "months?|mos?",
          "week": "weeks?|wks?", "day": "days?"}  # fmt: skip
_FILLER = "at|in|of|the|time|participant|subject|patient|pt|calculated|calc|exact|chronological"
_IMAGING = "scan|scanning|mri|mr|imaging|acq|acquisition"
_VISIT = "visit|session|ses|exam|examination"
_BASELINE = "bl|baseline|entry|enroll?ment|inclusion|screening|recruitment"
_BINNED = "bins?|binned|group|grp|range|band|bracket|cat|category|decade"
_OTHER_EVENT = (
    "onset|death|died|diagnosis|dx|symptoms?|brain|predicted|gap|mother|father|parents?|maternal|"
    "paternal|gestational|education|menopause|retirement|units?|squared|centered|z"
)


class AgeKind(IntEnum):
    """In order of preference, where a row has several."""

    OF_NAMED_SESSION = 0  # age_ses02, AgeMRI_W1
    AT_SCAN = 1
    PLAIN = 2
    AT_VISIT = 3
    AT_BASELINE = 4
    UNCLEAR = 5  # age_cog may or may not be the age at the scan
    BINNED = 6


@dataclass(frozen=True)
class AgeColumn:
    heading: str
    kind: AgeKind
    units: str = "year"
    qualifier: str = ""  # the words that may name a session

    @property
    def number(self) -> int | None:
        return visit_number(self.qualifier)


@lru_cache(maxsize=4096)
def age_column(heading: str) -> AgeColumn | None:
    """None for a column that is no age of the person's at any visit."""
    words = _split_glued(re.sub("(?i)^età", "age", heading))  # without its accent, a Greek letter
    if squeezed(heading) in _WHOLE_NAMES | {"age"}:
        return AgeColumn(heading, AgeKind.PLAIN)
    if not (_AGE_WORDS & set(words) or (words and words[0] in _WHOLE_NAMES)):
        return None
    if _among(words, _OTHER_EVENT):
        return None
    if _among(words, _BINNED):
        return AgeColumn(heading, AgeKind.BINNED)
    rest = _without([w for w in words if w not in _AGE_WORDS | _WHOLE_NAMES], _FILLER)
    units = "year"
    if not any(word.isdigit() for word in rest):  # in age_month12 it is a time, not a unit
        units = next((unit for unit, forms in _UNITS.items() if _among(rest, forms)), units)
        rest = _without(rest, "|".join(_UNITS.values()))
    qualifier = "".join(_without(rest, f"{_IMAGING}|{_VISIT}"))
    return AgeColumn(heading, _kind(rest, qualifier), units, qualifier)


def visit_number(label: str) -> int | None:
    """2, from ``02``, ``W2`` or ``wave2``."""
    match = re.fullmatch(r"(?:w|wave|v|visit|t|tp|point|timepoint|s|session)?(\d+)", label.lower())
    return int(match[1]) if match else None


def _kind(words: list[str], qualifier: str) -> AgeKind:
    if re.fullmatch(_BASELINE, qualifier):
        return AgeKind.AT_BASELINE
    if qualifier:
        return AgeKind.UNCLEAR  # until a session of that name turns up
    if _among(words, _IMAGING):
        return AgeKind.AT_SCAN
    return AgeKind.AT_VISIT if words else AgeKind.PLAIN


def _split_glued(heading: str) -> list[str]:
    """``ageatscan`` and ``AgeatEntry`` have no mark between their words."""
    known = "|".join([_IMAGING, _VISIT, _BASELINE, _BINNED, *_UNITS.values()])
    words: list[str] = []
    for word in words_of(re.sub(r"(?<=MRI)age", "_age", heading)):
        match = re.fullmatch(
            rf"({known}|subject|participant|patient)?(age)(at|in)?({known})?", word
        )
        words += filter(None, match.groups()) if match else [word]
    return words


def _among(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def _without(words: list[str], pattern: str) -> list[str]:
    return [word for word in words if not re.fullmatch(pattern, word)]
