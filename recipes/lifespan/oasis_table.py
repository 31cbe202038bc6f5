"""FreeSurfer's volumes of OASIS-1, as z-scores, and the classifiers that were tried on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from braingrade.cohort.sample import Rows, Sample
from braingrade.cohort.splits import Split
from braingrade.methods.volumes.fitting import fit_volumes
from braingrade.methods.volumes.model import VolumesModel
from braingrade.methods.volumes.settings import VolumesSettings
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS, LATERAL_VENTRICLES, NAMES
from braingrade.segmentation.norm_fitting import OWN_TERMS, regress
from braingrade.segmentation.norms import SMALL_MM3, Floats, Subject

SIGNATURE = VolumesSettings().signature
DEEP = (*SIGNATURE, 4, 23, 30, 36, 37, 51, 52, 55, 56, 57, 58, 59, 60)
SHIPPED = "The sum, and a weight for the six and the lateral ventricles"
# All that were scored: their settings, and the labels that they read.
CANDIDATES = {
    "The sum of amygdalae, hippocampi and temporal horns": (
        VolumesSettings(freedoms=(0.0,)),
        SIGNATURE,
    ),
    "The hippocampi alone": (VolumesSettings(HIPPOCAMPI, (0.0,)), HIPPOCAMPI),
    "The sum, and a weight for each of the six": (VolumesSettings(), SIGNATURE),
    "The sum, and a weight for each of 19 deep structures": (VolumesSettings(), DEEP),
    SHIPPED: (
        VolumesSettings(),
        SIGNATURE + LATERAL_VENTRICLES,
    ),
    "The same eight, with the freedom fixed": (
        VolumesSettings(freedoms=(0.3,)),
        SIGNATURE + LATERAL_VENTRICLES,
    ),
}


@dataclass(frozen=True)
class OasisTable:
    people: pd.DataFrame

    @classmethod
    def read(cls, tables: Path, youngest: float = 0) -> "OasisTable":
        table = pd.read_csv(tables / "oasis1_volumes.tsv", sep="\t", index_col="participant_id")
        table.columns = table.columns.str.lower().str.replace("-", " ")
        return cls(table[table["left hippocampus"].notna() & (table["age"] >= youngest)])

    @property
    def sample(self) -> Sample:
        people = self.people
        is_patient = (people["diagnosis"] == "AD").to_numpy()
        return Sample(np.arange(len(people)), is_patient, people["age"].to_numpy(float))

    def z_scores(self, labels: tuple[int, ...], known: Rows) -> Floats:
        """``(people, 133)`` against the controls among ``known``, each without themselves."""
        facts = self.people[["age", "sex", "etiv"]].itertuples(index=False)
        design = np.stack([Subject(a, s, 1e3 * ml).covariates()[:OWN_TERMS] for a, s, ml in facts])
        logs = np.log(self.people[[NAMES[each].lower() for each in labels]].to_numpy() + SMALL_MM3)
        controls = known[~self.sample.is_patient[known]]
        coefficients, errors = regress(design[controls], logs[controls])
        residuals = logs - design @ coefficients
        residuals[controls] = errors
        z = np.full((len(logs), len(LABELS)), np.nan)
        z[:, [LABELS.index(each) for each in labels]] = residuals / errors.std(0)
        return z

    def fit(self, candidate: str, rows: Rows) -> VolumesModel:
        settings, labels = CANDIDATES[candidate]
        return fit_volumes(self.z_scores(labels, rows)[rows], self.sample[rows], settings, seed=0)

    def cross_validated(self, candidate: str, folds: list[Split]) -> Floats:
        """Probabilities. The norms, the classifier and its calibration see only a fold's side."""
        log_odds = np.zeros(len(self.people))
        for training, held_out in folds:
            z = self.z_scores(CANDIDATES[candidate][1], training)
            log_odds[held_out] = self.fit(candidate, training).log_odds(z[held_out])
        return np.asarray(expit(log_odds))
