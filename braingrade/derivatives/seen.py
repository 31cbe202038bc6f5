"""Whom a model saw in training, as far as an output folder tells."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import TRAINING
from braingrade.derivatives.tables import read_own_table, write_table
from braingrade.runtime.errors import BraingradeError


def record_trained_on(out_dir: Path, name: str, sha256: str, participants: Iterable[str]) -> None:
    """It names people, so it stays with the derivatives and out of the bundle."""
    people = [f"sub-{participant}" for participant in sorted(set(participants))]
    table = pd.DataFrame({"participant_id": people, "model_sha256": sha256})
    write_table(out_dir / TRAINING / name / f"people-{sha256[:12]}.tsv", table)


def trained_on(out_dir: Path, participants: Iterable[str]) -> set[tuple[str, str]]:
    """Pairs of a model's checksum and a participant. All their scans count, selected or not."""
    found = set()
    for path in (out_dir / TRAINING).glob("*/people-*.tsv"):
        if not is_intact(path):
            raise BraingradeError(
                f"{path} is damaged or dropped. It says who was trained on, so restore it."
            )
        for person, sha256 in read_own_table(path)[["participant_id", "model_sha256"]].to_numpy():
            found.add((sha256, person.removeprefix("sub-")))
    # A model that was trained elsewhere, or by version 0.1.0, is known by its images alone.
    return found | {
        (row["model_sha256"], participant)
        for participant in set(participants)
        for path in (out_dir / f"sub-{participant}").glob("**/anat/sub-*_predictions.tsv")
        if is_intact(path)
        for row in read_own_table(path).to_dict("records")
        if row["in_training"] != "unknown"
    }
