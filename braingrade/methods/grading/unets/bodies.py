"""The part of a network that all locations share. It reads deviations from the training cohort."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

from braingrade.imaging.filters import gaussian
from braingrade.methods.inputs.coarse import TISSUES
from braingrade.methods.inputs.deviations import CHANNELS, NARROW, TISSUE_COUNT, Deviations
from braingrade.runtime.devices import channels_last, reduced_precision

CONTEXT_COUNT = 4
LOCAL_GAIN = 5.0  # lets the local body's few weights reach their size at a U-Net's learning rate


class Body(nn.Module, ABC):
    """It makes a map for each of ``own_maps``, after one for the rest of the cavity."""

    own_maps: tuple[tuple[int, ...], ...]  # the labels of each tissue that is graded apart
    smoothing: tuple[float, ...]  # of each tissue fraction, in voxels of 4 mm
    loss_power: float  # of the error: 2 is squared error, and 1 the paper's MAE
    needs_jitter: bool  # whether it could learn the training people by heart
    outputs: int  # features for each voxel of a map

    @abstractmethod
    def forward(
        self, values: torch.Tensor, voxels: torch.Tensor, layer: Deviations, context: torch.Tensor
    ) -> torch.Tensor:
        """Features ``(N, voxels, maps, outputs)`` at some of the covered voxels.

        ``values`` is the layer's output ``(N, channels, covered voxels)``, and ``context`` is
        ``(4, x, y, z)``, with the covered fraction first.
        """


class LocalBody(Body):
    """Grades a tissue by how much of that tissue lies within about 20 mm, and by nothing else.

    Given the neighbouring tissues too, it spreads one structure's atrophy over all of them.
    Whatever is none of the tissues is graded by the fluid around it.
    """

    own_maps, loss_power, needs_jitter, outputs = TISSUES, 1.25, False, 1
    # Ventricles and hippocampi lie a few mm apart in different people, and so need a wider kernel.
    smoothing = (1.5, 2.5, 2.5, 1.0, 1.5)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.direct = nn.Parameter(torch.zeros(TISSUE_COUNT, 2, 1))
        self.first = nn.Parameter(torch.randn(TISSUE_COUNT, 2, width))
        self.bias = nn.Parameter(torch.zeros(TISSUE_COUNT, 1, width))
        self.last = nn.Parameter(torch.zeros(TISSUE_COUNT, width, 1))

    def forward(
        self, values: torch.Tensor, voxels: torch.Tensor, layer: Deviations, context: torch.Tensor
    ) -> torch.Tensor:
        # Each tissue has a small network of its own, which reads its z-score, plain and weighted.
        x = values[:, :-1].index_select(2, voxels).unflatten(1, (2, -1)).movedim(1, -1)
        hidden = F.gelu(x @ self.first + self.bias)  # a ReLU without normalisation can die
        return (LOCAL_GAIN * x @ self.direct + hidden @ self.last).transpose(1, 2)


class WideBody(Body):
    """A small U-Net. It sees most of the brain, so its grades are much alike everywhere."""

    own_maps, smoothing, loss_power, needs_jitter = (), NARROW, 2.0, True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs, wide = width, 2 * width
        self.first = nn.Conv3d(CHANNELS + 1 + CONTEXT_COUNT, width, 3, padding=1)
        self.down = nn.Conv3d(width, wide, 3, stride=2, padding=1)
        self.bottom = nn.Sequential(
            nn.Conv3d(wide, wide, 3, stride=2, padding=1),
            nn.ReLU(True),
            nn.Conv3d(wide, wide, 3, padding=1),
            nn.Upsample(scale_factor=2),
        )
        self.up = nn.Sequential(nn.Conv3d(wide, width, 3, padding=1), nn.Upsample(scale_factor=2))
        self.last = nn.Conv3d(width, width, 3, padding=1)
        self.to(memory_format=torch.channels_last_3d)

    def forward(
        self, values: torch.Tensor, voxels: torch.Tensor, layer: Deviations, context: torch.Tensor
    ) -> torch.Tensor:
        images = layer.as_image(values)
        images = torch.cat([images, 2 * gaussian(images[:, -1:], 2.0)], 1) * context[0]
        x = channels_last(torch.cat([images, context.expand(len(images), -1, -1, -1, -1)], 1))
        with reduced_precision(x.device):
            fine = self.first(x).relu_()
            middle = self.down(fine).relu_()
            x = self.last((fine + self.up(middle + self.bottom(middle))).relu_())
        features = x.movedim(1, -1).flatten(1, 3).index_select(1, layer.index[voxels])
        return features[:, :, None].float()


BODIES: dict[str, Callable[[int], Body]] = {"local": LocalBody, "shared": WideBody}
