"""Start a level, and turn what went wrong into a message and an exit code."""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module

from bids_app.account import become_owner
from bids_app.exits import Exit, NotBidsError
from bids_app.interrupts import interruptible
from bids_app.parser import parse
from braingrade.runtime.errors import BraingradeError, NothingSelectedError
from braingrade.runtime.process import exit_quickly, keep_freed_memory

logger = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    if argv is None and args.level != "group":  # the process is ours, and works on images
        exit_quickly()
        keep_freed_memory()
    become_owner(args.out_dir, args.bids_dir)
    from bids_app.display import start_logging
    from braingrade.runtime.files import is_out_of_space

    start_logging(args.verbose)
    try:
        with interruptible():
            return int(import_module(f"bids_app.{args.level}").run(args))
    except BraingradeError as error:
        logger.error("%s", error, exc_info=args.verbose)
        codes = {NotBidsError: Exit.NOT_BIDS, NothingSelectedError: Exit.NOTHING_SELECTED}
        return codes.get(type(error), Exit.USAGE)
    except KeyboardInterrupt:
        logger.error("Interrupted. The same command goes on where this one stopped.")
        return Exit.INTERRUPTED
    except BrokenExecutor:
        logger.error(
            "A worker was killed, most often for lack of memory. Rerun with fewer --nprocs."
        )
        return Exit.CRASH
    except Exception as error:
        if is_out_of_space(error):
            logger.error("The disk is full (%s). Make room, and run the same command again.", error)
            return Exit.CRASH
        logger.error("%s", error, exc_info=args.verbose or not isinstance(error, OSError))
        return Exit.CRASH


if __name__ == "__main__":
    sys.exit(main())
