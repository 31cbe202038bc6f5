"""A cohort's derivatives, and its cache of model inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import torch

from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.sample import Rows, Sample
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.methods.inputs.kinds import prepare
from braingrade.methods.protocol import Z_SCORES
from braingrade.participant.stages.segment import model_labels
from braingrade.runtime.devices import choose_device
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_mask, load_tensors, save_tensors
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.training.config import TrainingConfig

T = TypeVar("T")
PREPARED = "prepared"  # the task after which every scan is in the cache
SCANS_PER_TASK = 8


@dataclass(frozen=True)
class Study:
    scans: list[LabelledScan]
    sample: Sample
    keys: list[str]  # a cache key for each scan's derivatives
    out_dir: Path
    coverage_path: Path  # the cache lies beside it
    config: TrainingConfig
    device: str

    def files(self, row: int) -> ScanFiles:
        return ScanFiles.of(self.out_dir, self.scans[row].scan)

    def preprocessing(self, row: int) -> PreprocessingRecord:
        return PreprocessingRecord.load(self.files(row))

    def coverage(self) -> torch.Tensor:
        return load_mask(self.coverage_path)

    def cached(self, row: int, kind: str) -> Path:
        return self.coverage_path.with_name(f"{self.keys[row]}-{kind}.safetensors")

    def inputs(self, rows: Rows, kind: str, build: Callable[..., T]) -> Cached[T]:
        return Cached([self.cached(row, kind) for row in rows], build)

    def preparation(self) -> list[Task]:
        """Tasks that fill the cache, always with coarse inputs, since baselines use them."""
        kinds = sorted({"coarse", self.config.settings.input_kind} - {Z_SCORES})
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
