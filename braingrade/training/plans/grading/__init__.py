"""The training of Deep Grading."""

from braingrade.training.plans.grading.bundle_extras import write_extras
from braingrade.training.plans.grading.plan import fold_tasks

__all__ = ["fold_tasks", "write_extras"]
