"""Match the IDs in a table to folders, although spreadsheets and converters respell them."""

import re
from collections.abc import Callable, Collection

from braingrade.cohort.image_names import image_stem, is_image, label_of
from braingrade.cohort.visit_times import months_in_label

# What Clinica puts before a study's own IDs, and what OASIS-1 puts around its numbers.
_STUDY_MARKS = re.compile(r"^(sub|adni|aibl)(?=\d)|^oas(is)?1(?=\d{4})|(?<=\d{4})mr1$")


def person_label(cell: str) -> str:
    if "." in cell or "," in cell:
        cell = image_stem(cell) if is_image(cell) else whole_number(cell)
    return label_of(cell)


def session_label(cell: str) -> str:
    """Also without the arm that ends the name of a REDCap event."""
    return label_of(re.sub(r"(?i)^ses[-_]|_arm_\d+$", "", whole_number(cell)))


def person_key(label: str) -> str:
    """The same for ``007`` and ``7``, and for ``ADNI002S0295`` and ``002S0295``."""
    return _unpadded(label if label.isdigit() else _STUDY_MARKS.sub("", label.lower()))


def session_key(label: str) -> str:
    """The same for ``01`` and ``1``, for ``M012`` and ``m12``, and for ``M000`` and ``bl``."""
    months = months_in_label(label)
    return _unpadded(label.lower()) if months is None else f"m{months:g}"


def meant_by(label: str, known: Collection[str], key: Callable[[str], str]) -> str | None:
    """The known label itself, else the only one that is the same but for its spelling."""
    if label in known:
        return label
    alike = [other for other in known if key(other) == key(label)]
    return alike[0] if len(alike) == 1 else None


def whole_number(cell: str) -> str:
    """pandas writes 1 as ``1.0``, and SPSS as ``1.00`` or ``1,00``. ``1,000`` is a thousand."""
    return re.sub(r"^(\d+)[.,]00?$", r"\1", cell)


def _unpadded(label: str) -> str:
    return label.lstrip("0") or "0" if label.isdigit() else label
