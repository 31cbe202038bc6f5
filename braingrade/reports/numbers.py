"""Numbers as pages, cards and the terminal show them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def number(value: Any, form: str = ".2f") -> str:
    """With a true minus sign, and no sign on what rounds to zero."""
    if pd.isna(value):
        return "n/a"
    text = format(value, form)
    return text.replace("-", "−") if text.strip("+-0.,%") else text.lstrip("+-")


def share(value: Any, form: str = ".2f", whole: float = 1) -> str:
    """A probability or centile, never rounded to the certainty of 0 or ``whole``."""
    step, text = 10 ** -int(form.strip(".f")), number(value, form)
    if text == number(0, form):
        return f"<{number(step, form)}"
    return f">{number(whole - step, form)}" if text == number(whole, form) else text


def centile(value: Any) -> str:
    return share(value, ".0f", 100)


def interval(row: Mapping[Any, Any] | None) -> str:
    """A row's ``value``, with its confidence interval unless that is missing or has no width."""
    if not row:
        return "n/a"
    low, high = row["ci_low"], row["ci_high"]
    informative = not pd.isna(low) and low != high
    value = number(row["value"])
    return f"{value} ({number(low)}–{number(high)})" if informative else value
