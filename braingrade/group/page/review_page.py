"""The review page. It holds every scan of the output folder, as ``ratings.tsv`` does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from braingrade.cohort.column_names import FILE, OTHER_NAMES
from braingrade.cohort.scan import Scan
from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import GROUP, REVIEW_PAGE, ScanFiles, person_page
from braingrade.derivatives.ratings import names_for, rating_rows
from braingrade.derivatives.records import PreprocessingRecord, QualityRecord, VolumesRecord
from braingrade.group.results import of_all_scans
from braingrade.group.scan_tables import WORST_FIRST
from braingrade.reports.pictures import uri_of
from braingrade.reports.rendering import MAX_PAGE_BYTES, render
from braingrade.runtime.files import hash_of, write_bytes


@dataclass(frozen=True)
class Reviewed:
    scan: Scan
    files: ScanFiles
    qc: QualityRecord

    @property
    def rank(self) -> tuple[int, float, int, str]:
        """Worst first. Nothing that atrophy lowers may enter, or reviewers would reject it."""
        score = math.inf if self.qc.score is None else self.qc.score
        return WORST_FIRST[self.qc.status], score, -len(self.qc.reasons), self.files.stem


def write_review(out_dir: Path) -> None:
    scans = sorted(_reviewed(out_dir), key=lambda each: each.rank)
    thumbnails = [path if is_intact(path := each.files.thumbnail) else None for each in scans]
    entries = [*map(_entry, scans, thumbnails)]
    review = {"scans": entries, "rows": rating_rows(out_dir), "sourceColumns": OTHER_NAMES[FILE]}
    review["id"] = hash_of(review["rows"], [each["key"] for each in entries])
    _embed(entries, thumbnails, MAX_PAGE_BYTES - len(render("review.html", review=review)))
    write_bytes(out_dir / GROUP / REVIEW_PAGE, render("review.html", review=review))


def _reviewed(out_dir: Path) -> Iterator[Reviewed]:
    for path in of_all_scans(out_dir, "qc.json"):
        if qc := QualityRecord.beside(path):
            files = ScanFiles(out_dir, path.parent, path.name.removesuffix("_qc.json"))
            yield Reviewed(Scan(Path(qc.source)), files, qc)


def _entry(each: Reviewed, picture: Path | None) -> dict[str, Any]:
    """Without a diagnosis or a probability, which would sway the reviewer."""
    images, volumes = PreprocessingRecord.find(each.files), VolumesRecord.find(each.files)
    over_time = person_page(f"sub-{each.scan.participant}")
    return {
        "stem": each.files.stem,
        "source": each.qc.source,
        "names": names_for(each.scan),
        # A verdict that waits in a browser must not pass to another image of the same name.
        "key": hash_of(each.files.stem, images and images.source_fingerprint)[:12],
        "status": each.qc.status,
        "score": each.qc.score,
        "reasons": each.qc.reasons,
        "age": volumes and volumes.age,
        "picture": picture and quote(f"../{picture.relative_to(each.files.root).as_posix()}"),
        "overTime": (each.files.root / GROUP / over_time).is_file() and quote(over_time),
    }


def _embed(entries: Sequence[dict[str, Any]], thumbnails: Sequence[Path | None], room: int) -> None:
    """Put the worst scans' pictures into the page itself, as far as it has room."""
    for entry, path in zip(entries, thumbnails, strict=True):
        if path:
            uri = uri_of(path.read_bytes())
            if (room := room - len(uri)) < 0:
                return
            entry["picture"] = uri
