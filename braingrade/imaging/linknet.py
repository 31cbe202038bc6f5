"""The network for deepbet's weights, a 3D LinkNet. torch no longer runs their TorchScript."""

import zipfile
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

WIDTHS = (16, 32, 64, 128)


class LinkNet(nn.Module):
    """Its parameters come in the order in which deepbet's files number them."""

    def __init__(self) -> None:
        super().__init__()
        steps = list(pairwise((WIDTHS[0], *WIDTHS)))
        self.stem = _activated(nn.Conv3d(1, WIDTHS[0], 7, 2, 3, bias=False))
        self.down = nn.ModuleList(nn.Sequential(_Block(a, b), _Block(b, b)) for a, b in steps)
        self.up = nn.ModuleList(_expansion(b, a) for a, b in reversed(steps))
        self.head = nn.Sequential(
            _activated(nn.ConvTranspose3d(WIDTHS[0], 8, 3, 2, 1, 1)),
            _activated(nn.Conv3d(8, 8, 3, padding=1)),
            nn.ConvTranspose3d(8, 2, 2, 2),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The probabilities of background and brain, ``(N, 2, x, y, z)``."""
        x, skips = F.max_pool3d(self.stem(images), 3, 2, 1), []
        for level in self.down:
            skips.append(x)
            x = level(x)
        for level in self.up:
            x = level(x) + skips.pop()
        return F.softmax(self.head(x), 1)


def read_linknet(path: str | Path) -> LinkNet:
    """A TorchScript file is a zip, which holds each tensor's raw values under its number."""
    network = LinkNet().eval().requires_grad_(False)
    with zipfile.ZipFile(path) as archive:
        (folder,) = zipfile.Path(archive).iterdir()
        for number, weight in enumerate(network.parameters()):
            values = bytearray((folder / "data" / str(number)).read_bytes())
            weight.copy_(torch.frombuffer(values, dtype=torch.float32).view_as(weight))
    return network


class _SmallConv(nn.Conv3d):
    """For one small image in float32, torch passes over oneDNN for a far slower routine."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        is_slow = input.is_cpu and input.dtype == torch.float32
        if not (is_slow and torch.backends.mkldnn.is_available()):
            return super().forward(input)
        return torch.mkldnn_convolution(
            input, self.weight, None, (1, 1, 1), self.stride, self.dilation, 1
        )


class _InstanceNorm(nn.Module):
    """torch's own loses the channels-last layout, and GroupNorm's sums depend on the threads."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        def mean(voxels: torch.Tensor) -> torch.Tensor:
            return voxels.flatten(2, 3).mean(2).mean(1)[:, None, None, None]

        voxels = x.movedim(1, -1).float()
        centred = voxels - mean(voxels)
        return centred.mul_((mean(centred.square()) + 1e-5).rsqrt()).to(x.dtype).movedim(-1, 1)


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.first = _activated(_SmallConv(before, after, 3, stride, 1, bias=False))
        self.second = _normalised(_SmallConv(after, after, 3, 1, 1, bias=False))
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = _normalised(nn.Conv3d(before, after, 1, stride, bias=False))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.second(self.first(x)) + self.shortcut(x))


def _expansion(before: int, after: int) -> nn.Module:
    narrow, stride = before // 4, before // after
    return nn.Sequential(
        _activated(nn.Conv3d(before, narrow, 1, bias=False)),
        _activated(nn.ConvTranspose3d(narrow, narrow, 3, stride, 1, stride - 1, bias=False)),
        _activated(nn.Conv3d(narrow, after, 1, bias=False)),
    )


def _normalised(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(layer, _InstanceNorm())


def _activated(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return _normalised(layer).append(nn.ReLU(inplace=True))
