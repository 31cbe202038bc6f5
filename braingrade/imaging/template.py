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
    from isal import igzip

    # Importing nilearn's loader would cost seconds in every run.
    name = f"nilearn/datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    with igzip.open(str(distribution("nilearn").locate_file(name))) as stream:
        image = nib.Nifti1Image.from_bytes(stream.read())
    start = np.rint(WORKING_GRID.affine[:3, 3] - image.header.get_best_affine()[:3, 3])
    box = tuple(slice(int(s), int(s) + n) for s, n in zip(start, WORKING_GRID.shape, strict=True))
    stored = np.ascontiguousarray(image.dataobj.get_unscaled()[box])  # type: ignore[attr-defined]
    return torch.from_numpy(stored).float().div_(stored.max())


@cache
def template_brain() -> torch.Tensor:
    """The template's brain mask."""
    return template() > 0
