"""The cells of a text table or workbook. Libraries decode it and find its delimiter."""

import csv
import io
import re
from pathlib import Path

from braingrade.runtime.errors import TableError

Sheet = list[list[str]]
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", *WORKBOOKS)
# Tables are nearly all ASCII, which is too little evidence to tell more code pages apart.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
DELIMITERS = ["\t", ",", ";", "|"]
SAMPLE_LINES = 200
MAX_MEGABYTES = 200


def read_sheets(path: Path, delimiter: str | None = None) -> dict[str, Sheet]:
    """A workbook's visible sheets by name. A text file is one sheet without a name."""
    try:
        if path.stat().st_size > MAX_MEGABYTES * 1e6:
            raise TableError(f"{path} is over {MAX_MEGABYTES} MB. Keep only the columns you need.")
        if path.suffix.lower() in WORKBOOKS:
            return _workbook(path)
        return {"": _split(path, _decoded(path), delimiter)}
    except (OSError, csv.Error) as error:
        raise TableError(f"{path} cannot be read: {error}") from error


def _decoded(path: Path) -> str:
    import chardet

    content = path.read_bytes()
    found = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)
    if found["encoding"] is None:
        raise TableError(f"{path} is not text. Save it as CSV (UTF-8), or as .xlsx.")
    return content.decode(found["encoding"], errors="replace").replace("\0", "")


def _split(path: Path, text: str, delimiter: str | None) -> Sheet:
    delimiter = delimiter or _delimiter(text)
    stream = io.StringIO(text, newline="")
    rows = list(csv.reader(stream, delimiter=delimiter, skipinitialspace=True))
    if '"' in text:
        _check_quotes(path, rows, delimiter)
    return rows


def _delimiter(text: str) -> str:
    from clevercsv import Detector

    sample = "\n".join(text.splitlines()[:SAMPLE_LINES])
    dialect = Detector().detect(sample, delimiters=DELIMITERS, method="consistency")
    return str((dialect and dialect.delimiter) or "\t")  # a single column has none


def _check_quotes(path: Path, rows: Sheet, delimiter: str) -> None:
    """A quoted note may span lines. One that holds a whole row has swallowed that row."""
    between_cells = re.compile(re.escape(delimiter) + "(?! )")
    for row in rows:
        for cell in row:
            if "\n" in cell and len(between_cells.findall(cell)) >= max(len(row) - 1, 1):
                raise TableError(
                    f'{path}: a stray " in the row of {row[0][:40]!r} joins rows. Remove it.'
                )


def _workbook(path: Path) -> dict[str, Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown)
            sheets = {sheet.name: sheet.to_python(preserve_errors=True) for sheet in opened}
    except CalamineError as error:
        raise TableError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    return {name: [list(map(_text, row)) for row in rows] for name, rows in sheets.items()}


def _text(cell: object) -> str:
    """Workbooks store every number as a float, IDs too."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(getattr(cell, "value", cell))  # an error cell has its code as its value
