"""How much do pose, bias, noise, stripping and the ants recipe change the results?"""

from pathlib import Path

import pandas as pd

from benchmarks import perturbations
from benchmarks.common import (
    LABELS,
    VOLUMES,
    anat,
    new_dataset,
    participant,
    people,
    probability,
    table,
    voxels,
)
from braingrade.bundles import DEFAULT_MODEL
from recipes.arguments import folders


def results(out: Path, person: str) -> tuple[float, float]:
    hippocampi = table(anat(out, person, VOLUMES), "index").loc[[47, 48], "volume_mm3"].sum()
    return probability(out, person, DEFAULT_MODEL), hippocampi


def changes(scans: Path, work: Path) -> pd.DataFrame:
    plain, everyone = work / "scans", people(scans)
    participant(scans, plain)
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
        participant(root, work / f"scans-{name}")
    participant(scans, work / "scans-ants", "--preproc", "ants")
    rows = []
    for name in [*makers, "ants"]:
        for person in everyone.index:
            (p, volume), (q, changed) = (
                results(plain, person),
                results(work / f"scans-{name}", person),
            )
            rows.append((name, person, p, abs(q - p), 100 * abs(changed / volume - 1)))
    return pd.DataFrame(
        rows, columns=["change", "person", "plain", "probability", "hippocampi_pct"]
    )


if __name__ == "__main__":
    data, work = folders(__doc__)
    found = changes(data / "scans", work)
    print(found.round(3).to_string())
    print(
        found.groupby("change")[["probability", "hippocampi_pct"]].agg(["median", "max"]).round(3)
    )
