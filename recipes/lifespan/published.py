"""NiChart's tables of DLMUSE volumes, in our regions: centiles by age, and IXI's three scanners."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL
from braingrade.segmentation.labels import LABELS, NAMES, OTHER_INTRACRANIAL
from braingrade.segmentation.norm_fitting import with_composites
from braingrade.segmentation.norms import Floats

FIRST_AGE, LAST_AGE = 40, 93
CAVITY_MM3, SCALED = 1.43e6, "mm3_at_1430ml"
QUARTILES = ["centile_25", "centile_50", "centile_75"]
CAVITY, CORPUS_CALLOSUM = 702, 95
# DLMUSE divides each side's white matter into lobes, fornix and internal capsule.
WHITE_MATTER_PARTS = {44: range(81, 95, 2), 45: range(82, 95, 2)}
LOBES = "Frontal", "Limbic", "Occipital", "Parietal", "Temporal"
WHOLES = {
    INTRACRANIAL: "ICV",
    "Brain": "TotalBrain",
    "Grey matter": "GM",
    "White matter": "WM",
    "Right Cerebral White Matter": "WM_R",
    "Left Cerebral White Matter": "WM_L",
    "Cerebral White Matter": "WM",
    "Cerebral cortex": "GM",
    **{f"{lobe} cortex": f"{lobe}_GM" for lobe in LOBES},
    "Subcortical grey matter": "Deep_WM_GM",
    "Cerebellum": "Cerebellum",
}
_REST = LABELS.index(OTHER_INTRACRANIAL)


def published_quartiles(tables: Path) -> Floats:
    """``(3, ages, regions)`` in mm3, of healthy people with an ICV of 1,430 ml.

    Summing quartiles suits left plus right, which go together. Larger wholes vary less than
    their parts, so they take the relative spread that is published for them.
    """
    table = _read(tables / "centiles_controls.tsv").query("scale == @SCALED and sex == 'all'")
    table = table.drop_duplicates(["name", "age"])  # white matter is listed twice
    curves = {_key(str(name)): rows.sort_values("age") for name, rows in table.groupby("name")}
    names = _read(tables / "muse_regions.tsv").set_index("index")["name"].map(_key)
    by_label = {
        k: curves[name][QUARTILES].to_numpy().T for k, name in names.items() if name in curves
    }
    quartiles = _our_labels(by_label)
    quartiles[..., _REST] = CAVITY_MM3 - curves["totalbrain"][QUARTILES[::-1]].to_numpy().T
    regions = with_composites(quartiles)
    for region, name in enumerate([*NAMES.values(), *COMPOSITES]):
        if name in WHOLES:
            whole = curves[_key(WHOLES[name])][QUARTILES].to_numpy().T
            regions[..., region] = regions[1, :, region] * whole / whole[1]
    return regions


def three_scanners(tables: Path) -> tuple[pd.DataFrame, Floats]:
    """IXI's people, and their DLMUSE volumes ``(people, regions)``."""
    table = _read(tables / "ixi_dlmuse_volumes.tsv").dropna(subset=["age", "sex"])
    volumes = _our_labels({int(k): table[k].to_numpy(float) for k in table if str(k).isdigit()})
    volumes[:, _REST] = table[str(CAVITY)] - volumes.sum(1)
    return table[["participant_id", "site", "age", "sex"]], with_composites(volumes)


def _our_labels(parts: dict[int, Floats]) -> Floats:
    """With zeros for the rest of the cavity."""
    parts = parts | {
        label: sum(parts[each] for each in members) + parts[CORPUS_CALLOSUM] / 2
        for label, members in WHITE_MATTER_PARTS.items()
    }
    parts[OTHER_INTRACRANIAL] = np.zeros_like(parts[CORPUS_CALLOSUM])
    return np.stack([parts[label] for label in LABELS], -1)


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t")


def _key(name: str) -> str:
    """The tables spell names a little differently."""
    return re.sub(r"[^a-z0-9]|inccerebralpeduncle", "", name.lower())
