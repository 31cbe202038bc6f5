"""Whom a model saw in training, as far as an output folder tells."""

from collections.abc import Iterable
from pathlib import Path

from braingrade.derivatives.tables import read_own_table


def trained_on(out_dir: Path, participants: Iterable[str]) -> set[tuple[str, str]]:
    """Pairs of a model's checksum and a participant. All their scans count, selected or not."""
    return {
        (row["model_sha256"], participant)
        for participant in set(participants)
        for path in (out_dir / f"sub-{participant}").rglob("sub-*_predictions.tsv")
        for row in read_own_table(path).to_dict("records")
        if row["in_training"] != "unknown"
    }
