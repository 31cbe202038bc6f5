"""Connected parts of masks."""

import cc3d
import fill_voids
import torch


def largest_solid(mask: torch.Tensor) -> torch.Tensor:
    """The largest connected part of a mask, with its holes filled."""
    largest = cc3d.largest_k(mask.cpu().numpy(), k=1) > 0
    return torch.from_numpy(fill_voids.fill(largest)).to(mask.device)
