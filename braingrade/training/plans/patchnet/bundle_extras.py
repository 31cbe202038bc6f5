"""What a PatchNet's bundle holds beside its weights: the importance map, and the chosen cells."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from braingrade.derivatives.images import write_image
from braingrade.derivatives.tables import write_table
from braingrade.methods.patchnet.model import PatchNetModel
from braingrade.runtime.devices import CPU
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold
from braingrade.training.plans.patchnet.plan import inner_fits

IMPORTANCE, CELLS = "importance.nii.gz", "cells.tsv"
MEANINGS = {
    "shapley": "mean Shapley value for the explainer's probability in patients",
    "t-test": "absolute t statistic between the classes",
}


def write_extras(folder: Path, final: Fold, folds: Sequence[Fold]) -> str:
    """Write the importance map and cell table, and return the model card's paragraph on them."""
    settings, coverage = final.settings, final.study.coverage()
    model = PatchNetModel.from_weights(settings, coverage, load_tensors(final.weights), CPU)
    meaning = MEANINGS[settings.selection]
    facts: dict[str, object] = {"Description": f"Each cell's {meaning}; NaN outside the coverage."}
    text = f"`{IMPORTANCE}` has each cell's {meaning}, and `{CELLS}` the chosen cells. "
    if settings.selection == "shapley":
        counts = torch.cat(
            [load_tensors(fit.explainer_path)["evaluations"] for fit in inner_fits(final)]
        )
        facts |= {"ExplainedScans": len(counts), "Evaluations": int(counts.sum())}
        text += f"Explaining {len(counts)} scans took {int(counts.sum()):,} evaluations. "
    if checkpoint := final.study.config.checkpoint:
        text += f"The explainer started from a checkpoint with SHA-256 `{checkpoint.sha256}`. "
    painted = model.viewer.cells.paint(torch.arange(len(model.importance)), model.importance)
    write_image(folder / IMPORTANCE, painted.where(coverage, torch.nan), facts)
    importance = model.importance[model.chosen].double().numpy().round(6)
    write_table(folder / CELLS, pd.DataFrame(model.describe_cells()).assign(importance=importance))
    size = sum(parameter.numel() for parameter in model.members[0].parameters())
    return f"{text}A network has {size:,} parameters."
