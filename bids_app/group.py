"""The group level."""

import logging
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from bids_app import selection
from bids_app.demographics import phenotypes_from
from bids_app.discovery import check_dataset, find_scans, listed_scans
from bids_app.exits import Exit
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import RATINGS
from braingrade.derivatives.ratings import reject
from braingrade.group.folder import REPORT, analysis_folder
from braingrade.group.page.review_page import write_review
from braingrade.group.results import finished_scans
from braingrade.group.summarise import GroupOptions, summarise_group
from braingrade.runtime.errors import NothingSelectedError
from braingrade.runtime.tasks import available_cores

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    check_dataset(args.bids_dir, args.skip_bids_validation)
    folder = analysis_folder(args.out_dir, args.analysis)
    phenotypes = phenotypes_from(args)
    is_selected = _selection(args, phenotypes)
    scans = list(filter(is_selected, finished_scans(args.bids_dir, args.out_dir)))
    if not scans:
        raise NothingSelectedError(f"No result in {args.out_dir} matches the selection.")
    excluded = selection.excluded([scan.source for scan in scans], args.exclude, args.columns)
    options = GroupOptions(
        selection.labelling(args),
        bool(args.label_column or args.classes),
        args.covariates,
        scans,
        [scan for scan in scans if scan.source in excluded],
        _mismatches(args, scans, is_selected),
        args.nprocs,
        classes=args.classes,
        analysis=args.analysis,
        harmonize=args.harmonize,
        voxelwise=args.voxelwise,
        permutations=args.permutations or GroupOptions.permutations,
        seed=args.seed,
        figures=not args.no_figures,
    )
    with _own_matplotlib_folder(), threadpool_limits(args.nprocs or available_cores()):
        count = len(summarise_group(phenotypes, args.out_dir, options)["qc"])
    if excluded:
        reject(args.out_dir, excluded, "given to --exclude")
        write_review(args.out_dir)
        logger.info("The exclusions last until you remove them from %s.", args.out_dir / RATINGS)
    logger.info("%d scans are summed up in %s.", count, folder / REPORT)
    return Exit.DONE


@contextmanager
def _own_matplotlib_folder() -> Iterator[None]:
    """Matplotlib would list the system's fonts in the user's home, which may be read-only."""
    with TemporaryDirectory() as folder:
        wanted = {"MPLCONFIGDIR": folder, "MPL_IGNORE_SYSTEM_FONTS": "1"}
        added = {name: value for name, value in wanted.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]


def _selection(args: Namespace, phenotypes: Phenotypes) -> Callable[[Scan], bool]:
    people, sessions = set(args.participant_label or ()), set(args.session_label or ())
    passing = {f.source for f in find_scans(args, phenotypes)} if args.bids_filter_file else None
    return lambda scan: (
        (not people or scan.participant in people)
        and (not sessions or scan.session in sessions)
        and args.image in (None, scan.path)
        and (passing is None or scan.source in passing)
    )


def _mismatches(
    args: Namespace, done: list[Scan], is_selected: Callable[[Scan], bool]
) -> list[str]:
    """A job that crashed leaves no verdict, and a withdrawn scan leaves its results."""
    present = {scan.stem for scan in listed_scans(args.bids_dir) if is_selected(scan)}
    finished = {scan.stem for scan in done}
    asked = set(args.participant_label or ()) - {scan.participant for scan in done}
    cases = {
        "Without results": present - finished or {f"sub-{label}" for label in asked},
        "With results, but not in the dataset": finished - present if present else set(),
    }
    return [
        f"{case} ({len(names)}): "
        f"{', '.join(sorted(names)[:10])}{', ..' if len(names) > 10 else ''}."
        for case, names in cases.items()
        if names
    ]
