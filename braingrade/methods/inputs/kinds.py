"""The kinds of input that a method's settings can ask for."""

import torch

from braingrade.methods.inputs.coarse import coarse_input
from braingrade.methods.inputs.coverage import restrict
from braingrade.methods.protocol import Tensors

FINE_LEVELS = 200  # the value of white matter in a fine image, which is stored as uint8


def prepare(
    kind: str, image: torch.Tensor, labels: torch.Tensor, coverage: torch.Tensor
) -> Tensors:
    """Reduce a scan on the working grid to ``coarse`` or ``fine`` input, inside ``coverage``."""
    if kind == "coarse":
        return vars(coarse_input(image, labels, coverage))
    return {"image": (FINE_LEVELS * restrict(image, labels, coverage)[0]).round_().byte()}
