"""A simulated study of three sites, with visits, for the group level's statistics."""

import numpy as np
import pandas as pd

from bids_app.main import main
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS
from tests.helpers import dataset
from tests.made_up_results import Results

CLASSES = ["CN", "MCI", "AD"]
IN_HIPPOCAMPI = np.isin(LABELS, HIPPOCAMPI)
SMALLER = {"CN": 0, "MCI": 0.07, "AD": 0.15}  # the hippocampi at baseline, in log volume
YEARLY = {"CN": 0, "MCI": -0.02, "AD": -0.04}
SITE_SCALE = {"007": 0.08, "b": 0, "c": -0.08}


def people_of(count, rng):
    diagnosis = np.resize(CLASSES, count)
    return pd.DataFrame({
        "participant_id": [f"sub-{n:02d}" for n in range(count)],
        "diagnosis": diagnosis,
        "age": rng.integers(60, 85, count),
        "sex": rng.choice(["F", "M"], count),
        "site": [*SITE_SCALE] * 3 + list(rng.choice([*SITE_SCALE], count - 9)),
        "mmse": (29 - 40 * pd.Series(diagnosis).map(SMALLER) + rng.normal(0, 2, count)).round(),
    })  # fmt: skip


def write_study(home, people, rng):
    """One to four visits each. The first person's first visit has two runs."""
    results = Results(home / "out")
    for number, person in enumerate(people.itertuples()):
        start = np.log(3000) + rng.normal(0, 0.04, 133) + SITE_SCALE[person.site]
        start -= SMALLER[person.diagnosis] * IN_HIPPOCAMPI
        slope = np.log1p(YEARLY[person.diagnosis]) * IN_HIPPOCAMPI + rng.normal(0, 0.006, 133)
        grades = rng.normal(0, 0.2, 133) + 4 * SMALLER[person.diagnosis] * IN_HIPPOCAMPI
        months = [0, 12, 30, 42][: 4 - number % 4]
        for month, run in [(m, 1) for m in months] + ([(0, 2)] if number == 0 else []):
            volumes = np.exp(start + slope * month / 12 + rng.normal(0, 0.004, 133)).round(1)
            model = {
                "grades": (grades + rng.normal(0, 0.02, 133)).round(4),
                # As the age term does: the same brain gets a lower probability when older.
                "probability": round(0.4 + 2 * SMALLER[person.diagnosis] - month / 500, 4),
                "classifier": "with_age",
                "age": person.age + month / 12,
            }
            results.add(f"{person.participant_id}_ses-M{month:03d}_run-{run}", volumes, model)
    return results


def group(home, people, *options):
    dataset(home / "in", participants=people.to_csv(sep="\t", index=False))
    return main([str(home / "in"), str(home / "out"), "group", "--nprocs", "1", *options])
