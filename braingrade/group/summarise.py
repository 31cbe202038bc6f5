"""From an output folder to its group tables, maps and report."""

import itertools
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from braingrade.cohort.classes import Labelling
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import check_output_folder, ignore_new_names
from braingrade.derivatives.names import GROUP
from braingrade.derivatives.ratings import rejected
from braingrade.derivatives.seen import trained_on
from braingrade.group import scan_tables, writing
from braingrade.group.analysis import analyse
from braingrade.group.design import find_contrasts, read_covariates
from braingrade.group.gaps import describe_gaps
from braingrade.group.membership import of_dataset
from braingrade.group.mixing import at_one_prevalence, of_one_kind
from braingrade.group.page.group_page import group_page
from braingrade.group.patterns import similarities
from braingrade.group.result_sets import result_sets_of
from braingrade.group.results import finished_scans, read_results
from braingrade.runtime.files import write_bytes
from braingrade.runtime.tasks import available_cores

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupOptions:
    labelling: Labelling = field(default_factory=Labelling)
    require_labels: bool = False  # else their absence is only noted
    covariates: Sequence[str] | None = None  # by default age and sex, if half the scans have them
    scans: Sequence[Scan] | None = None  # by default all that have results
    excluded: Collection[Scan] = ()  # listed in the tables, but not analysed
    notes: Sequence[str] = ()  # to put at the top of the report
    threads: int | None = None


def summarise_group(
    phenotypes: Phenotypes, out_dir: str | Path, options: GroupOptions | None = None
) -> dict[str, pd.DataFrame]:
    """Write the group folder of ``out_dir``, and return its tables by name."""
    out_dir, options = Path(out_dir), options or GroupOptions()
    check_output_folder(out_dir, phenotypes.root)
    notes = list(options.notes)
    asked = list(options.scans or finished_scans(phenotypes.root, out_dir))
    excluded = {scan.source for scan in options.excluded} | rejected(out_dir, asked)
    results = read_results(map(phenotypes.describe, asked), out_dir, excluded, notes)
    results = at_one_prevalence(of_dataset(results, phenotypes, notes), notes)
    results = [replace(result, owner=phenotypes.person(result.scan)) for result in results]
    unmixed = of_one_kind(results, notes)
    scans = [result.scan for result in results]
    contrasts = find_contrasts(scans, phenotypes, options.labelling, options.require_labels, notes)
    covariates = read_covariates(
        scans, phenotypes, options.covariates, options.labelling.site_column
    )
    result_sets = result_sets_of(results, trained_on(out_dir, (scan.participant for scan in scans)))
    notes += describe_gaps(results, result_sets)
    threads = options.threads or available_cores()
    analyses = [analyse(each, contrasts, covariates, phenotypes, threads) for each in result_sets]
    graded = [each for each in result_sets if "grade" in each.measures]
    found = {
        "predictions": scan_tables.predictions_table(unmixed),
        "structures": scan_tables.structures_table(unmixed),
        "qc": scan_tables.qc_table(results),
    } | writing.analysis_tables(
        analyses, [similarities(*p) for p in itertools.combinations(graded, 2)]
    )
    notes += [note for each in analyses for note in each.notes]
    for note in notes:
        logger.warning("%s", note)
    ignore_new_names(out_dir)
    writing.write_tables(out_dir / GROUP, found, analyses, list(covariates))
    writing.write_maps(out_dir / GROUP, analyses)
    write_bytes(
        out_dir / GROUP / "report.html",
        group_page(results, analyses, found, list(covariates), notes),
    )
    return found
