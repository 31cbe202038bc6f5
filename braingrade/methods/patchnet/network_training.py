"""Train the explainer or the network: balanced batches, cross-entropy and Adam."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import nn

from braingrade.runtime.devices import Batching, reduced_precision
from braingrade.runtime.optimisers import balanced_batches

FINAL_RATE_SHARE = 0.01
Example = Callable[[int], torch.Tensor]


def train_network(
    network: nn.Module,
    example: Example,
    is_patient: NDArray[np.bool_],
    schedule: tuple[int, int, float],
    rng: np.random.Generator,
) -> None:
    """``schedule`` is the epochs, the batch size and the first learning rate."""
    epochs, batch_size, rate = schedule
    steps, batches = balanced_batches(is_patient, epochs, batch_size, rng)
    optimiser = torch.optim.Adam(network.parameters(), rate)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, FINAL_RATE_SHARE * rate)
    network.train()
    batching = Batching(batch_size)
    for batch in batches:
        inputs = torch.stack([example(index) for index in batch])
        targets = torch.from_numpy(is_patient[batch]).to(inputs)
        batching.backward(network, partial(_loss, network, inputs, targets), len(batch))
        optimiser.step()
        decay.step()
    network.eval()


def _loss(
    network: nn.Module, inputs: torch.Tensor, targets: torch.Tensor, part: slice
) -> torch.Tensor:
    with reduced_precision(inputs.device):
        logits = network(inputs[part]).float()
    return F.binary_cross_entropy_with_logits(logits, targets[part])
