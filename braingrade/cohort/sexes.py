"""Sex as people write it."""

import re
from functools import lru_cache

from braingrade.cohort.column_names import is_sex_column, squeezed, words_of
from braingrade.cohort.identifiers import whole_number
from braingrade.cohort.person_tables import Entry
from braingrade.cohort.table_reading import Table, value_of
from braingrade.runtime.errors import TableError

_MALE = "m h male man mannlich maennlich mann masculin masculino homme hombre homem maschio"
_FEMALE = "f w female woman weiblich frau feminin femenino feminino femme mujer femmina vrouw"
SEXES = dict.fromkeys(_MALE.split(), "M") | dict.fromkeys(_FEMALE.split(), "F")
_NEITHER = {"o", "other", "d", "divers", "x", "u", "unknown"}


def parse_sex(text: str) -> str | None:
    """``F`` or ``M``. None for any other text."""
    return SEXES.get(squeezed(text))


def sex_columns(table: Table) -> list[str]:
    """Sex comes before gender."""
    if table.lacks("sex") or "sex" in table.chosen:
        return [] if table.lacks("sex") else ["sex"]
    names = [heading.lower() for heading in table.headings if is_sex_column(heading)]
    return sorted(names, key=lambda name: "gender" in name)


def stated_sex(entry: Entry, column: str) -> str | None:
    """Studies differ on codes such as 1 and 2, so a sidecar or the heading must explain them."""
    table, text = entry.table, value_of(entry.row, column) or ""
    if text.lower() == "m" and _m_means_mujer(table, column):
        raise TableError(
            f"{table.path}: beside H, the M of {column} may mean a woman. Write F or M."
        )
    if (sex := parse_sex(text)) or text.lower() in _NEITHER:
        return sex
    meaning = _levels(table, column).get(whole_number(text).lower())
    if meaning is None:
        raise TableError(
            f"{table.path}: the {column} {text!r} is not F or M. Write those, or explain it in "
            f'{table.path.stem}.json, as in {{"{column}": {{"Levels": {{"{text}": "female"}}}}}}.'
        )
    named = {SEXES[word] for word in words_of(meaning) if word in SEXES}
    return named.pop() if len(named) == 1 else None


def _levels(table: Table, column: str) -> dict[str, str]:
    levels = dict(re.findall(r"(\d)\s*[=:]\s*(\w+)", table.chosen.get(column, column)))
    described = table.described(column).get("Levels")
    for code, meaning in described.items() if isinstance(described, dict) else ():
        levels[code.lower()] = str(
            meaning.get("Description") if isinstance(meaning, dict) else meaning
        )
    return levels


@lru_cache(maxsize=8)
def _m_means_mujer(table: Table, column: str) -> bool:
    return not {"h", "H"}.isdisjoint(table.cells(column))
