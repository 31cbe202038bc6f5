"""Batch normalisation for training alone. It is folded into the convolutions afterwards.

Without it, Muon drives the ReLUs of the residual blocks below zero until none is left alive.
"""

import copy
from collections.abc import Sequence

import torch
from torch import nn

from braingrade.segmentation.network import Residual, SegmentationNetwork, View

FILTER_LENGTH = 1.8


@torch.no_grad()
def add_normalisation(network: SegmentationNetwork, views: Sequence[View]) -> None:
    """Normalise each residual block by its activity in ``views``. The answers stay as they are."""
    moments = {}

    def measure(convolution: nn.Module, _: object, output: torch.Tensor) -> None:
        moments[convolution] = torch.std_mean(output, (0, 2, 3, 4))

    hooks = [block.first.register_forward_hook(measure) for block in _blocks(network)]
    network(views)
    for block, hook in zip(_blocks(network), hooks, strict=True):
        hook.remove()
        (spread, mean), weight = moments[block.first], block.first.weight
        # Muon's steps have a fixed size, so all filters are given one length.
        scale = FILTER_LENGTH / weight.flatten(1).norm(dim=1)
        weight *= scale.view(-1, 1, 1, 1, 1)
        block.first.bias *= scale
        norm = nn.BatchNorm3d(len(weight), momentum=0.02, device=weight.device)
        norm.running_mean, norm.running_var = mean * scale, (spread * scale).square()
        norm.weight.copy_((norm.running_var + norm.eps).sqrt() / scale)
        norm.bias.copy_(mean)
        block.first = nn.Sequential(block.first, norm)


def folded(network: SegmentationNetwork) -> SegmentationNetwork:
    """A copy without normalisation layers, which gives the same answers."""
    plain = copy.deepcopy(network).eval()
    with torch.no_grad():
        for block in _blocks(plain):
            block.first = nn.utils.fuse_conv_bn_eval(*block.first)
    return plain


def _blocks(network: SegmentationNetwork) -> list[Residual]:
    return [module for module in network.modules() if isinstance(module, Residual)]
