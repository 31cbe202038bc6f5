"""From a scan's graph to calibrated log-odds."""

import itertools

import torch
from torch import nn

from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.methods.grading.settings import GradingSettings

MEMBERS = 5
TEST_NOISE, TEST_DRAWS = 0.01, 3
GRAPHS_AT_ONCE = 32
LINEAR_KINDS = ("readout", "svm")


class FlatNetwork(nn.Module):
    """Reads the nodes as one vector, so it knows which structure is which. It ignores edges."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in itertools.pairwise([*sizes, 1]))

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        x = x.flatten(1)
        for depth, layer in enumerate(self.layers):
            x = layer(x.relu() if depth else x)
        return x[:, 0]


def new_network(kind: str, nodes: int, features: int) -> nn.Module:
    if kind in LINEAR_KINDS:
        return FlatNetwork(nodes * features)
    if kind == "mlp":
        return FlatNetwork(nodes * features, 32, 32, 32)
    from braingrade.methods.grading.graph_classifier.graph_networks import (
        GraphNetwork,  # three seconds to import
    )

    return GraphNetwork(kind, features)


class Classifier(nn.Module):
    """The calibrated mean of a few networks, each trained with a different fold left out."""

    calibration: torch.Tensor  # slope and intercept, for a prevalence of 50%

    def __init__(
        self, settings: GradingSettings, nodes: torch.Tensor, members: int = MEMBERS
    ) -> None:
        super().__init__()
        self.graph = GraphBuilder(settings, nodes)
        shape = (int(nodes.sum()), len(settings.features))
        self.members = nn.ModuleList(
            new_network(settings.classifier, *shape) for _ in range(members)
        )
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, measures: Measures) -> torch.Tensor:
        """Calibrated log-odds ``(N,)``."""
        scores = torch.stack([self.score(member, measures) for member in self.members]).mean(0)
        return self.calibration[0] * scores + self.calibration[1]

    @torch.no_grad()
    def score(self, member: nn.Module, measures: Measures) -> torch.Tensor:
        """One member's output, averaged over the same few draws of noise for every scan."""
        seeded = torch.Generator().manual_seed(0)
        noise = TEST_NOISE * torch.randn(TEST_DRAWS, *self.graph.centre.shape, generator=seeded)
        scores = []
        for rows in torch.arange(len(measures.ages)).split(GRAPHS_AT_ONCE):
            x, edges = self.graph.features(measures[rows]), self.graph.edges(measures[rows])
            scores.append(torch.stack([member(x + draw, edges) for draw in noise]).mean(0))
        return torch.cat(scores)
