"""One structure's change in one person, against ageing and against the noise of a rescan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from braingrade.cohort.calibration import Floats
from braingrade.reports.charts import BLUE, GREY, ORANGE, Chart, Trace
from braingrade.reports.structures import KeyStructure


@dataclass(frozen=True)
class Trend:
    structure: KeyStructure
    times: Floats  # two or more
    logs: Floats  # of the volumes at those times
    slope: float  # of the logs; NaN if the times are too close for a rate
    usual_logs: Floats  # of the median healthy person; NaN if unknown
    noise: float  # in percent; NaN if unknown

    @property
    def years(self) -> float:
        return float(self.times[-1] - self.times[0])

    @cached_property
    def ends(self) -> Floats:
        """The first and last volume in ml, on the line through all visits if there is one."""
        if np.isnan(self.slope):
            return np.exp(self.logs[[0, -1]]) / 1000
        line = self.logs.mean() + self.slope * (self.times[[0, -1]] - self.times.mean())
        return np.asarray(np.exp(line) / 1000)

    @property
    def percent(self) -> float:
        return float(100 * (self.ends[1] / self.ends[0] - 1))

    @property
    def percent_per_year(self) -> float:
        return float(100 * np.expm1(self.slope))

    @property
    def expected_percent(self) -> float:
        return float(100 * np.expm1(self.usual_logs[-1] - self.usual_logs[0]))

    @property
    def excess(self) -> float:
        """Beyond what ageing explains, or beyond no change if that is unknown."""
        return self.percent - float(np.nan_to_num(self.expected_percent))

    @property
    def is_beyond_noise(self) -> bool:
        return abs(self.excess) > self.noise

    @property
    def suggests_atrophy(self) -> bool:
        return self.is_beyond_noise and (self.excess > 0) == self.structure.is_fluid

    @property
    def words(self) -> str:
        if np.isnan(self.noise):
            return "not judged"
        if not self.is_beyond_noise:
            return "within the noise"
        way = "larger" if self.excess > 0 else "smaller"
        return f"{way} than {'before' if np.isnan(self.expected_percent) else 'expected'}"

    @property
    def chart(self) -> Chart:
        times, is_known = self.times, np.isfinite(self.expected_percent)
        usual = self.ends[0] * np.exp(np.nan_to_num(self.usual_logs - self.usual_logs[0]))
        traces = [
            Trace(
                "dashed", times, usual, BLUE, "Expected for the age" if is_known else "No change"
            ),
            Trace("line", times[[0, -1]], self.ends, ORANGE),
            Trace("points", times, np.exp(self.logs) / 1000, ORANGE, "This person"),
        ]
        if np.isfinite(self.noise):
            width = self.ends[0] * self.noise / 100
            edges = [*times, *times[::-1]], [*(usual - width), *(usual + width)[::-1]]
            traces.insert(0, Trace("area", *edges, GREY, "Noise of a rescan"))
        return Chart(self.structure.name.capitalize(), "Years from the first scan", "ml", traces)
