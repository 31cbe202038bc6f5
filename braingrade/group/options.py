"""What a run of the group level can be asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from braingrade.cohort.classes import Labelling
from braingrade.cohort.scan import Scan


@dataclass(frozen=True)
class GroupOptions:
    labelling: Labelling = field(default_factory=Labelling)
    require_labels: bool = False  # else their absence is only noted
    covariates: Sequence[str] | None = None  # by default age, sex, site and the preprocessing
    scans: Sequence[Scan] | None = None  # by default all that have results
    excluded: Collection[Scan] = ()  # listed in the tables, but not analysed
    notes: Sequence[str] = ()  # to put at the top of the report
    threads: int | None = None
    classes: Sequence[str] | None = None  # two or more, in place of the labelling's pair
    analysis: str | None = None  # the name of its folder within group/
    harmonize: bool = False
    voxelwise: bool = False
    permutations: int = 5000
    seed: int = 0  # of the permutations
    figures: bool = True
