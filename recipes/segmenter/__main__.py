"""Train the bundled segmenter further: 45 minutes on one core with bfloat16."""

from pathlib import Path

import numpy as np
import torch

from braingrade import __version__
from braingrade.runtime.devices import choose_device
from braingrade.segmentation.labels import count_voxels
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import Segmenter, load_segmenter, save_segmenter
from recipes.arguments import arguments
from recipes.segmenter.heads import TrainingHeads
from recipes.segmenter.normalisation import folded
from recipes.segmenter.sources import training_heads
from recipes.segmenter.training import train_segmenter

STEPS = 1900


def rebuild_segmenter(data: Path, work: Path, start: Path, steps: int) -> None:
    heads = training_heads(data, work / f"cache-{__version__}")
    network = load_segmenter.__wrapped__(start, choose_device()).network
    torch.manual_seed(0)
    for _ in train_segmenter(network, heads, steps, work / "checkpoint.pt"):
        pass
    save_segmenter(BUNDLED_SEGMENTER, Segmenter(folded(network), typical_volumes(heads)))


def typical_volumes(heads: TrainingHeads) -> torch.Tensor:
    """Medians in template mm3: of the manual labels, and of whole heads for the rest of the ICV."""
    manual, whole = (
        np.median([count_voxels(h.labels.data) * h.labels.grid.voxel_mm3 for h in kind], axis=0)
        for kind in (heads.manual, heads.whole)
    )
    return torch.from_numpy(np.append(whole[0], manual[1:]))


if __name__ == "__main__":
    args = arguments(
        __doc__,
        start={"type": Path, "default": BUNDLED_SEGMENTER, "help": "weights to go on from"},
        steps={"type": int, "default": STEPS},
    )
    rebuild_segmenter(args.data, args.work / "segmenter", args.start, args.steps)
