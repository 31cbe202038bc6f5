"""The settings of the method ``volumes``."""

from dataclasses import dataclass

from braingrade.methods.protocol import Z_SCORES
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.overrides import require_at_least


@dataclass(frozen=True)
class VolumesSettings:
    # The labels whose atrophy is summed, with one weight: amygdalae, hippocampi, temporal horns.
    signature: tuple[int, ...] = (31, 32, 47, 48, 49, 50)
    # The prior SD of each structure's own weight. Inner cross-validation picks one of these.
    freedoms: tuple[float, ...] = (0.0, 0.03, 0.1, 0.3)
    inner_folds: int = 5
    input_kind = Z_SCORES
    needs_age = True

    def __post_init__(self) -> None:
        require_at_least(self, {"inner_folds": 2})
        if not self.freedoms or min(self.freedoms) < 0:
            raise SettingsError("freedoms must list at least one number, and none below 0.")


PRESETS = {
    "quick": VolumesSettings(freedoms=(0.0,)),
    "default": VolumesSettings(),
    "paper": VolumesSettings(),
}
