"""Train the explainer or the network: balanced batches, cross-entropy and Adam."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import people_by_class
from braingrade.runtime.devices import reduced_precision
from braingrade.runtime.optimisers import WholeBatches, balanced_batches

FINAL_RATE_SHARE = 0.01
Example = Callable[[int], torch.Tensor]


def train_network(
    network: nn.Module,
    example: Example,
    sample: Sample,
    schedule: tuple[int, int, float],
    rng: np.random.Generator,
) -> None:
    """``schedule`` is the epochs, the batch size and the first learning rate."""
    epochs, batch_size, rate = schedule
    steps, batches = balanced_batches(people_by_class(sample), epochs, batch_size, rng)
    optimiser = torch.optim.Adam(network.parameters(), rate)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, FINAL_RATE_SHARE * rate)
    network.train()
    whole = WholeBatches(network)
    for batch in batches:
        inputs = torch.stack([example(index) for index in batch])
        targets = torch.from_numpy(sample.is_patient[batch]).to(inputs)
        whole.backward(partial(_loss, network, inputs, targets))
        optimiser.step()
        decay.step()
    network.eval()


def _loss(network: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    with reduced_precision(inputs.device):
        logits = network(inputs).float()
    return F.binary_cross_entropy_with_logits(logits, targets)
