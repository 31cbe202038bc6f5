"""The braingrade-demo command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from bids_app.exits import Exit
from braingrade.runtime.errors import BraingradeError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="braingrade-demo",
        description="Write a small simulated BIDS dataset. It shows how braingrade runs, "
        "and says nothing about its accuracy.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    folder = parser.parse_args(argv).folder
    from braingrade.simulation import write_demo

    try:
        write_demo(folder)
    except (BraingradeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return Exit.USAGE
    print(f"Wrote a simulated dataset to {folder}.")
    return Exit.DONE
