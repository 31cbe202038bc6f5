"""Optimisers, batches, schedules and early stopping."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from braingrade.runtime.devices import is_out_of_gpu_memory
from braingrade.runtime.errors import SettingsError

MIN_STEPS_PER_EPOCH = 20
People = Sequence[NDArray[np.intp]]  # each person's scans


class MuonWithAdam:
    """Muon for hidden convolutions, where it needs fewer steps, and Adam for the rest."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._network = network
        self._kernels = [p for p in network.parameters() if p.ndim == 5 and p.shape[1] >= 8]
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        others = [p for p in network.parameters() if all(p is not k for k in self._kernels)]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.0)
        ]
        if self._kernels:
            muon = torch.optim.Muon(
                self._matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
            )
            self.optimisers.insert(0, muon)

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


class WholeBatches:
    """Gradients of batches that are never split, since batch normalisation would then differ.

    If a GPU runs out of memory, the activations wait in the host's memory from then on.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network, self._on_host = network, False

    def backward(self, loss: Callable[[], torch.Tensor]) -> None:
        statistics = [buffer.clone() for buffer in self._network.buffers()]
        while not self._fits(loss):
            if self._on_host:
                raise SettingsError(
                    "A batch does not fit the GPU's memory, and splitting it would train another "
                    "model, because of batch normalisation. Lower batch_size, or use the CPU."
                )
            self._on_host = True
            for buffer, before in zip(self._network.buffers(), statistics, strict=True):
                buffer.copy_(before)

    def _fits(self, loss: Callable[[], torch.Tensor]) -> bool:
        self._network.zero_grad()
        try:
            with torch.autograd.graph.save_on_cpu() if self._on_host else contextlib.nullcontext():
                loss().backward()
        except RuntimeError as error:
            if is_out_of_gpu_memory(error):
                return False
            raise
        return True


def balanced_batches(
    classes: Sequence[People], epochs: int, batch_size: int, rng: np.random.Generator
) -> tuple[int, Iterator[list[int]]]:
    """The number of steps, and their batches, in which controls and patients alternate.

    An epoch takes one scan of each person, however many they have.
    """
    pairs = max(batch_size // 2, 1)
    steps = epochs * max(sum(map(len, classes)) // (2 * pairs), MIN_STEPS_PER_EPOCH)
    streams = [_endless(people, rng) for people in classes]
    return steps, ([next(stream) for stream in streams * pairs] for _ in range(steps))


def _endless(people: People, rng: np.random.Generator) -> Iterator[int]:
    while True:
        for person in rng.permutation(len(people)).tolist():
            yield int(rng.choice(people[person]))


def warm_then_decay(progress: float, warm_up: float = 0.02) -> float:
    """The share of the peak learning rate at ``progress`` from 0 to 1."""
    return min((progress + 1e-3) / warm_up, 1.0, (1 - progress) / 0.7 + 0.01)


def train_until_stale(
    network: nn.Module,
    run_epoch: Callable[[], None],
    validation_loss: Callable[[], float],
    epochs: int,
    patience: int,
) -> int:
    """Stop after ``patience`` epochs without a better loss, and go back to the best weights.

    Returns the number of epochs that were run.
    """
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
    return epoch + 1


def _as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    """A view of a channels-last kernel, so that updating it updates the kernel."""
    return kernel.movedim(1, -1).view(len(kernel), -1)
