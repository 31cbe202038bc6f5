"""``ratings.tsv``: which scans a reviewer has rejected. The group and train levels obey it."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from braingrade.cohort.exclusions import Rating, read_ratings
from braingrade.cohort.image_names import image_stem
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import RATINGS
from braingrade.derivatives.tables import table_text
from braingrade.runtime.files import write_bytes

logger = logging.getLogger(__name__)


def rejected(out_dir: Path, scans: Sequence[Scan]) -> set[str]:
    """The sources of the rejected scans. A row goes by its file's name, without the extension."""
    ratings = read_ratings(out_dir / RATINGS)
    names = {_name(source) for source, rating in ratings.items() if rating.rejected}
    answering = {
        scan.source: {_name(scan.source), scan.stem, f"sub-{scan.participant}"} for scan in scans
    }
    if unmatched := sorted(names.difference(*answering.values())):
        logger.warning(
            "%s rejects %d scans that are not among these, such as %s.",
            RATINGS,
            len(unmatched),
            unmatched[0],
        )
    return {source for source, own in answering.items() if own & names}


def reject(out_dir: Path, sources: Collection[str], comment: str) -> None:
    """Add to the ratings. Other scans' ratings and comments stay."""
    ratings = read_ratings(out_dir / RATINGS)
    new = [source for source in sorted(sources) if not ratings.get(source, Rating(False)).rejected]
    if not new:
        return
    ratings |= dict.fromkeys(new, Rating(True, comment))
    rows = [(s, "reject" if r.rejected else "accept", r.comment) for s, r in ratings.items()]
    table = pd.DataFrame(rows, columns=["source", "rating", "comment"])
    write_bytes(out_dir / RATINGS, table_text(table).encode())


def _name(source: str) -> str:
    return image_stem(Path(source).name)
