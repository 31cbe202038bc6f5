"""The explainer: a 3D ResNet with the layout and tensor names of MedicalNet's."""

import torch
import torch.nn.functional as F
from torch import nn

from braingrade.runtime.devices import channels_last, max_pool, reduced_precision

BLOCKS = {"resnet10": 1, "resnet18": 2}
STRIDES_AND_DILATIONS = ((1, 1), (2, 1), (1, 2), (1, 4))


class _Block(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: int, dilation: int, learned: bool
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        self.conv2 = nn.Conv3d(outputs, outputs, 3, 1, dilation, dilation, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm3d(outputs), nn.BatchNorm3d(outputs)
        self.stride, self.downsample = stride, None
        if learned and inputs != outputs:
            self.downsample = nn.Sequential(
                nn.Conv3d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm3d(outputs)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.downsample is not None:
            x = self.downsample(x)
        elif x.shape != y.shape:
            x = x[..., :: self.stride, :: self.stride, :: self.stride]
            x = F.pad(x, (0,) * 7 + (y.shape[1] - x.shape[1],))
        return (x + y).relu_()


class ResNet(nn.Module):
    """MedicalNet's ResNet-10 learns its shortcuts, and its ResNet-18 pads them with zeros."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(1, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm3d(width)
        inputs, learned = width, kind == "resnet10"
        for level, (stride, dilation) in enumerate(STRIDES_AND_DILATIONS):
            outputs = width * 2**level
            blocks = [_Block(inputs, outputs, stride, dilation, learned)]
            blocks += [
                _Block(outputs, outputs, 1, dilation, learned) for _ in range(1, BLOCKS[kind])
            ]
            self.add_module(f"layer{level + 1}", nn.Sequential(*blocks))
            inputs = outputs
        self.output = nn.Linear(inputs, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Logits ``(N,)`` of images ``(N, x, y, z)``."""
        with reduced_precision(images.device):
            x = channels_last(self.conv1(images[:, None]))
            x = max_pool(self.bn1(x), 3, padding=1).relu()
            for level in range(len(STRIDES_AND_DILATIONS)):
                x = self.get_submodule(f"layer{level + 1}")(x)
        logits: torch.Tensor = self.output(x.float().mean((2, 3, 4)))[:, 0]
        return logits
