"""Rebuild the bundled oasis1grading from the OASIS-1 slabs: about ten minutes on two cores."""

import pandas as pd

from braingrade.derivatives.tables import write_table
from braingrade.segmentation.shipped import BUNDLED
from recipes.arguments import folders
from recipes.oasis1 import auc_rows, ship, train

NAME = "oasis1grading"
# Every configuration that was ever scored on the outer folds. The best AUC is shipped.
CANDIDATES = {
    "readout of grades, volumes and age": {"mirror": True},
    "readout of grades and age": {"mirror": True, "features": ["grade", "age"]},
    "GCN of grades and age": {"mirror": True, "features": ["grade", "age"], "classifier": "gcn"},
}


if __name__ == "__main__":
    data, work = folders(__doc__)
    trained = {
        title: train(data, work, f"candidate{number}", **settings)
        for number, (title, settings) in enumerate(CANDIDATES.items())
    }
    rows = auc_rows(trained)
    # benchmarks/stability.py measures the agreement with the ants recipe.
    ship(trained[max(rows, key=lambda row: row["value"])["predictor"]], NAME, ["fast", "ants"])
    write_table(BUNDLED / NAME / "candidates.tsv", pd.DataFrame(rows))
