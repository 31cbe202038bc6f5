"""The MNI152NLin2009aSym brain and tissue maps, from the files in nilearn's wheel."""

from functools import cache
from importlib.metadata import distribution
from typing import Literal

import numpy as np
import torch

from braingrade.imaging.geometry import WORKING_GRID


@cache
def template(kind: Literal["t1", "gm", "wm"] = "t1") -> torch.Tensor:
    """The skull-stripped image or a tissue probability, 0 to 1, on the working grid."""
    return read_template(kind)


def read_template(kind: str) -> torch.Tensor:
    import nibabel as nib

    # Importing nilearn's loader would cost seconds in every run.
    name = f"nilearn/datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(str(distribution("nilearn").locate_file(name)))
    start = np.rint(WORKING_GRID.affine[:3, 3] - image.header.get_best_affine()[:3, 3])
    box = tuple(slice(int(s), int(s) + n) for s, n in zip(start, WORKING_GRID.shape, strict=True))
    data = torch.from_numpy(np.asarray(image.dataobj)[box]).float().contiguous()
    return data / data.max()


def template_brain() -> torch.Tensor:
    """The template's brain mask."""
    return template() > 0
