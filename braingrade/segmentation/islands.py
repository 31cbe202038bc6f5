"""Remove stray voxels of the structures that are always one piece."""

import numpy as np
import torch
from scipy import ndimage

from braingrade.imaging.geometry import bounding_box
from braingrade.segmentation.labels import AMYGDALAE, HIPPOCAMPI

ONE_PIECE = HIPPOCAMPI + AMYGDALAE
MAX_ISLAND_SHARE = 0.15  # a larger part is real, as where a slab cuts a hippocampus twice


def without_islands(labels: torch.Tensor) -> torch.Tensor:
    """Each island takes the commonest label around it."""
    values = labels.cpu().numpy()
    in_memory_order = values.T if values.flags.f_contiguous else values
    for label in ONE_PIECE:
        if not (found := in_memory_order == label).any():
            continue
        near = in_memory_order[bounding_box(torch.from_numpy(found), margin=1)]
        pieces, _ = ndimage.label(near == label)
        sizes = np.bincount(pieces.ravel())[1:]
        for number in np.flatnonzero(sizes < MAX_ISLAND_SHARE * sizes.max()) + 1:
            island = pieces == number
            near[island] = np.bincount(near[ndimage.binary_dilation(island) & ~island]).argmax()
    return torch.from_numpy(values).to(labels.device)
