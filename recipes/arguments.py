"""The two folders that every recipe and benchmark takes."""

import argparse
import logging
from pathlib import Path
from typing import Any


def folders(description: str | None) -> tuple[Path, Path]:
    args = arguments(description)
    return args.data, args.work


def arguments(description: str | None, **options: dict[str, Any]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds ixi, oasis1-slabs and the other datasets")
    parser.add_argument("work", type=Path, help="for derivatives and checkpoints; reruns resume")
    for name, settings in options.items():
        parser.add_argument(f"--{name}", **settings)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    args.work.mkdir(parents=True, exist_ok=True)
    args.data, args.work = args.data.absolute(), args.work.absolute()
    return args
