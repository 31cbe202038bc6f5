"""Small charts, laid out here and drawn as SVG by a template.

A plotting library would add half a second to every job, and a font cache to the user's home.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

BLUE, ORANGE, GREY, BLACK = "#0072b2", "#d55e00", "#8a8f98", "#1b1f24"  # safe for colour blindness
LEFT, RIGHT, TOP, BOTTOM = 52, 308, 10, 190
MAX_TICKS = 6
CROWD = 20


@dataclass(frozen=True)
class Trace:
    kind: Literal["line", "dashed", "area", "points"]
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # start and end are SVG coordinates
    end: float

    @classmethod
    def around(cls, values: Sequence[ArrayLike], start: float, end: float) -> "Axis":
        joined = np.concatenate([np.ravel(each) for each in values]).astype(float)
        known = joined[np.isfinite(joined)] if np.isfinite(joined).any() else np.zeros(1)
        margin = 0.04 * np.ptp(known) or 0.5
        return cls(known.min() - margin, known.max() + margin, start, end)

    def place(self, values: ArrayLike) -> np.typing.NDArray[np.float64]:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """The position and label of each tick, at round values."""
        least = (self.high - self.low) / MAX_TICKS
        power = 10 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        values = [n * step for n in range(math.ceil(self.low / step), int(self.high // step) + 1)]
        return [(float(self.place(value)), f"{value:g}".replace("-", "−")) for value in values]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    traces: Sequence[Trace]
    x_names: Sequence[str] = ()  # of the places 0, 1, 2 and so on, where x is no quantity

    @cached_property
    def x(self) -> Axis:
        return Axis.around([each.x for each in self.traces], LEFT, RIGHT)

    @cached_property
    def y(self) -> Axis:
        return Axis.around([each.y for each in self.traces], BOTTOM, TOP)

    @property
    def is_crowded(self) -> bool:
        """Points are then drawn smaller, in every trace alike."""
        return sum(np.size(each.x) for each in self.traces if each.kind == "points") >= CROWD

    def x_ticks(self) -> list[tuple[float, str]]:
        named = [(float(self.x.place(at)), name) for at, name in enumerate(self.x_names)]
        return named or self.x.ticks()

    def points(self, trace: Trace) -> list[list[float]]:
        placed = np.stack([self.x.place(trace.x), self.y.place(trace.y)], 1)
        return [list(point) for point in placed[np.isfinite(placed).all(1)].tolist()]

    def path(self, trace: Trace) -> str:
        return " ".join(f"{x},{y}" for x, y in self.points(trace))
