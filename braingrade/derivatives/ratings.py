"""``ratings.tsv``: which scans a reviewer has rejected. The group and train levels obey it."""

import csv
import io
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from braingrade.cohort.column_names import FILE, OTHER_NAMES, squeezed
from braingrade.cohort.exclusions import Rating, read_ratings
from braingrade.cohort.image_names import image_stem
from braingrade.cohort.scan import Scan
from braingrade.cohort.table_files import read_sheets
from braingrade.derivatives.names import RATINGS
from braingrade.runtime.files import write_bytes

logger = logging.getLogger(__name__)


def rejected(out_dir: Path, scans: Sequence[Scan]) -> set[str]:
    """The sources of the rejected scans. A row goes by its file's name, without the extension."""
    ratings = read_ratings(out_dir / RATINGS)
    names = {_name(source) for source, rating in ratings.items() if rating.rejected}
    answering = {scan.source: set(names_for(scan)) for scan in scans}
    if unmatched := sorted(names.difference(*answering.values())):
        logger.warning(
            "%s rejects %d scans that are not among these, such as %s.",
            RATINGS,
            len(unmatched),
            unmatched[0],
        )
    return {source for source, own in answering.items() if own & names}


def names_for(scan: Scan) -> tuple[str, str, str]:
    """What a row may call a scan: by its file, by its entities, or by its participant."""
    return _name(scan.source), scan.stem, f"sub-{scan.participant}"


def rating_rows(out_dir: Path) -> list[list[str]]:
    """Every cell of the ratings, as it is written. Only a header, if there is no file."""
    path = out_dir / RATINGS
    if not path.exists():
        return [["source", "rating", "comment"]]
    return [list(row) for sheet in read_sheets(path).values() for row in sheet]


def reject(out_dir: Path, sources: Collection[str], comment: str) -> None:
    """Add to the ratings. All other rows, columns and comments stay."""
    path = out_dir / RATINGS
    ratings = read_ratings(path)
    new = {source for source in sources if not ratings.get(source, Rating(False)).rejected}
    if not new:
        return
    rows = rating_rows(out_dir)
    header = next(row for row in ([c.strip().lower() for c in r] for r in rows) if "rating" in row)
    for source in sorted(new):
        own = [row for row in rows if source in map(str.strip, row)]
        for row in own:
            row += [""] * (len(header) - len(row))
            row[header.index("rating")] = "reject"
        if not own:
            cells = dict.fromkeys(OTHER_NAMES[FILE], source) | {
                "rating": "reject",
                "comment": comment,
            }
            rows.append([cells.get(squeezed(column), "n/a") for column in header])
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    write_bytes(path, text.getvalue().encode())


def _name(source: str) -> str:
    return image_stem(Path(source).name)
