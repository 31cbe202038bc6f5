"""The two folders that every recipe and benchmark takes."""

import argparse
import logging
from pathlib import Path


def folders(description: str | None) -> tuple[Path, Path]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds ixi, oasis1-slabs and the other datasets")
    parser.add_argument("work", type=Path, help="for derivatives and checkpoints; reruns resume")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    args.work.mkdir(parents=True, exist_ok=True)
    return args.data.absolute(), args.work.absolute()
