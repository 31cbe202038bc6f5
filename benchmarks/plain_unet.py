"""The paper's U-Net as anyone would first write it: the yardstick for speed and for results."""

import torch
import torch.nn.functional as F

from braingrade.methods.grading.unets.unet import UNet


def plain_forward(network: UNet, x: torch.Tensor) -> torch.Tensor:
    skips = []
    for level, block in enumerate(network.encode):
        skips.append(x := block(F.max_pool3d(x, 2) if level else x))
    for level in reversed(range(len(network.decode))):
        x = network.decode[level](torch.cat([skips[level], F.interpolate(x, scale_factor=2.0)], 1))
    return network.output(x).tanh()
