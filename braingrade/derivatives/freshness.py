"""Whether a stage's outputs are whole and current.

The sidecar of a stage's first file holds a hash of all that went into it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import sidecar
from braingrade.derivatives.records import Stamp


def are_intact(outputs: Iterable[Path], *, thorough: bool = False) -> bool:
    return all(is_intact(path, thorough=thorough) and is_intact(sidecar(path)) for path in outputs)


def is_current(outputs: Sequence[Path], input_hash: str | None, *, thorough: bool = True) -> bool:
    stamp = Stamp.beside(outputs[0])
    return bool(stamp and stamp.input_hash == input_hash) and are_intact(outputs, thorough=thorough)


def discard(outputs: Iterable[Path]) -> None:
    for path in outputs:
        sidecar(path).unlink(missing_ok=True)
        path.unlink(missing_ok=True)
