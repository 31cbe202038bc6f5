"""Tables as text, quickly enough for millions of cells: each distinct cell is formatted once."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from braingrade.derivatives.tables import table_text

MISSING = "n/a"
CELLS_AT_ONCE = 500_000
# What a spreadsheet would turn into another number or a date: 007, 1E5, 3-4, MAR1, a long ID.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
ALTERED_BY_SPREADSHEETS = re.compile(
    rf"0\d+|\d+e\d+|\d{{12,}}|\d\d?[-/]\d\d?|{_MONTH}[- ]?\d\d?|\d\d?[- ]?{_MONTH}", re.IGNORECASE
)
Cells = NDArray[np.object_]


def as_tsv(table: pd.DataFrame) -> bytes:
    return _joined(table, "\t")


def as_csv(table: pd.DataFrame) -> bytes:
    """For spreadsheets and SPSS: with a byte order mark, and with nothing for what is missing."""
    return codecs.BOM_UTF8 + _joined(table, ",")


def _joined(table: pd.DataFrame, delimiter: str) -> bytes:
    stream = io.BytesIO()
    for lines in _lines(table, delimiter):
        stream.write(f"{lines}\n".encode())
    return stream.getvalue()


def _lines(table: pd.DataFrame, delimiter: str) -> Iterator[str]:
    yield delimiter.join(table.columns)
    step = CELLS_AT_ONCE // table.shape[1] + 1
    for start in range(0, len(table), step):
        part = table.iloc[start : start + step]
        columns = [_cells(column, delimiter == ",").tolist() for _, column in part.items()]
        yield "\n".join(map(delimiter.join, zip(*columns, strict=True)))


def _cells(column: "pd.Series[Any]", is_csv: bool) -> Cells:
    codes, distinct = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(column):
        cells = [f"{number:.10g}" for number in distinct.tolist()]
    else:
        cells = table_text(pd.DataFrame({"cell": list(distinct)})).split("\n")[1:-1]
        cells = [_for_spreadsheets(cell) for cell in cells] if is_csv else cells
    return np.array([*cells, "" if is_csv else MISSING], object)[codes]


def _for_spreadsheets(cell: str) -> str:
    """Quotes do not keep a cell text in Excel. A leading apostrophe does."""
    if ALTERED_BY_SPREADSHEETS.fullmatch(cell):
        return f"'{cell}"
    if cell == MISSING:
        return ""
    needs_quotes = re.search("[,;]", cell) and not cell.startswith('"')
    return f'"{cell}"' if needs_quotes else cell
