from .cohort.classes import LabelledScan, Labelling, label_scans
from .cohort.phenotypes import Phenotypes
from .cohort.scan import Scan
from .group.summarise import GroupOptions, summarise_group
from .participant.job import Options
from .participant.pipeline import process_scan
from .participant.progress import Outcome
from .runtime.errors import BraingradeError
from .training.config import TrainingConfig, load_config
from .training.external_test import evaluate_model
from .training.train import train

__version__: str
__all__ = [
    "BraingradeError",
    "GroupOptions",
    "LabelledScan",
    "Labelling",
    "Options",
    "Outcome",
    "Phenotypes",
    "Scan",
    "TrainingConfig",
    "evaluate_model",
    "label_scans",
    "load_config",
    "process_scan",
    "summarise_group",
    "train",
]
