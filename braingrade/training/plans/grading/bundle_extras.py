"""What a Deep Grading bundle holds beside its weights: the comparison of variants, if any."""

from collections.abc import Sequence
from pathlib import Path

from braingrade.derivatives.tables import write_table
from braingrade.training.folds import Fold
from braingrade.training.plans.grading.variants import comparison_table

COMPARISON = "comparison.tsv"


def write_extras(folder: Path, final: Fold, folds: Sequence[Fold]) -> str:
    """Write the comparison table, if asked for, and return the model card's paragraph on it."""
    if not final.study.config.evaluation.compare:
        return ""
    write_table(folder / COMPARISON, comparison_table(folds))
    return f"`{COMPARISON}` compares features, edges and classifiers on the same folds."
