"""A cohort's derivatives, its cache of model inputs, and the sides on which models are fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from braingrade.bundles import AGELESS_MODEL, BUNDLED_SEGMENTER, MODEL
from braingrade.cohort.labels import LabelledScan
from braingrade.cohort.sample import Rows, Sample
from braingrade.compute import choose_device
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import record
from braingrade.features.kinds import prepare
from braingrade.files import hash_of
from braingrade.methods import METHODS
from braingrade.models import WITHOUT_AGE, Assessment, Model, Tensors
from braingrade.stages.segment import model_labels
from braingrade.tasks import Task
from braingrade.training.config import TrainingConfig
from braingrade.weights import load_mask, load_tensors, save_tensors

T = TypeVar("T")
PREPARED = "prepared"  # the task after which every scan is in the cache
SCANS_PER_TASK = 8


@dataclass(frozen=True)
class Study:
    scans: list[LabelledScan]
    sample: Sample
    keys: list[str]  # of each scan's derivatives
    out_dir: Path
    coverage_path: Path  # the cache lies beside it
    config: TrainingConfig
    device: str

    def files(self, row: int) -> ScanFiles:
        return ScanFiles.of(self.out_dir, self.scans[row].scan)

    def preprocessing(self, row: int) -> dict[str, Any]:
        return record(self.files(row).of_preprocessing())

    def coverage(self) -> torch.Tensor:
        return load_mask(self.coverage_path)

    def cached(self, row: int, kind: str) -> Path:
        return self.coverage_path.with_name(f"{self.keys[row]}-{kind}.safetensors")

    def inputs(self, rows: Rows, kind: str, build: Callable[..., T]) -> Cached[T]:
        return Cached([self.cached(row, kind) for row in rows], build)

    def preparation(self) -> list[Task]:
        """Tasks that fill the cache, always with coarse inputs, since baselines use them."""
        kinds = sorted({"coarse", self.config.settings.input_kind})
        first = {key: row for row, key in reversed(list(enumerate(self.keys)))}.values()
        rows = [
            row for row in sorted(first) if not all(self.cached(row, k).exists() for k in kinds)
        ]
        tasks = [
            Task(f"prepare_{start}", partial(self._prepare, part, kinds), cost=0.5 * len(part))
            for start in range(0, len(rows), SCANS_PER_TASK)
            if (part := rows[start : start + SCANS_PER_TASK])
        ]
        return [*tasks, Task(PREPARED, tuple, tuple(task.name for task in tasks), cost=0)]

    def _prepare(self, rows: list[int], kinds: list[str]) -> None:
        device = choose_device(self.device)
        coverage = self.coverage().to(device)
        for row in rows:
            scan = read_preprocessed(self.files(row), device)
            labels = model_labels(self.files(row), scan, BUNDLED_SEGMENTER)
            for kind in kinds:
                save_tensors(self.cached(row, kind), prepare(kind, scan.image, labels, coverage))


@dataclass(frozen=True)
class Cached(Sequence[T], Generic[T]):
    """Inputs mapped from disk as they are asked for, so memory does not grow with the cohort."""

    paths: list[Path]
    build: Callable[..., T]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self.build(**load_tensors(self.paths[index]))


@dataclass(frozen=True)
class Side:
    """One model's people: those it is fitted on, and those it never sees until it is tested."""

    study: Study
    name: str
    rows: Rows
    held_out: Rows
    folder: Path

    @classmethod
    def of(cls, study: Study, name: str, rows: Rows, held_out: Rows) -> Side:
        facts = [(study.keys[r], *(a[r].item() for a in vars(study.sample).values())) for r in rows]
        key = hash_of(
            facts, [(study.keys[r], study.sample.age[r]) for r in held_out], study.config.seed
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

    def assess_held_out(self) -> list[Assessment]:
        """Test the model as it was saved, so that the figures are those of its bundle."""
        study, method = self.study, self.study.config.method
        model: Model = METHODS[method].model_class.from_weights(
            self.settings, study.coverage(), load_tensors(self.weights), choose_device(study.device)
        )
        inputs: Cached[Tensors] = study.inputs(self.held_out, self.settings.input_kind, dict)
        ages = (study.scans[row].scan.age for row in self.held_out)
        return [model.assess(*pair).without_map() for pair in zip(inputs, ages, strict=True)]


def model_log_odds(assessments: Sequence[Assessment]) -> Tensors:
    answered = [item.log_odds.get(item.answered_by or "", np.nan) for item in assessments]
    ageless = [item.log_odds.get(WITHOUT_AGE, np.nan) for item in assessments]
    return {MODEL: torch.tensor(answered), AGELESS_MODEL: torch.tensor(ageless)}


def pooled(sides: Sequence[Side], values: Sequence[torch.Tensor]) -> np.typing.NDArray[np.float64]:
    """Join the folds' results ``(..., held out)`` in the order of the study's scans."""
    joined = np.full((*values[0].shape[:-1], len(sides[0].study.scans)), np.nan)
    for side, value in zip(sides, values, strict=True):
        joined[..., side.held_out] = value.numpy()
    return joined


def _once(path: Path, compute: Callable[[], Tensors]) -> None:
    if not path.exists():
        save_tensors(path, compute())
