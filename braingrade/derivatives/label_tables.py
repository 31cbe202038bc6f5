"""The labels' names and colours, for BIDS, ITK-SNAP and freeview."""

from pathlib import Path

import pandas as pd

from braingrade.derivatives.names import SEG
from braingrade.derivatives.tables import table_text
from braingrade.runtime.files import write_bytes
from braingrade.segmentation.colours import COLOURS
from braingrade.segmentation.labels import NAMES


def write_label_tables(out_dir: Path) -> None:
    """They lie at the top of the dataset, and hold for all its segmentations."""
    colours = [f"#{bytes(colour).hex()}" for colour in COLOURS.values()]
    bids = pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values(), "color": colours})
    snap, freeview = ['0 0 0 0 0 0 0 "Clear Label"\n'], ["0 Unknown 0 0 0 0\n"]
    for label, name in NAMES.items():
        colour = "{} {} {}".format(*COLOURS[label])
        snap.append(f'{label} {colour} 1 1 1 "{name}"\n')
        freeview.append(f"{label} {name.replace(' ', '-')} {colour} 0\n")
    texts = {
        "dseg.tsv": table_text(bids),
        "itksnap.txt": "".join(snap),
        "freeview.txt": "".join(freeview),
    }
    for ending, text in texts.items():
        write_bytes(out_dir / f"{SEG}_{ending}", text.encode())
