"""Numbers as pages, cards and the terminal show them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def number(value: Any, form: str = ".2f") -> str:
    return "n/a" if pd.isna(value) else format(value, form).replace("-", "−")


def interval(row: Mapping[Any, Any] | None) -> str:
    """A row's ``value``, with its confidence interval unless that is missing or has no width."""
    if not row:
        return "n/a"
    low, high = row["ci_low"], row["ci_high"]
    informative = not pd.isna(low) and low != high
    value = number(row["value"])
    return f"{value} ({number(low)}–{number(high)})" if informative else value
