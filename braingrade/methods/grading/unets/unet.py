"""The paper's U-Net. Several members run as one network, through grouped convolutions."""

import itertools

import torch
import torch.nn.functional as F
from torch import nn

from braingrade.runtime.devices import max_pool

POOLINGS = 3
MIN_VOXELS_TO_TRANSPOSE = 2000  # below it, rearranging the kernel costs more than it saves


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
            x = block(max_pool(x, 2) if level else x)
            skips.append(x)
        for block, skip in reversed(list(zip(self.decode, skips, strict=False))):
            x = block[1:](self._convolve_joined(skip, x, block[0].weight))
        return torch.tanh(self.output(x).float())

    def _convolve_joined(
        self, skip: torch.Tensor, coarse: torch.Tensor, kernel: torch.Tensor
    ) -> torch.Tensor:
        """Convolve ``skip`` concatenated with upsampled ``coarse``, without building that tensor.

        Upsampling then convolving is one transposed convolution, with 8 taps in place of 27.
        """
        own = skip.shape[1] // self.members
        fine = F.conv3d(skip, kernel[:, :own], padding=1, groups=self.members)
        if fine.shape[2:].numel() < MIN_VOXELS_TO_TRANSPOSE:
            doubled = F.interpolate(coarse, scale_factor=2.0)
            return fine + F.conv3d(doubled, kernel[:, own:], padding=1, groups=self.members)
        taps = kernel[:, own:].unflatten(0, (self.members, -1)).transpose(1, 2).flatten(0, 1)
        taps = F.pad(taps.flip(2, 3, 4), (1, 1) * 3)
        for axis in (2, 3, 4):
            taps = taps.narrow(axis, 0, 4) + taps.narrow(axis, 1, 4)
        return fine.add_(F.conv_transpose3d(coarse, taps, None, 2, 1, groups=self.members))


def learned_state(network: UNet) -> dict[str, torch.Tensor]:
    """The tensors that can be stacked across members: all but the scalars."""
    return {name: value for name, value in network.state_dict().items() if value.ndim}
