"""The settings of Deep Grading, and its presets."""

from dataclasses import dataclass
from typing import Literal

from braingrade.runtime.overrides import require_at_least

Feature = Literal["grade", "volume", "age"]
Edges = Literal["ones", "correlation", "volume-difference"]
ClassifierKind = Literal[
    "readout", "gcn", "gat", "sage", "tag", "transformer", "resgated", "svm", "mlp"
]


@dataclass(frozen=True)
class GradingSettings:
    """docs/training.md describes each of these."""

    networks: Literal["local", "shared", "separate", "individual"] = "local"
    locations_per_axis: int = 5
    width: int = 16
    learning_rate: float = 0.003
    batch_size: int = 4
    epochs: int = 8
    patience: int = 20
    mirror: bool = False
    scanner_copies: int = 1
    fusion: Literal["weighted", "unweighted"] = "weighted"
    alpha_power: float = 1.0
    inner_folds: int = 4
    features: tuple[Feature, ...] = ("grade", "volume", "age")
    volume_reference: Literal["template", "cavity"] = "template"
    edges: Edges = "volume-difference"
    classifier: ClassifierKind = "readout"
    classifier_epochs: int = 500

    def __post_init__(self) -> None:
        counts = ("width", "batch_size", "epochs", "patience", "classifier_epochs")
        # Three patches to an axis are the fewest that cover the grid.
        least = {"locations_per_axis": 3, "inner_folds": 2, "alpha_power": 0, "learning_rate": 1e-9}
        require_at_least(self, dict.fromkeys(counts, 1) | least | {"scanner_copies": 0})

    @property
    def shares_body(self) -> bool:
        return self.networks in ("local", "shared")

    @property
    def input_kind(self) -> str:
        return "coarse"

    @property
    def needs_age(self) -> bool:
        return self.features == ("age",)


FUSION_SETTINGS = ("fusion", "alpha_power")
CLASSIFIER_SETTINGS = ("features", "volume_reference", "edges", "classifier", "classifier_epochs")

PRESETS = {
    "quick": GradingSettings(epochs=3, inner_folds=2, scanner_copies=0),
    "default": GradingSettings(),
    "paper": GradingSettings(
        networks="separate",
        width=24,
        learning_rate=0.001,
        batch_size=8,
        epochs=500,
        scanner_copies=0,
        inner_folds=2,
        features=("grade", "age"),
        volume_reference="cavity",
        classifier="gcn",
    ),
}
