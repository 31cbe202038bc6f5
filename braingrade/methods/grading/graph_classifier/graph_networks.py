"""The paper's graph classifiers: three layers of 32 channels, mean pooling, one output."""

from unittest.mock import patch

import torch
from torch import nn

# torch-geometric 2.8 passes two classes that we do not use to TorchScript, which torch 2.16 lacks.
with patch.object(torch.jit, "script", lambda unused: unused, create=True):
    from torch_geometric import nn as geometric

CHANNELS, LAYERS = 32, 3
DENSE = {
    "gcn": geometric.DenseGCNConv,
    "gat": geometric.DenseGATConv,
    "sage": geometric.DenseSAGEConv,
}
SPARSE = {
    "tag": geometric.TAGConv,
    "transformer": lambda a, b: geometric.TransformerConv(a, b, edge_dim=1),
    "resgated": lambda a, b: geometric.ResGatedGraphConv(a, b, edge_dim=1, aggr="mean"),
}


class GraphNetwork(nn.Module):
    def __init__(self, kind: str, features: int) -> None:
        super().__init__()
        self.kind = kind
        sizes = [features] + [CHANNELS] * (LAYERS - 1)
        self.layers = nn.ModuleList((DENSE | SPARSE)[kind](size, CHANNELS) for size in sizes)
        self.output = nn.Linear(CHANNELS, 1)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        """Logits ``(N,)`` from nodes ``(N, S, F)`` and edge weights ``(N, S, S)``."""
        graphs, nodes = x.shape[:2]
        if self.kind in DENSE:
            for layer in self.layers:
                x = layer(x, edges).relu()
        else:
            graph, source, target = edges.nonzero().T
            index = torch.stack([source, target]) + graph * nodes
            weights = edges[graph, source, target]
            x = x.flatten(0, 1)
            for layer in self.layers:
                x = layer(x, index, weights if self.kind == "tag" else weights[:, None]).relu()
        logits: torch.Tensor = self.output(x.reshape(graphs, nodes, -1).mean(1))[:, 0]
        return logits
