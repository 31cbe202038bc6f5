"""Exit codes, which batch scripts act on."""

from enum import IntEnum

from braingrade.runtime.errors import BraingradeError


class Exit(IntEnum):
    DONE = 0
    NOT_BIDS = 16
    NOTHING_SELECTED = 18
    USAGE = 64
    SOME_FAILED = 65
    CRASH = 70
    INTERRUPTED = 130


MEANINGS = {
    Exit.DONE: "done",
    Exit.SOME_FAILED: "some scans failed, and the others are complete",
    Exit.CRASH: "a crash, worth a retry",
    Exit.NOT_BIDS: "not a BIDS dataset",
    Exit.NOTHING_SELECTED: "nothing selected",
    Exit.USAGE: "wrong usage",
}


class NotBidsError(BraingradeError):
    """The input folder is not a BIDS dataset."""
