"""Tables among the derivatives, each with its dictionary."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from braingrade import __version__
from braingrade.derivatives.columns import COLUMNS
from braingrade.derivatives.names import sidecar
from braingrade.runtime.files import write_bytes, write_json

_TEXT_COLUMNS = (
    "model",
    "model_sha256",
    "predicted",
    "in_training",
    "notes",
    "structures",
    "version",
    "outdated",
    "participant_id",
)
_FORMULA = re.compile(r"[=+@]|-(?![\d.]+$)")


def table_text(table: pd.DataFrame) -> str:
    """Tab-separated, with ``n/a`` for what is missing, and no cell that a spreadsheet would run."""
    text = table.select_dtypes(exclude="number")
    safe = table.assign(**{str(name): column.map(_inert) for name, column in text.items()})
    return safe.to_csv(
        sep="\t", index=False, na_rep="n/a", float_format="%.10g", lineterminator="\n"
    )


def write_table(path: Path, table: pd.DataFrame, metadata: Mapping[str, Any] | None = None) -> None:
    write_json(
        sidecar(path),
        {name: COLUMNS[name] for name in table}
        | dict(metadata or {})
        | {"BraingradeVersion": __version__},
    )
    write_bytes(path, table_text(table).encode())


def read_own_table(path: Path) -> pd.DataFrame:
    """A table that :func:`write_table` wrote; empty if it is absent."""
    if not path.exists():
        return pd.DataFrame()
    text = dict.fromkeys(_TEXT_COLUMNS, str)
    return pd.read_csv(path, sep="\t", dtype=text, keep_default_na=False, na_values=["n/a"])


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    line = " ".join(cell.split())
    return f"'{line}" if _FORMULA.match(line) else line or None
