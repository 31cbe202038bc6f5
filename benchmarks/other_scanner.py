"""What the bundled models say of IXI's healthy volunteers, whose scanners they never saw."""

import pandas as pd

from benchmarks.common import BOTH_MODELS, MODELS, grades, participant, people, probability
from braingrade.methods.bundles import DEFAULT_MODEL
from recipes.arguments import folders

if __name__ == "__main__":
    data, work = folders(__doc__)
    out, ages = work / "ixi", people(data / "ixi")["age"]
    participant(data / "ixi", out, *BOTH_MODELS)
    for model in MODELS:
        old = pd.Series([probability(out, person, model) for person in ages.index[ages >= 60]])
        print(f"{model} calls {(old <= 0.5).sum()} of {len(old)} people aged 60+ controls")
    found = pd.DataFrame([grades(out, person, DEFAULT_MODEL) for person in ages.index], ages.index)
    print(f"Spearman of mean grade and age: {found.mean(axis=1).corr(ages, 'spearman'):.2f}")
