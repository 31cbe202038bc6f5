"""All that one run of the group level found, for its files and its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.figure import Figure
from braingrade.group.options import GroupOptions
from braingrade.group.tables.dictionary import Dictionary


@dataclass(frozen=True)
class Findings:
    study: Study
    options: GroupOptions
    analyses: Sequence[Analysis]
    tables: Mapping[str, pd.DataFrame]
    wide_dictionary: Dictionary
    figures: Sequence[Figure]
    confounding: Sequence[str]  # said before anything else
    notes: Sequence[str]
