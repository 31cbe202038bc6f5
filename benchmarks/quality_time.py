"""What the checks of the image and of the anatomy cost."""

import time
from pathlib import Path

import torch

from braingrade.imaging.overflow import undo_overflow
from braingrade.imaging.preprocessing import preprocess
from braingrade.imaging.quality import check_scan
from braingrade.imaging.reading import read_image
from braingrade.imaging.regions import regions
from braingrade.segmentation.anatomy import check_anatomy
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter

CPU = torch.device("cpu")


def report_time(paths: list[Path]) -> None:
    torch.set_num_threads(1)
    regions(CPU)  # the template's masks are made once in a process
    for path in paths:
        print(f"{path.name}: the whole gate takes {_seconds(path):.2f} s on one core")


def _seconds(path: Path) -> float:
    source, segmenter = read_image(path).volume, load_segmenter(BUNDLED_SEGMENTER, CPU)
    scan, evidence = preprocess(source)
    found = segment(segmenter.network, scan.image, scan.coverage, scan.voxel_mm)
    start = time.process_time()
    undo_overflow(source)
    check_scan(source, scan, evidence, declared_coverage=False)
    check_anatomy(scan.image, scan.coverage, found, segmenter.typical_mm3.numpy())
    return time.process_time() - start
