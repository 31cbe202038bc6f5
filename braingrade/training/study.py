"""A cohort's derivatives, and its cache of model inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.sample import Rows, Sample
from braingrade.derivatives.images import read_working_image
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.methods.inputs.kinds import prepare
from braingrade.methods.protocol import Z_SCORES
from braingrade.participant.stages.segment import model_labels
from braingrade.runtime.devices import choose_device
from braingrade.runtime.files import hash_of
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_mask, load_tensors, save_tensors
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter
from braingrade.training.config import TrainingConfig
from braingrade.training.other_scanners import on_another_scanner

PREPARED = "prepared"  # the task after which every scan is in the cache
COPIED = "copied"  # the same for the copies from other scanners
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

    def cached(self, row: int, kind: str, copy: int = 0) -> Path:
        """Copy 0 is the scan itself, and each other one is from a simulated scanner."""
        ending = f"-copy{copy}" if copy else ""
        return self.coverage_path.with_name(f"{self.keys[row]}-{kind}{ending}.safetensors")

    def inputs[T](
        self, rows: Rows, kind: str, build: Callable[..., T], copies: int = 0
    ) -> Cached[T]:
        """The scans, and then that many copies of each, in the order of :func:`with_copies`."""
        paths = [self.cached(row, kind, copy) for copy in range(1 + copies) for row in rows]
        return Cached(paths, build)

    def preparation(self) -> list[Task]:
        """Tasks that fill the cache, always with coarse inputs, since baselines use them."""
        return self._filling(PREPARED, range(1), cost=0.5)

    def copying(self, copies: int) -> list[Task]:
        """Tasks that add copies from other scanners to the cache. They use no label."""
        return self._filling(COPIED, range(1, 1 + copies), cost=3 * copies)

    def _filling(self, name: str, copies: range, cost: float) -> list[Task]:
        first = {key: row for row, key in reversed(list(enumerate(self.keys)))}.values()
        rows = [row for row in sorted(first) if self._missing(row, copies)]
        tasks = [
            Task(f"{name}_{start}", partial(self._fill, part, copies), cost=cost * len(part))
            for start in range(0, len(rows), SCANS_PER_TASK)
            if (part := rows[start : start + SCANS_PER_TASK])
        ]
        return [*tasks, Task(name, tuple, tuple(task.name for task in tasks), cost=0)]

    def _kinds(self) -> set[str]:
        return {"coarse", self.config.settings.input_kind} - {Z_SCORES}

    def _missing(self, row: int, copies: range) -> list[int]:
        return [
            c for c in copies if not all(self.cached(row, k, c).exists() for k in self._kinds())
        ]

    def _fill(self, rows: list[int], copies: range) -> None:
        coverage = self.coverage().to(choose_device(self.device))
        for row in rows:
            for copy in self._missing(row, copies):
                scan, labels = self._segmented(row, copy, coverage.device)
                for kind in self._kinds():
                    prepared = prepare(kind, scan.image, labels, coverage)
                    save_tensors(self.cached(row, kind, copy), prepared)

    def _segmented(
        self, row: int, copy: int, device: torch.device
    ) -> tuple[Preprocessed, torch.Tensor]:
        scan = read_preprocessed(self.files(row), device)
        if not copy:
            stored = read_working_image(self.files(row).labels).to(device)
            return scan, model_labels(self.files(row), scan, BUNDLED_SEGMENTER, stored)
        rng = np.random.default_rng(int(hash_of(self.keys[row], copy)[:8], 16))
        scan = on_another_scanner(scan, rng)
        network = load_segmenter(BUNDLED_SEGMENTER, device).network
        return scan, segment(network, scan.image, scan.coverage, scan.voxel_mm).labels


def with_copies(rows: Rows, copies: int) -> Rows:
    """The row behind each of :meth:`Study.inputs`. A copy is one more scan of its person."""
    return np.tile(rows, 1 + copies)


@dataclass(frozen=True)
class Cached[T](Sequence[T]):
    """Inputs mapped from disk as they are asked for, so memory does not grow with the cohort."""

    paths: list[Path]
    build: Callable[..., T]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self.build(**load_tensors(self.paths[index]))
