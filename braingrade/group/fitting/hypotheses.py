"""Linear hypotheses about a model's coefficients, and which of them the data can test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.stats.multitest import fdrcorrection

from braingrade.cohort.calibration import Floats

TOLERANCE = 1e-7


@dataclass(frozen=True)
class Estimates:
    coefficients: Floats
    covariance: Floats
    df: int

    def test(self, weights: Floats) -> dict[str, float]:
        """Wald's test that each row of weights gives zero: t for one row, and F for several."""
        value, spread = weights @ self.coefficients, weights @ self.covariance @ weights.T
        f = float(value @ np.linalg.solve(spread, value)) / len(weights)
        tested = {"df": self.df, "p": special.fdtrc(len(weights), self.df, f)}
        if len(weights) > 1:
            return tested | {"f": f}
        estimate, error = value.item(), np.sqrt(spread.item())
        margin = special.stdtrit(self.df, 0.975) * error
        interval = {"ci_low": estimate - margin, "ci_high": estimate + margin}
        return tested | interval | {"estimate": estimate, "t": estimate / error}


@dataclass(frozen=True)
class Design:
    """A design matrix whose columns may repeat each other, as a site may repeat a class."""

    full: Floats

    @cached_property
    def kept(self) -> list[int]:
        """The columns that add something to those before them."""
        triangle, kept = np.asarray(np.linalg.qr(self.full, mode="r")), list[int]()
        for column in range(self.full.shape[1]):
            if np.linalg.matrix_rank(triangle[:, [*kept, column]], TOLERANCE) > len(kept):
                kept.append(column)
        return kept

    @cached_property
    def matrix(self) -> Floats:
        return self.full[:, self.kept]

    def reduced(self, weights: Floats) -> Floats | None:
        """Weights of the last columns, as weights of those kept. None if they are confounded."""
        padded = np.pad(weights, ((0, 0), (self.full.shape[1] - weights.shape[1], 0)))
        aliases = np.linalg.lstsq(self.matrix, self.full, rcond=None)[0]
        own = padded[:, self.kept]
        return own if np.allclose(own @ aliases, padded, atol=1e-6) else None


def coded(covariates: pd.DataFrame) -> Floats:
    """Numbers and categories as columns of a design, each with a mean of 0 and an SD of 1."""
    if covariates.empty:
        return np.zeros((len(covariates), 0))
    columns = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return np.asarray((varying - varying.mean(0)) / varying.std(0))


def by_missing(values: Floats) -> list[tuple[np.typing.NDArray[np.bool_], list[int]]]:
    """Columns that have the same rows can share a design. Each item is such rows and columns."""
    known, found = np.isfinite(values), dict[bytes, list[int]]()
    for column, rows in enumerate(known.T):
        found.setdefault(rows.tobytes(), []).append(column)
    return [(known[:, columns[0]], columns) for columns in found.values()]


def false_discovery_rates(p: "pd.Series[float]") -> "pd.Series[float]":
    tested = p.dropna()
    return pd.Series(fdrcorrection(tested)[1], tested.index, float).reindex(p.index)
