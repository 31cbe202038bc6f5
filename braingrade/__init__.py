"""Find the signature of Alzheimer's disease in T1-weighted MRI. For research use only."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Huge pages spare large tensors most of their page faults. torch reads this at its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

if TYPE_CHECKING:
    from braingrade.cohort.labels import LabelledScan, Labelling, label_scans
    from braingrade.cohort.phenotypes import Phenotypes
    from braingrade.errors import BraingradeError
    from braingrade.group.flow import GroupOptions, summarise_group
    from braingrade.scan import Scan
    from braingrade.stages.flow import process_scan
    from braingrade.stages.job import Options, Outcome
    from braingrade.training.config import TrainingConfig, load_config
    from braingrade.training.external import evaluate_model
    from braingrade.training.flow import train

# Imported on first use, since torch takes seconds.
_MODULES = {
    "BraingradeError": "errors",
    "GroupOptions": "group.flow",
    "LabelledScan": "cohort.labels",
    "Labelling": "cohort.labels",
    "Options": "stages.job",
    "Outcome": "stages.job",
    "Phenotypes": "cohort.phenotypes",
    "Scan": "scan",
    "TrainingConfig": "training.config",
    "evaluate_model": "training.external",
    "label_scans": "cohort.labels",
    "load_config": "training.config",
    "process_scan": "stages.flow",
    "summarise_group": "group.flow",
    "train": "training.flow",
}
__all__ = ["BraingradeError", "GroupOptions", "LabelledScan", "Labelling", "Options", "Outcome",
           "Phenotypes", "Scan", "TrainingConfig", "evaluate_model", "label_scans", "load_config",
           "process_scan", "summarise_group", "train"]  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'braingrade' has no attribute {name!r}")
    return getattr(import_module(f"braingrade.{_MODULES[name]}"), name)
