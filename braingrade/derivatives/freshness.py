"""Whether a stage's outputs are complete and current.

A stage writes the sidecar of its first file last, with a hash of all that went into it.
"""

from collections.abc import Sequence
from pathlib import Path

from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.derivatives.records import Stamp


def is_current(outputs: Sequence[Path], input_hash: str) -> bool:
    complete = all(path.exists() and sidecar(path).exists() for path in outputs)
    return complete and Stamp.beside(outputs[0]) == Stamp(input_hash)


def is_outdated(outputs: Sequence[Path], input_hash: str) -> bool:
    """Whether they were finished, but from other inputs."""
    return Stamp.beside(outputs[0]) not in (None, Stamp(input_hash))


def discard(files: ScanFiles, outputs: Sequence[Path]) -> None:
    """Remove outputs, after the verdict that rests on them."""
    files.report.unlink(missing_ok=True)
    for path in [files.predictions, files.qc, *outputs]:
        sidecar(path).unlink(missing_ok=True)
        path.unlink(missing_ok=True)


def discard_all_but(files: ScanFiles, kept: Sequence[Path]) -> None:
    spared = {*kept, *map(sidecar, kept)}
    if stale := [path for path in files.existing() if path not in spared]:
        discard(files, stale)


def discard_if_outdated(
    files: ScanFiles, outputs: Sequence[Path], input_hash: str, upstream: Sequence[Path]
) -> None:
    """Remove what other inputs produced, with everything that was made from it."""
    if is_outdated(outputs, input_hash):
        # The record goes last: while it stands, a rerun after a kill still sees that it is stale.
        discard_all_but(files, [*upstream, outputs[0]])
        discard(files, outputs[:1])
