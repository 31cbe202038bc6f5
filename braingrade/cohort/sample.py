"""Who is behind each of a list of scans."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Sample:
    """Parallel arrays, with one entry for each scan."""

    person: NDArray[np.intp]
    is_patient: NDArray[np.bool_]
    age: NDArray[np.float64]  # NaN where unknown

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, rows: Rows | NDArray[np.bool_]) -> Sample:
        return Sample(self.person[rows], self.is_patient[rows], self.age[rows])

    def people_per_class(self) -> tuple[int, int]:
        """Controls, then patients."""
        controls, patients = (self.person[self.is_patient == wanted] for wanted in (False, True))
        return len(set(controls)), len(set(patients))

    def person_weights(self) -> NDArray[np.float64]:
        """Weights under which each person counts once, however many scans they have."""
        return 1 / np.bincount(self.person)[self.person]

    def balanced_weights(self) -> NDArray[np.float64]:
        """Person weights under which the two classes also count equally."""
        weights, group = self.person_weights(), self.is_patient.astype(int)
        balanced: NDArray[np.float64] = weights / np.bincount(group, weights)[group]
        return balanced * float(weights.sum()) / 2
