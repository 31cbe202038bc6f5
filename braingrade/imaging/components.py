"""Connected components of masks."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

STEPS_BETWEEN_CHECKS = 16  # each check waits for the GPU


def largest_solid(mask: torch.Tensor) -> torch.Tensor:
    """The largest connected component of a mask, with its holes filled."""
    if mask.is_cuda:
        return flooded_solid(mask)
    import cc3d
    import fill_voids

    return torch.from_numpy(fill_voids.fill(cc3d.largest_k(mask.numpy(), k=1) > 0))


def flooded_solid(mask: torch.Tensor) -> torch.Tensor:
    """:func:`largest_solid` by flood fill. It avoids a copy from the GPU, but is slow on a CPU."""
    numbers = torch.arange(1, mask.numel() + 1, device=mask.device).view(mask.shape).float() * mask
    numbers = _settled(numbers, lambda x: F.max_pool3d(x[None], 3, 1, 1)[0] * mask)
    sizes = torch.bincount(numbers[mask].long(), minlength=1)
    empty = F.pad(~mask | (numbers != sizes.argmax()), [1] * 6, value=True)
    outside = F.pad(torch.zeros_like(mask), [1] * 6, value=True)
    return ~_settled(outside, lambda x: _across_faces(x) & empty)[1:-1, 1:-1, 1:-1]


def _across_faces(mask: torch.Tensor) -> torch.Tensor:
    grown = mask.clone()
    for axis in range(3):
        grown |= mask.roll(1, axis) | mask.roll(-1, axis)
    return grown


def _settled(state: torch.Tensor, step: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    while True:
        before = state
        for _ in range(STEPS_BETWEEN_CHECKS):
            state = step(state)
        if torch.equal(before, state):
            return state
