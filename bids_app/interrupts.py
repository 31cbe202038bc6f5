"""Make Ctrl-C end the command, even where a library catches it or threads are still at work."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from bids_app.exits import Exit

GRACE_SECONDS = 2  # for removing drafts and work folders
_pressed = threading.Event()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Whatever error follows Ctrl-C leaves this block as a KeyboardInterrupt."""
    last_resort = threading.Timer(GRACE_SECONDS, os._exit, [Exit.INTERRUPTED])

    def on_interrupt(*_: object) -> None:
        if not _pressed.is_set():
            _pressed.set()
            last_resort.start()
        raise KeyboardInterrupt

    _pressed.clear()
    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        last_resort.cancel()
        stop_if_interrupted()


def stop_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt
