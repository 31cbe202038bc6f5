"""From an output folder to its group tables, maps, figures and report."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.dataset import check_output_folder, ignore_new_names
from braingrade.derivatives.ratings import rejected
from braingrade.group import scan_tables
from braingrade.group.analyses.harmonising import check_sites, harmonised
from braingrade.group.analyses.sample import sample_table
from braingrade.group.analysis import analyse, describe_limits
from braingrade.group.design.confounding import describe_adjustment, describe_confounding
from braingrade.group.design.study import Study, design_study
from braingrade.group.figures.choosing import draw_figures
from braingrade.group.findings import Findings
from braingrade.group.folder import analysis_folder
from braingrade.group.gaps import describe_gaps, said_once
from braingrade.group.membership import of_dataset
from braingrade.group.mixing import at_one_prevalence, by_one_set_of_norms, of_one_kind
from braingrade.group.options import GroupOptions
from braingrade.group.page.group_page import analysis_pages
from braingrade.group.page.review_page import write_review
from braingrade.group.result_sets import ResultSet, result_sets_of
from braingrade.group.results import ScanResult, finished_scans, read_results, seen_in_training
from braingrade.group.tables.collecting import analysis_tables
from braingrade.group.tables.wide import wide_table
from braingrade.group.writing import write_analysis

__all__ = ["GroupOptions", "summarise_group"]
logger = logging.getLogger(__name__)


def summarise_group(
    phenotypes: Phenotypes, out_dir: str | Path, options: GroupOptions | None = None
) -> dict[str, pd.DataFrame]:
    """Write an analysis within the group folder of ``out_dir``, and return its tables by name."""
    out_dir, options = Path(out_dir), options or GroupOptions()
    check_output_folder(out_dir, phenotypes.root)
    folder, site = analysis_folder(out_dir, options.analysis), options.labelling.site_column
    notes = list(options.notes)
    results = _results(phenotypes, out_dir, options, notes)
    unmixed = of_one_kind(results, notes)
    study = design_study(results, phenotypes, options, notes)
    notes += describe_adjustment(study, site)
    result_sets = _result_sets(results, out_dir, study, options, notes)
    analyses = [analyse(each.usable(), study, options) for each in result_sets]
    notes += describe_gaps(results, [each.result_set for each in analyses])
    notes += [note for each in analyses for note in describe_limits(each, study, options)]
    wide, meanings = wide_table(results, result_sets, study, phenotypes, site)
    tables = {
        "wide": wide,
        "sample": sample_table(study, site),
        "predictions": scan_tables.predictions_table(unmixed),
        "structures": scan_tables.structures_table(unmixed),
        "qc": scan_tables.qc_table(results),
    } | analysis_tables(analyses)
    notes = said_once(notes, [each.name for each in result_sets])
    confounding = list(describe_confounding(study, site))
    for note in confounding + notes:
        logger.warning("%s", note)
    figures = draw_figures(analyses, study) if options.figures else []
    findings = Findings(study, options, analyses, tables, meanings, figures, confounding, notes)
    ignore_new_names(out_dir)
    write_analysis(folder, findings, analysis_pages(results, findings))
    write_review(out_dir)
    return tables


def _results(
    phenotypes: Phenotypes, out_dir: Path, options: GroupOptions, notes: list[str]
) -> list[ScanResult]:
    asked = list(options.scans or finished_scans(phenotypes.root, out_dir))
    excluded = {scan.source for scan in options.excluded} | rejected(out_dir, asked)
    results = read_results(map(phenotypes.describe, asked), out_dir, excluded, notes)
    results = at_one_prevalence(of_dataset(results, phenotypes, notes), notes)
    results = by_one_set_of_norms(results, notes)
    return [replace(result, owner=phenotypes.person(result.scan)) for result in results]


def _result_sets(
    results: list[ScanResult], out_dir: Path, study: Study, options: GroupOptions, notes: list[str]
) -> list[ResultSet]:
    result_sets = result_sets_of(results, seen_in_training(out_dir, results))
    if not options.harmonize:
        return result_sets
    check_sites(study, site := options.labelling.site_column)
    return [harmonised(each, study, site, notes) for each in result_sets]
