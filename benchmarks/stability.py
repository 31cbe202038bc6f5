"""How much do pose, bias, noise, stripping and the ants recipe change the results?"""

from pathlib import Path

import pandas as pd

from benchmarks import perturbations
from benchmarks.common import (
    BOTH_MODELS,
    LABELS,
    VOLUMES,
    anat,
    new_dataset,
    participant,
    people,
    table,
    voxels,
)
from recipes.arguments import folders


def results(out: Path, person: str) -> pd.Series:
    """Each model's probability, and the volume of both hippocampi."""
    hippocampi = table(anat(out, person, VOLUMES), "index").loc[[47, 48], "volume_mm3"].sum()
    probabilities = table(anat(out, person, "predictions.tsv"), "model")["probability"]
    return pd.Series({**probabilities, "hippocampi": hippocampi})


def changes(scans: Path, work: Path) -> pd.DataFrame:
    plain, everyone = work / "scans", people(scans)
    participant(scans, plain, *BOTH_MODELS)
    print(pd.DataFrame({person: results(plain, person) for person in everyone.index}).T.round(3))
    makers = {
        "moved": lambda person: perturbations.moved(anat(scans, person), 10),
        "biased": lambda person: perturbations.biased(anat(scans, person)),
        "noisy": lambda p: perturbations.noisy(anat(scans, p), voxels(anat(plain, p, LABELS))),
        "stripped": lambda person: perturbations.stripped(anat(scans, person)),
    }
    for name, make in makers.items():
        root = new_dataset(work / "perturbed" / name, everyone)
        for person in everyone.index:
            if not anat(root, person).exists():
                make(person).to_filename(anat(root, person))
        participant(root, work / f"scans-{name}", *BOTH_MODELS)
    participant(scans, work / "scans-ants", "--preproc", "ants", *BOTH_MODELS)
    rows = {}
    for name in [*makers, "ants"]:
        for person in everyone.index:
            before = results(plain, person)
            rows[name, person] = (results(work / f"scans-{name}", person) - before).abs()
            rows[name, person]["hippocampi"] *= 100 / before["hippocampi"]
    return pd.DataFrame(rows).T.rename(columns={"hippocampi": "hippocampi_pct"})


if __name__ == "__main__":
    data, work = folders(__doc__)
    found = changes(data / "scans", work)
    print(found.round(3).to_string())
    print(found.groupby(level=0).agg(["median", "max"]).round(3).to_string())
