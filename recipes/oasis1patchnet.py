"""Rebuild the bundled oasis1patchnet from the OASIS-1 slabs: 9 core-minutes after oasis1grading."""

from recipes.arguments import folders
from recipes.oasis1 import ship, train

if __name__ == "__main__":
    data, work = folders(__doc__)
    bundle = train(data, work, "patchnet", method="patchnet", mirror=True)
    # benchmarks/stability.py measures the agreement with the ants recipe.
    ship(bundle, "oasis1patchnet", ["fast", "ants"])
