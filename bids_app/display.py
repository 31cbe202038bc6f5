"""Messages and progress on stderr: a bar on a terminal, plain lines in a log."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress

LOG_EVERY_SECONDS = 20
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
logger = logging.getLogger(__name__)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        console.print(prefix + self.format(record))


def start_logging(verbosity: int) -> None:
    for package in ("bids_app", "braingrade"):
        own = logging.getLogger(package)
        own.handlers = [_Handler()]
        own.setLevel(logging.DEBUG if verbosity else logging.INFO)


@contextlib.contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work that is done."""
    start = logged = time.monotonic()
    done = 0.0
    columns = Progress.get_default_columns()[:-1]
    with Progress(*columns, "{task.fields[left]}", console=console, transient=True,
                  disable=not sys.stderr.isatty()) as bar:  # fmt: skip
        task = bar.add_task(title, total=total, left="")

        def advance(amount: float) -> None:
            nonlocal done, logged
            done += amount
            if not 0 < done < total:
                return
            now = time.monotonic()
            left = f"about {timedelta(seconds=round((now - start) * (total / done - 1)))} left"
            bar.update(task, completed=done, left=left)
            if bar.disable and now - logged > LOG_EVERY_SECONDS:
                logger.info("%s: %.0f%%, %s", title, 100 * done / total, left)
                logged = now

        yield advance
