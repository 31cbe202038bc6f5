"""Exit codes, which batch scripts act on."""

from enum import IntEnum

from braingrade.errors import BraingradeError


class Exit(IntEnum):
    DONE = 0
    NOT_BIDS = 16
    NOTHING_SELECTED = 18
    USAGE = 64
    SOME_FAILED = 65
    CRASH = 70
    INTERRUPTED = 130


class NotBidsError(BraingradeError):
    """The input folder is not a BIDS dataset."""
