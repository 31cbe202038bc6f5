"""The paper's U-Net. Several members run as one network, through grouped convolutions."""

import itertools

import torch
import torch.nn.functional as F
from torch import nn

POOLINGS = 3


def _block(inputs: int, outputs: int, members: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size in (inputs, outputs):
        layers += [
            nn.Conv3d(size * members, outputs * members, 3, padding=1, groups=members, bias=False),
            nn.BatchNorm3d(outputs * members),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Grades ``(N, members, x, y, z)`` from patches of the same shape, one for each member.

    Its parameters are the members' own, joined along their first axis.
    """

    def __init__(self, width: int, members: int = 1) -> None:
        super().__init__()
        self.members = members
        widths = [width * 2**level for level in range(POOLINGS + 1)]
        self.encode = nn.ModuleList(
            _block(a, b, members) for a, b in itertools.pairwise([1, *widths])
        )
        self.decode = nn.ModuleList(
            _block(a + b, a, members) for a, b in itertools.pairwise(widths)
        )
        self.output = nn.Conv3d(width * members, members, 1, groups=members)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level, block in enumerate(self.encode):
            x = block(F.max_pool3d(x, 2) if level else x)
            skips.append(x)
        for block, skip in reversed(list(zip(self.decode, skips, strict=False))):
            x = block(self._join(skip, F.interpolate(x, scale_factor=2.0)))
        return torch.tanh(self.output(x).float())

    def _join(self, *parts: torch.Tensor) -> torch.Tensor:
        """Concatenate channels member by member, staying channels-last."""
        split = [part.movedim(1, -1).unflatten(-1, (self.members, -1)) for part in parts]
        return torch.cat(split, -1).flatten(-2).movedim(-1, 1)


def learned_state(network: UNet) -> dict[str, torch.Tensor]:
    """The tensors that can be joined across members."""
    return {name: value for name, value in network.state_dict().items() if value.ndim}
