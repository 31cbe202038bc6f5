"""The structures that pages put first: those that Alzheimer's disease changes earliest."""

from dataclasses import dataclass

from braingrade.segmentation import labels
from braingrade.segmentation.colours import COLOURS, Colour


@dataclass(frozen=True)
class KeyStructure:
    name: str
    labels: tuple[int, int]  # right, then left
    is_fluid: bool = False  # so it grows with atrophy

    @property
    def colour(self) -> Colour:
        return COLOURS[self.labels[0]]


KEY_STRUCTURES = (
    KeyStructure("hippocampus", labels.HIPPOCAMPI),
    KeyStructure("amygdala", labels.AMYGDALAE),
    KeyStructure("entorhinal cortex", labels.ENTORHINAL),
    KeyStructure("temporal horn", labels.TEMPORAL_HORNS, is_fluid=True),
    KeyStructure("lateral ventricle", labels.LATERAL_VENTRICLES, is_fluid=True),
)
OUTLINED = [label for structure in KEY_STRUCTURES for label in structure.labels]
