"""Rebuild the bundled oasis1patchnet from the OASIS-1 slabs, with the variants on its card."""

import pandas as pd

from braingrade.derivatives.tables import write_table
from braingrade.segmentation.shipped import BUNDLED
from recipes.arguments import folders
from recipes.oasis1 import auc_rows, ship, train

NAME = "oasis1patchnet"
# Every configuration that was ever scored on the outer folds. The paper's choice is shipped,
# whichever scores best.
SHIPPED = "shapley, 36 cells"
CANDIDATES = {
    f"{selection}, {count} cells": {"selection": selection, "patch_count": count}
    for selection in ("shapley", "t-test")
    for count in (16, 36, 64)
} | {"t-test, 36 cells of intensities": {"selection": "t-test", "input": "intensity"}}

if __name__ == "__main__":
    data, work = folders(__doc__)
    trained = {
        title: train(data, work, f"patchnet{number}", method="patchnet", mirror=True, **settings)
        for number, (title, settings) in enumerate(CANDIDATES.items())
    }
    ship(trained[SHIPPED], NAME, ["fast", "ants"])  # benchmarks/stability.py compares the two
    write_table(BUNDLED / NAME / "candidates.tsv", pd.DataFrame(auc_rows(trained)))
