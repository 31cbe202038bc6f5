"""Rebuild the bundled oasis1grading from the OASIS-1 slabs: about 15 core-minutes."""

from recipes.arguments import folders
from recipes.oasis1 import ship, train

if __name__ == "__main__":
    data, work = folders(__doc__)
    # benchmarks/stability.py measures the agreement with the ants recipe.
    ship(train(data, work, "grading", mirror=True), "oasis1grading", ["fast", "ants"])
