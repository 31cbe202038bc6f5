"""Hierarchical Shapley values: a cube is split recursively, with its octants as the players."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

# The value function: from masks of present cells ``(N, cells)`` to the model's output ``(N,)``.
Worth = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Explanation:
    values: torch.Tensor  # (cells,); they sum to the change from no cell to all of them
    evaluations: int


def coalitions(players: int) -> torch.Tensor:
    """Every subset ``(2 ** players, players)``; player i is bit i of the row's number."""
    return (torch.arange(2**players)[:, None] >> torch.arange(players) & 1).bool()


def shapley_values(worth: torch.Tensor) -> torch.Tensor:
    """Exact Shapley values, from the value of each of the :func:`coalitions`."""
    players = len(worth).bit_length() - 1
    members = coalitions(players)
    shares = [1 / (players * math.comb(players - 1, others)) for others in range(players)]
    by_size, sizes = torch.tensor([*shares, 0], dtype=torch.float64), members.sum(1)
    return worth.double() @ torch.where(members, by_size[sizes - 1, None], -by_size[sizes, None])


def explain(worth: Worth, occupied: torch.Tensor, budget: int) -> Explanation:
    """Split the cube ``(n, n, n)``, then at each level the ``budget`` parts of highest value.

    The rest of the image stays present during a game. A part that is not split shares its value
    evenly among its occupied cells; empty cells change nothing, so they never play.
    """
    cube = torch.arange(occupied.numel()).view(occupied.shape).where(occupied, -1)
    values, evaluations = torch.zeros(occupied.numel(), dtype=torch.float64), 0
    splitting: list[tuple[torch.Tensor, float | None]] = [(cube, None)] if occupied.any() else []
    while splitting:
        parts = []
        for parent, total in splitting:
            children = _octants(parent)
            played = shapley_values(_play(worth, children, len(values)))
            evaluations += 2 ** len(children)
            shares = played if total is None else _scaled_to(played, total)
            parts += list(zip(children, shares.tolist(), strict=True))
        for part, value in parts:
            values[part[part >= 0]] = value / int((part >= 0).sum())
        divisible = [(part, value) for part, value in parts if len(part) > 1]
        splitting = [*sorted(divisible, key=lambda pair: -pair[1])[:budget]]
    return Explanation(values, evaluations)


def _octants(cube: torch.Tensor) -> list[torch.Tensor]:
    parts = [cube]
    for axis in range(3):
        parts = [half for part in parts for half in part.chunk(2, axis)]
    return [part for part in parts if part.max() >= 0]


def _play(worth: Worth, players: list[torch.Tensor], cells: int) -> torch.Tensor:
    members = coalitions(len(players))
    present = torch.ones(len(members), cells, dtype=torch.bool)
    for number, part in enumerate(players):
        present[:, part[part >= 0]] = members[:, number, None]
    return worth(present)


def _scaled_to(values: torch.Tensor, total: float) -> torch.Tensor:
    """Adjust values to sum to ``total``. Plain scaling could divide by nearly 0 if signs differ."""
    sizes = values.abs() + 1e-300
    return values + (total - values.sum()) * sizes / sizes.sum()
