"""Render the HTML templates, escaping all values."""

from functools import cache
from typing import Any

import jinja2
import pandas as pd
from msgspec import to_builtins

from braingrade import __version__
from braingrade.reports.numbers import interval, number
from braingrade.reports.pictures import SCALE


def render(template: str, **content: Any) -> bytes:
    return _environment().get_template(template).render(version=__version__, **content).encode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "interval": lambda row: interval(to_builtins(row))}
    environment.tests["known"] = lambda value: not pd.isna(value)
    environment.globals |= {"scale": SCALE.tolist()}
    return environment
