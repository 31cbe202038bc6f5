"""The training of sMRI-PatchNet."""

from braingrade.training.plans.patchnet.bundle_extras import write_extras
from braingrade.training.plans.patchnet.plan import fold_tasks

__all__ = ["fold_tasks", "write_extras"]
