"""Batch normalisation for training alone. It is folded into the convolutions afterwards.

Without it, Muon drives the ReLUs of the residual blocks below zero until none is left alive.
"""

import copy

import torch
from torch import nn

from braingrade.segmentation.network import Residual, SegmentationNetwork


def restart_blocks(network: SegmentationNetwork) -> None:
    """Make each residual block new, normalised, and at first without effect."""
    for block in _blocks(network):
        weight = block.first.weight
        nn.init.normal_(weight, std=1.5 * weight[0].numel() ** -0.5)
        nn.init.zeros_(block.second.weight)
        norm = nn.BatchNorm3d(len(weight), momentum=0.02, device=weight.device)
        nn.init.constant_(norm.weight, 0.5)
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
