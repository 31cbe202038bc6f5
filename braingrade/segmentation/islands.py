"""Remove stray voxels of the structures that are always one piece."""

import numpy as np
import torch
from scipy import ndimage

from braingrade.segmentation.labels import AMYGDALAE, HIPPOCAMPI

ONE_PIECE = HIPPOCAMPI + AMYGDALAE
MAX_ISLAND_SHARE = 0.15  # a larger part is real, as where a slab cuts a hippocampus twice


def without_islands(labels: torch.Tensor) -> torch.Tensor:
    """Each island takes the commonest label around it."""
    values = labels.cpu().numpy()
    boxes = ndimage.find_objects(values, max(ONE_PIECE))
    for label in ONE_PIECE:
        if (box := boxes[label - 1]) is None:
            continue
        near = values[tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)]
        pieces, _ = ndimage.label(near == label)
        sizes = np.bincount(pieces.ravel())[1:]
        for number in np.flatnonzero(sizes < MAX_ISLAND_SHARE * sizes.max()) + 1:
            island = pieces == number
            near[island] = np.bincount(near[ndimage.binary_dilation(island) & ~island]).argmax()
    return torch.from_numpy(values).to(labels.device)
