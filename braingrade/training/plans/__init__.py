"""Training plans: each method has a package of its name here that implements :class:`Plan`."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from braingrade.runtime.tasks import Task
from braingrade.training.folds import Fold


class Plan(Protocol):
    def fold_tasks(self, fold: Fold) -> list[Task]:
        """The tasks that write ``fold.weights`` and, if anyone is held out, ``fold.tested``."""

    def write_extras(self, folder: Path, final: Fold, folds: Sequence[Fold]) -> str:
        """Add the method's own files to a bundle, and return the card's paragraph on them."""


def plan_of(method: str) -> Plan:
    return cast(Plan, import_module(f"{__name__}.{method}"))
