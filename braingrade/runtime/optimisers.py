"""Optimisers, batches, schedules and early stopping."""

import copy
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

MIN_STEPS_PER_EPOCH = 20


class MuonWithAdam:
    """Muon for hidden convolutions, where it needs fewer steps, and Adam for the rest."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._network = network
        self._kernels = [p for p in network.parameters() if p.ndim == 5 and p.shape[1] >= 8]
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        others = [p for p in network.parameters() if all(p is not k for k in self._kernels)]
        self.optimisers = [
            torch.optim.Muon(
                self._matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.0),
        ]

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            if kernel.grad is not None:
                matrix.grad = kernel.grad.movedim(1, -1).flatten(1)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        self._network.zero_grad()


def balanced_batches(
    is_patient: NDArray[np.bool_], epochs: int, batch_size: int, rng: np.random.Generator
) -> tuple[int, Iterator[list[int]]]:
    """The number of steps, and their batches, in which controls and patients alternate."""
    pairs = max(batch_size // 2, 1)
    steps = epochs * max(len(is_patient) // (2 * pairs), MIN_STEPS_PER_EPOCH)
    streams = [_endless(np.flatnonzero(is_patient == wanted), rng) for wanted in (False, True)]
    return steps, ([next(stream) for stream in streams * pairs] for _ in range(steps))


def _endless(indices: NDArray[np.intp], rng: np.random.Generator) -> Iterator[int]:
    return itertools.chain.from_iterable(rng.permutation(indices) for _ in itertools.count())


def warm_then_decay(progress: float, warm_up: float = 0.02) -> float:
    """The share of the peak learning rate at ``progress`` from 0 to 1."""
    return min((progress + 1e-3) / warm_up, 1.0, (1 - progress) / 0.7 + 0.01)


def train_until_stale(
    network: nn.Module,
    run_epoch: Callable[[], None],
    validation_loss: Callable[[], float],
    epochs: int,
    patience: int,
) -> None:
    """Stop after ``patience`` epochs without a better loss, and go back to the best weights."""
    best, best_epoch, best_state = float("inf"), 0, network.state_dict()
    for epoch in range(epochs):
        network.train()
        run_epoch()
        network.eval()
        with torch.no_grad():
            loss = validation_loss()
        if loss < best:
            best, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= patience:
            break
    network.load_state_dict(best_state)


def _as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    """A view of a channels-last kernel, so that updating it updates the kernel."""
    return kernel.movedim(1, -1).view(len(kernel), -1)
