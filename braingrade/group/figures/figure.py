"""A figure at a journal's size, with the numbers that it shows."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from braingrade.reports.charts import BLACK, BLUE, ORANGE

if TYPE_CHECKING:
    import matplotlib.figure

ONE_COLUMN_MM, TWO_COLUMNS_MM = 89, 183
MM_PER_INCH, DPI = 25.4, 300
_BETWEEN = ["#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # Okabe and Ito's, as the first two are
STYLE: dict[Any, Any] = {
    "font.size": 7,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may have a $ in its name
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "braingrade",  # equal figures are equal files
}


@dataclass(frozen=True)
class Figure:
    name: str
    kind: str  # the table whose dictionary explains its columns
    caption: str
    table: pd.DataFrame
    svg: bytes
    png: bytes
    width_mm: int


@dataclass(frozen=True)
class Canvas:
    drawing: matplotlib.figure.Figure
    width_mm: int

    def panels(self, count: int, **shared: Any) -> list[Any]:
        return list(self.drawing.subplots(1, count, squeeze=False, **shared)[0])

    def finish(self, name: str, kind: str, caption: str, table: pd.DataFrame) -> Figure:
        svg, png = io.BytesIO(), io.BytesIO()
        self.drawing.savefig(png, format="png", dpi=DPI)
        self.drawing.set_layout_engine("none")  # it is laid out now
        self.drawing.savefig(svg, format="svg", dpi=DPI, metadata={"Date": None})
        return Figure(name, kind, caption, table, svg.getvalue(), png.getvalue(), self.width_mm)


@contextmanager
def canvas(width_mm: int, height_mm: float) -> Iterator[Canvas]:
    """The user's own settings of matplotlib neither apply nor change."""
    from matplotlib import figure, style

    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG has it all the same
        size = width_mm / MM_PER_INCH, height_mm / MM_PER_INCH
        yield Canvas(figure.Figure(size, layout="constrained"), width_mm)


def class_colours(classes: Sequence[Any]) -> dict[Any, str]:
    """The first class is blue and the last orange, as in the maps."""
    if len(classes) < 2:
        return dict.fromkeys(classes, BLACK)
    between = [_BETWEEN[n % len(_BETWEEN)] for n in range(len(classes) - 2)]
    return dict(zip(classes, [BLUE, *between, ORANGE], strict=True))
