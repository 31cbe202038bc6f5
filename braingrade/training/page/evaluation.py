"""What a training's cross-validation or a test found, and in whom."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Sample
from braingrade.derivatives.records import Estimate
from braingrade.methods.bundles import MODEL
from braingrade.reports.numbers import interval
from braingrade.reports.wording import class_name, cohort_words
from braingrade.training.study import Study


@dataclass(frozen=True)
class Evaluation:
    study: Study
    classes: tuple[str, str]
    probabilities: Mapping[str, Floats]  # by predictor; empty without cross-validation
    metrics: pd.DataFrame

    @property
    def scored(self) -> np.typing.NDArray[np.bool_]:
        """The scans behind the model's figures, or all if there are none."""
        return ~np.isnan(self.probabilities.get(MODEL, np.zeros(len(self.study.sample))))

    @property
    def sample(self) -> Sample:
        return self.study.sample[self.scored]

    @property
    def cohort(self) -> str:
        ages = self.sample.age[~np.isnan(self.sample.age)]
        span = (ages.min(), ages.max()) if len(ages) else None
        people = cohort_words(self.sample.people_per_class(), self.classes, span)
        return f"{len(self.sample)} scans of {people}"

    def figures(self, predictor: str = MODEL) -> dict[str, Estimate]:
        rows = (row for row in self.metrics.to_dict("records") if row["predictor"] == predictor)
        return {row["metric"]: msgspec.convert(row, Estimate) for row in rows}

    def figures_table(self) -> pd.DataFrame:
        """A row for each predictor, and a column for each metric."""
        rows: dict[str, dict[str, object]] = {}
        for row in self.metrics.to_dict("records"):
            start = {"predictor": row["predictor"], "people": row["controls"] + row["patients"]}
            rows.setdefault(row["predictor"], start)[row["metric"]] = interval(row)
        return pd.DataFrame(rows.values())

    def people_table(self) -> pd.DataFrame:
        """A row for each class. People are described at their youngest."""
        scans = pd.DataFrame(vars(self.study.sample)).assign(
            sex=[item.scan.sex for item in self.study.scans],
            site=[item.site for item in self.study.scans],
            called=self.probabilities.get(MODEL, np.nan) > np.float64(0.5),
        )
        classes = scans[self.scored].groupby("is_patient")
        return pd.DataFrame(_described(self.classes[bool(key)], own) for key, own in classes)


def _described(name: str, scans: pd.DataFrame) -> dict[str, object]:
    people = scans.sort_values("age").drop_duplicates("person")
    return {
        "class": class_name(name),
        "people": len(people),
        "scans": len(scans),
        "age": people["age"].mean(),
        "age_sd": people["age"].std(),
        "women": int((people["sex"] == "F").sum()),
        "men": int((people["sex"] == "M").sum()),
        "sites": scans["site"].nunique(),
        "wrong": int((scans["called"] != scans["is_patient"]).sum()),
    }
