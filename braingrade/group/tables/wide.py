"""One row for each scan with all that is known of it, for R, SPSS or a spreadsheet."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count

import numpy as np
import pandas as pd

from braingrade.cohort.column_names import FILE, PERSON, SESSION
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group.design.study import Study
from braingrade.group.measures import MAX_COLUMN_LENGTH, MEASURES, column_name
from braingrade.group.result_sets import ResultSet
from braingrade.group.results import ScanResult, identities
from braingrade.group.tables.dictionary import Dictionary, dictionary
from braingrade.group.tables.text import ALTERED_BY_SPREADSHEETS

Block = tuple[pd.DataFrame, Dictionary]  # columns, by the scans' sources, and what they mean
ALREADY_READ = (PERSON, SESSION, FILE, "age", "sex")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d\d?|\d{4,})")
_SIGNED_OR_SCIENTIFIC = re.compile(r"[-+]\d*\.?\d+([eE][-+]?\d+)?")


def wide_table(
    results: Sequence[ScanResult],
    result_sets: Sequence[ResultSet],
    study: Study,
    phenotypes: Phenotypes,
    site_column: str,
) -> Block:
    """The values of excluded scans are in it too."""
    first = _described(_identities(results, study))
    ordered = sorted(result_sets, key=lambda each: bool(each.models))
    ours = [_described(_facts(results, study)), *chain(*map(_blocks, ordered))]
    taken = {name for table, _ in (first, *ours) for name in table}
    blocks = [first, _dataset_columns(results, phenotypes, site_column, taken), *ours]
    table = pd.concat([table.reindex(study.table.index) for table, _ in blocks], axis=1)
    meanings = {name: entry for _, own in blocks for name, entry in own.items()}
    return table.reset_index(drop=True), meanings


def _described(table: pd.DataFrame) -> Block:
    return table, dictionary("wide", table)


def _identities(results: Sequence[ScanResult], study: Study) -> pd.DataFrame:
    table = identities(results).set_axis(study.table.index)
    return table.join(study.table[["person", "age", "sex", "site"]])


def _facts(results: Sequence[ScanResult], study: Study) -> pd.DataFrame:
    table = study.table
    return table[["years_from_baseline"]].assign(
        qc=[result.qc.status for result in results],
        QualityScore=[result.quality_score for result in results],
        excluded=_words([result.excluded for result in results]),
        predictor=table["predictor"],
        baseline_predictor=table["baseline_predictor"],
        followed=_words(table["followed"]),
        preprocessing=table["preprocessing"],
        icv_mm3=table["icv_mm3"],
    )


def _blocks(result_set: ResultSet) -> Iterator[Block]:
    version = result_set.version
    maker = f"{version.name} {version.sha256[:8]}, braingrade {version.braingrade}"
    if result_set.models:
        yield _predictions(result_set, maker)
    for name, values in result_set.measures.items():
        measure = MEASURES[name]
        columns = measure.columns(result_set.prefix)
        units = {"Units": measure.units} if measure.units else {}
        meanings = {
            column: {"Description": f"{': '.join(filter(None, [part, measure.title]))} ({maker})."}
            | units
            for column, part in zip(columns, measure.names, strict=True)
        }
        yield pd.DataFrame(values, result_set.sources, columns), meanings


def _predictions(result_set: ResultSet, maker: str) -> Block:
    control, patient = result_set.stored.classes
    columns = {
        "probability": (
            [model.row["probability"] for model in result_set.models],
            f"Probability of {patient} rather than {control}, as in predictions.tsv ({maker}).",
        ),
        "in_training": (
            [model.row["in_training"] for model in result_set.models],
            dictionary("wide", ["in_training"])["in_training"]["Description"],
        ),
        "seen": (
            _words(result_set.seen),
            "Whether the model was trained on this person, and this result is not out-of-fold. "
            "Such a scan is left out of whatever uses the predictor.",
        ),
    }
    named = {result_set.prefix + name: each for name, each in columns.items()}
    table = pd.DataFrame({name: cells for name, (cells, _) in named.items()}, result_set.sources)
    return table, {name: {"Description": text} for name, (_, text) in named.items()}


def _dataset_columns(
    results: Sequence[ScanResult], phenotypes: Phenotypes, site_column: str, taken: set[str]
) -> Block:
    rows = {result.scan.source: phenotypes.row(result.scan) for result in results}
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    read = (*ALREADY_READ, "site") if site_column.lower() == "site" else ALREADY_READ
    taken, columns, meanings = set(map(str.lower, taken)), {}, Dictionary()
    for heading in (name for name in phenotypes.columns if name in cells and name not in read):
        taken.add(name := _free_name(heading, taken))
        columns[name] = cells[heading].map(_plain_number, na_action="ignore")
        meanings[name] = {"LongName": heading, "Description": "From the dataset's own tables."}
    return pd.DataFrame(columns, cells.index), meanings


def _free_name(heading: str, taken: Collection[str]) -> str:
    """A name that R and SPSS accept, and that no other column has."""
    name = column_name(heading)[: MAX_COLUMN_LENGTH - len("dataset__99")]
    others = (f"dataset_{name}" + (f"_{n}" if n > 1 else "") for n in count(1))
    return next(n for n in chain([name], others) if n[:1].isalpha() and n not in taken)


def _plain_number(cell: str) -> str:
    """Cells stay as they are, but for numbers that R would take for text, or we for a formula."""
    if _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    if _SIGNED_OR_SCIENTIFIC.fullmatch(cell) and not ALTERED_BY_SPREADSHEETS.fullmatch(cell[1:]):
        return np.format_float_positional(float(cell), trim="-")
    return cell


def _words(flags: Collection[bool]) -> list[str]:
    return ["true" if flag else "false" for flag in flags]
