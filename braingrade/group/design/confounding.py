"""Say when the site, or the recipe of preprocessing, could pass for the predictor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from braingrade.group.design.study import Study
from braingrade.group.fitting.hypotheses import Design, coded

MAX_P = 0.05
MAX_SITES_SHOWN = 6
ADVICE = {
    "site": "",
    "preprocessing": " Run the participant level on all scans with one --preproc.",
}


def describe_confounding(study: Study, site_column: str) -> Iterator[str]:
    if (predictor := study.predictor) is None:
        return
    people = study.table.dropna(subset="predictor").drop_duplicates("person")
    for column, name in (("site", site_column.lower()), ("preprocessing", "preprocessing")):
        own = people.dropna(subset=column)
        if min(own[column].nunique(), own["predictor"].nunique()) < 2:
            continue
        if name != predictor.column.lower() and (link := _link(study, own, column, name)):
            yield f"{link}{ADVICE[column]}"


def describe_adjustment(study: Study, site_column: str) -> Iterator[str]:
    usable = study.table[study.table["usable"]]
    if len(recipes := usable["preprocessing"].value_counts()) > 1:
        counts = " and ".join(f"{count} with --preproc {name}" for name, count in recipes.items())
        yield (
            f"Scans were preprocessed in two ways, whose volumes differ: {counts}. "
            f"{_adjustment(study, 'preprocessing')}"
        )
    if study.predictor is None:
        return
    site = site_column.lower()
    if usable["site"].nunique() > 1 and site not in (*study.covariates, study.predictor.column):
        yield f"There are {usable['site'].nunique()} sites. {_adjustment(study, site)}"
    lacking = study.covariates[study.table["predictor"].notna()].isna()
    if count := int(lacking.any(axis=1).sum()):
        names = " or ".join(lacking.columns[lacking.any()])
        yield f"{count} scans have no {names}, and are not in the statistics."


def _link(study: Study, people: pd.DataFrame, column: str, name: str) -> str | None:
    assert study.predictor
    pair = f"{name.capitalize()} and {study.predictor.column}"
    terms = study.predictor.terms(people["predictor"])
    design = Design(np.c_[np.ones(len(people)), coded(people[[column]]), terms])
    present = set(people["predictor"])
    inseparable = [
        each.name
        for each in study.predictor.hypotheses()
        if len(each.weights) == 1 and present >= set(each.classes)
        if design.reduced(each.weights) is None
    ]
    strength, p, spread = (_of_classes if study.predictor.classes else _of_numbers)(people, column)
    if inseparable:
        outcome = (
            f"So {' and '.join(inseparable)} cannot be tested. To test it regardless, give "
            f"--covariates without {name}."
            if name in study.covariates
            else f"What is reported for {' and '.join(inseparable)} may be due to {name} alone."
        )
        return f"{pair} coincide, and no method can tell their effects apart ({spread}). {outcome}"
    if p < MAX_P:
        return (
            f"{pair} are confounded ({strength}, p = {p:.2g}; {spread}). "
            f"{_adjustment(study, name)} Mean maps and overall metrics are not adjusted."
        )
    return None


def _of_classes(people: pd.DataFrame, column: str) -> tuple[str, float, str]:
    counts = pd.crosstab(people[column], people["predictor"])
    strength = stats.contingency.association(counts.to_numpy())
    shown = {
        level: ", ".join(f"{count} {name}" for name, count in row.items())
        for level, row in counts.iterrows()
    }
    return f"Cramér's V = {strength:.2f}", stats.chi2_contingency(counts).pvalue, _listed(shown)


def _of_numbers(people: pd.DataFrame, column: str) -> tuple[str, float, str]:
    values = people["predictor"].astype(float)
    levels = values.groupby(people[column])
    explained = levels.transform("mean").var() / values.var()
    can_test = levels.ngroups < len(values) and explained < 1 - 1e-9
    p = stats.f_oneway(*(own for _, own in levels)).pvalue if can_test else 0
    shown = {level: f"mean {mean:.3g}" for level, mean in levels.mean().items()}
    return f"η² = {explained:.2f}", p, _listed(shown)


def _listed(shown: dict[str, str]) -> str:
    items = [f"{level}: {text}" for level, text in shown.items()]
    more = ["see sample.tsv"] if len(items) > MAX_SITES_SHOWN else []
    return "; ".join(items[:MAX_SITES_SHOWN] + more)


def _adjustment(study: Study, name: str) -> str:
    if name in study.covariates:
        return f"The statistics are adjusted for {name}."
    return f"The statistics are not adjusted for it; add {name} to --covariates."
