"""The interface that a method implements. The rest of braingrade uses only this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:  # the command line lists the methods, and must not wait for torch
    import torch

type Tensors = "dict[str, torch.Tensor]"
WITH_AGE, WITHOUT_AGE = "with_age", "without_age"
Z_SCORES = "z_scores"  # the input kind that is read from volumes and norms, and not from the image


class Settings(Protocol):
    """A frozen dataclass, whose fields users can set in a TOML file."""

    @property
    def inner_folds(self) -> int:
        """Training needs at least this many people in each class."""

    @property
    def input_kind(self) -> str:
        """Which of ``inputs.kinds`` the model reads, or ``Z_SCORES``."""

    @property
    def needs_age(self) -> bool:
        """Whether the model cannot be trained without ages."""


@dataclass(frozen=True)
class Assessment:
    log_odds: dict[str, float]  # at a prevalence of 50%, from each applicable classifier
    # Draws the map when it is wanted, given the labels on the working grid.
    working_map: Callable[[torch.Tensor], torch.Tensor] | None
    structure_grades: torch.Tensor | None = None  # (133,)
    cell_contributions: torch.Tensor | None = None  # (cells,)
    structure_contributions: torch.Tensor | None = None  # (133,) what each adds to the log-odds
    usual_log_odds: float | None = None  # what they add to
    objection: str | None = None  # why there are no log-odds

    @property
    def answered_by(self) -> str | None:
        return next((name for name in (WITH_AGE, WITHOUT_AGE) if name in self.log_odds), None)

    def without_map(self) -> Assessment:
        """A copy that is small enough to keep for a whole cohort."""
        return replace(self, working_map=None)


class Model(Protocol):
    def assess(self, prepared: Tensors, age: float | None) -> Assessment:
        """Assess one scan, prepared as the settings' ``input_kind``."""


class CellModel(Model, Protocol):
    """The model of a method whose table is ``cells``."""

    def describe_cells(self) -> dict[str, list[object]]:
        """The columns that say where each cell lies, and what it holds."""


@dataclass(frozen=True)
class Method:
    """A method's description. Its training is in the folder of its name in ``training/plans``."""

    title: str
    presets: Mapping[str, Settings]  # quick, default and paper
    # From the settings, the coverage on the working grid, and the saved weights.
    load_model: Callable[[Any, torch.Tensor, Tensors, torch.device], Model]
    table: Literal["grades", "cells"]  # what it writes for each scan, beside its map
    map_limit: float  # the end of its map's colour scale
    map_meaning: str  # describes the map; formatted with the two class names
    procedure: str  # the start of this method's sentence in the report's methods paragraph
    references: Mapping[str, str]  # what that sentence cites
    has_variants: bool = False  # whether --compare has anything to compare
    # The settings that fit a user's pretrained weights, if the method can start from any.
    fit_checkpoint: Callable[[Any, Path], Settings] | None = None
