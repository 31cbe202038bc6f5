"""What to train, and how to evaluate it."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from braingrade.methods.protocol import Settings
from braingrade.methods.registry import DEFAULT_METHOD, METHODS
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import file_sha256
from braingrade.runtime.overrides import require_at_least, updated

MIN_REPEATS = 5  # with fewer, a one-sided Wilcoxon test cannot reach 0.05


@dataclass(frozen=True)
class Evaluation:
    folds: int = 5  # 0: no cross-validation
    hold_out: Literal["person", "site"] = "person"
    compare: bool = False
    repeats: int = 10
    out_of_fold_maps: bool = True

    def __post_init__(self) -> None:
        require_at_least(self, {"repeats": MIN_REPEATS})
        if self.folds < 0 or self.folds == 1:
            raise SettingsError(f"folds must be 0 (no evaluation) or at least 2, not {self.folds}.")
        if not self.folds and (self.compare or self.hold_out == "site"):
            raise SettingsError("Comparing variants and holding out sites need folds, not 0.")


@dataclass(frozen=True)
class Checkpoint:
    path: Path = field(repr=False)  # not in the repr, so that cache keys depend on content alone
    sha256: str


@dataclass(frozen=True)
class TrainingConfig:
    method: str = DEFAULT_METHOD
    settings: Settings = METHODS[DEFAULT_METHOD].presets["default"]
    evaluation: Evaluation = field(default_factory=Evaluation)
    seed: int = 0
    checkpoint: Checkpoint | None = None  # from which the explainer starts


def load_config(
    path: str | Path | None = None,
    *,
    method: str = DEFAULT_METHOD,
    preset: str = "default",
    seed: int = 0,
    explainer_weights: str | Path | None = None,
    **overrides: Any,
) -> TrainingConfig:
    """A preset, changed by a TOML file, and then by any setting given as a keyword."""
    if method not in METHODS or preset not in METHODS[method].presets:
        raise SettingsError(
            f"There is no preset {preset!r} of a method {method!r}. The methods are "
            f"{', '.join(METHODS)}, and the presets quick, default and paper."
        )
    tables = _read(Path(path)) if path else {}
    how = {k: overrides.pop(k) for k in list(overrides) if k in Evaluation.__annotations__}
    settings = updated(METHODS[method].presets[preset], tables.get(method, {}) | overrides)
    evaluation = updated(Evaluation(), tables.get("evaluation", {}) | how)
    if evaluation.compare and not METHODS[method].has_variants:
        able = " or ".join(each.title for each in METHODS.values() if each.has_variants)
        raise SettingsError(f"Only {able} has variants to compare.")
    config = TrainingConfig(method, settings, evaluation, seed)
    return _starting_from(Path(explainer_weights), config) if explainer_weights else config


def _starting_from(path: Path, config: TrainingConfig) -> TrainingConfig:
    if (fit_checkpoint := METHODS[config.method].fit_checkpoint) is None:
        able = " or ".join(each.title for each in METHODS.values() if each.fit_checkpoint)
        raise SettingsError(f"Only {able} has an explainer.")
    settings = fit_checkpoint(config.settings, path)
    checkpoint = Checkpoint(path.absolute(), file_sha256(path))
    return replace(config, settings=settings, checkpoint=checkpoint)


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} cannot be read as TOML: {error}") from error
    known = [*METHODS, "evaluation"]
    for name, table in tables.items():
        if name not in known or not isinstance(table, dict):
            headings = ", ".join(f"[{heading}]" for heading in known)
            raise SettingsError(f"{path}: {name!r} is not under one of {headings}.")
    return tables
