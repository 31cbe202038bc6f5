"""The folds on which models are fitted and tested, and the cache of their fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from braingrade.cohort.sample import Rows, Sample
from braingrade.methods.bundles import AGELESS_MODEL, MODEL
from braingrade.methods.protocol import WITHOUT_AGE, Assessment, Tensors
from braingrade.methods.registry import METHODS
from braingrade.runtime.devices import choose_device
from braingrade.runtime.files import hash_of
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors, save_tensors
from braingrade.training.study import Cached, Study, with_copies


@dataclass(frozen=True)
class Fold:
    """The scans that one model is fitted on, and those held out. The final model holds out none."""

    study: Study
    name: str
    rows: Rows
    held_out: Rows
    folder: Path

    @classmethod
    def of(cls, study: Study, name: str, rows: Rows, held_out: Rows) -> Fold:
        facts = [(study.keys[r], *(a[r].item() for a in vars(study.sample).values())) for r in rows]
        key = hash_of(
            facts, [(study.keys[r], study.sample.age[r]) for r in held_out], study.config.seed, name
        )
        return cls(study, name, rows, held_out, study.coverage_path.with_name(key))

    @property
    def sample(self) -> Sample:
        return self.study.sample[self.rows]

    @property
    def settings(self) -> Any:
        return self.study.config.settings

    @property
    def recipe(self) -> object:
        """All that shapes the model, given its people."""
        checkpoint = self.study.config.checkpoint
        return (self.settings, checkpoint.sha256) if checkpoint else self.settings

    @property
    def weights(self) -> Path:
        return self.path("model", self.recipe)

    @property
    def tested(self) -> Path:
        """The held-out people's log-odds, by predictor."""
        return self.path("tested", self.recipe)

    def path(self, name: str, *depends_on: object) -> Path:
        return self.folder / f"{name}-{hash_of(*depends_on)}.safetensors"

    def seed(self, *parts: object) -> int:
        return int(hash_of(self.study.config.seed, self.name, *parts)[:8], 16)

    def generator(self, *parts: object) -> np.random.Generator:
        """Random numbers for one task, whose networks then start from seeded weights too."""
        torch.manual_seed(self.seed(*parts))
        return np.random.default_rng(self.seed(*parts))

    def task(
        self, path: Path, compute: Callable[[], Tensors], after: Sequence[str], cost: float
    ) -> Task:
        """A task that saves its result, and is not repeated after a kill."""
        name = f"{self.name}_{path.stem.replace('-', '_')}"
        return Task(name, partial(_once, path, compute), tuple(after), cost * (not path.exists()))

    def copying(self) -> list[Task]:
        """The tasks up to ``COPIED``. All folds share them, so only the final one lists them."""
        return [] if len(self.held_out) else self.study.copying(self.settings.scanner_copies)

    def examples[T](
        self, rows: Rows, kind: str, build: Callable[..., T]
    ) -> tuple[Cached[T], Sample]:
        """Some of the study's scans with their copies from other scanners, and whose they are."""
        copies = self.settings.scanner_copies
        sample = self.study.sample[with_copies(rows, copies)]
        return self.study.inputs(rows, kind, build, copies), sample

    def assess_held_out(self) -> list[Assessment]:
        """Test the model as it was saved, so that the figures are those of its bundle."""
        study, method = self.study, self.study.config.method
        model = METHODS[method].load_model(
            self.settings, study.coverage(), load_tensors(self.weights), choose_device(study.device)
        )
        inputs: Cached[Tensors] = study.inputs(self.held_out, self.settings.input_kind, dict)
        ages = (study.scans[row].scan.age for row in self.held_out)
        return [model.assess(*pair).without_map() for pair in zip(inputs, ages, strict=True)]


def model_log_odds(assessments: Sequence[Assessment]) -> Tensors:
    answered = [item.log_odds.get(item.answered_by or "", np.nan) for item in assessments]
    ageless = [item.log_odds.get(WITHOUT_AGE, np.nan) for item in assessments]
    return {MODEL: torch.tensor(answered), AGELESS_MODEL: torch.tensor(ageless)}


def pooled(folds: Sequence[Fold], values: Sequence[torch.Tensor]) -> np.typing.NDArray[np.float64]:
    """Join the folds' results ``(..., held out)`` in the order of the study's scans."""
    joined = np.full((*values[0].shape[:-1], len(folds[0].study.scans)), np.nan)
    for fold, value in zip(folds, values, strict=True):
        joined[..., fold.held_out] = value.numpy()
    return joined


def _once(path: Path, compute: Callable[[], Tensors]) -> None:
    if not path.exists():
        save_tensors(path, compute())
