"""ComBat (Johnson et al. 2007), estimated by neuroCombat from some rows and applied to all."""

import contextlib
import io

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from braingrade.cohort.calibration import Floats


def combat(
    values: Floats, site: NDArray[np.intp], kept: Floats, fitted: NDArray[np.intp]
) -> Floats:
    """Values ``(rows, measures)`` without the sites' shifts and scales.

    The effects of the columns of ``kept`` stay. Sites are numbered from 0, and the ``fitted`` rows
    must be complete and have every site at least twice.
    """
    from neuroCombat import neuroCombat

    table = pd.DataFrame(kept[fitted]).add_prefix("kept")
    with contextlib.redirect_stdout(io.StringIO()):  # it prints each step
        found = neuroCombat(
            values[fitted].T, table.assign(site=site[fitted]), "site", continuous_cols=list(table)
        )["estimates"]
    # Its own function for new rows ignores their covariates.
    slopes = np.linalg.lstsq(kept[fitted], found["mod.mean"].T, rcond=None)[0]
    expected = found["stand.mean"][:, 0] + kept @ slopes
    shift = np.asarray(found["gamma.star"])[site] * np.sqrt(found["var.pooled"][:, 0])
    scale = np.sqrt(np.asarray(found["delta.star"]))[site]
    return np.asarray(expected + (values - expected - shift) / scale)
