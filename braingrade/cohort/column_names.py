"""What labs call the columns that we need."""

import re
from functools import lru_cache
from unicodedata import normalize

PERSON, SESSION, FILE = "participant_id", "session_id", "filename"
NO_COLUMN = "none"  # as in --columns age=none
# Compared without case or punctuation. The first that a table has is taken.
OTHER_NAMES = {
    PERSON: ["participantid", "participant", "subjectid", "subject", "subjid", "subj", "subid",
             "sub", "ptid", "oasisid", "patientid", "id"],
    SESSION: ["sessionid", "session", "ses", "viscode2", "viscode", "visitid", "visit",
              "timepoint"],
    FILE: ["filename", "file", "source", "filepath", "path", "imagefile", "image", "scan", "t1w"],
}  # fmt: skip
SEX_WORDS = {"sex", "gender", "ptgender", "geschlecht", "sexe", "sexo", "sesso", "geslacht"}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """``AgeMRI_W1`` has the words age, mri, w and 1."""
    plain = normalize("NFKD", name).encode("ascii", "ignore").decode()
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", plain))


def squeezed(name: str) -> str:
    """``Participant ID`` and ``participant_id`` are both ``participantid``."""
    return "".join(words_of(name))


def role_named(name: str) -> str:
    """In ``--columns subject=RID``, the role is ``participant_id``."""
    roles = (role for role, names in OTHER_NAMES.items() if squeezed(name) in names)
    return next(roles, "sex" if name.lower() == "gender" else name.lower())


def is_sex_column(name: str) -> bool:
    words = set(words_of(re.sub(r"\(.*", "", name)))
    others = words - SEX_WORDS - {"id", "at", "birth", "assigned", "biological", "pt", "patient",
                                  "subject", "participant", "m", "f", "w", "bl", "code",
                                  "text", "label", "demo", "dem", "self", "reported"}  # fmt: skip
    whole = squeezed(name) in {*SEX_WORDS, "mf", "fm"}
    return whole or (bool(words & SEX_WORDS) and not others)
