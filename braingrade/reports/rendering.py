"""Render the HTML templates, escaping all values."""

from functools import cache
from typing import Any

import jinja2
import pandas as pd
from msgspec import to_builtins

from braingrade import __version__
from braingrade.reports.numbers import centile, interval, number, share
from braingrade.reports.pictures import OUTLINE, SCALE
from braingrade.reports.structures import KEY_STRUCTURES
from braingrade.reports.wording import STATUS_WORDS, class_name, listed

MAX_PAGE_BYTES = 3_000_000


def render(template: str, **content: Any) -> bytes:
    return _environment().get_template(template).render(version=__version__, **content).encode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        optimized=False,  # folding constants takes longer than a page takes to render
    )
    environment.filters |= {
        "number": number,
        "share": share,
        "centile": centile,
        "interval": lambda row: interval(to_builtins(row)),
        "class_name": class_name,
        "listed": listed,
    }
    environment.tests["known"] = lambda value: not pd.isna(value)
    environment.globals |= {
        "scale": SCALE.tolist(),
        "cavity_colour": OUTLINE,
        "key_structures": KEY_STRUCTURES,
        "status_words": STATUS_WORDS,
    }
    return environment
