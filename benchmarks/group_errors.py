"""How often does the group level find something in IXI's real results when labels are shuffled?

It also plants a simulated site and disease in the real volumes, and sees what ComBat leaves.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.stats import binomtest

from benchmarks.common import participant
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group.analyses import voxelwise
from braingrade.group.analyses.harmonising import harmonise
from braingrade.group.analyses.rates import DIFFERENCE, compare_rates
from braingrade.group.analyses.statistics import People, compare
from braingrade.group.design.predictor import OVERALL, Predictor
from braingrade.group.design.study import design_study
from braingrade.group.options import GroupOptions
from braingrade.group.result_sets import result_sets_of
from braingrade.group.results import finished_scans, read_results
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS
from recipes.arguments import arguments

TWO, THREE = Predictor("class", {}, ("CN", "AD")), Predictor("class", {}, ("CN", "MCI", "AD"))
NUMBER = Predictor("mmse", {})
SITES, DISEASE = {"a": 0.05, "b": 0, "c": -0.05}, -0.1  # in log volume
SHARE_SICK = {"a": 1 / 3, "b": 1 / 2, "c": 2 / 3}
Outcome = tuple[str, float, bool]  # the test, its share of p < 0.05, and whether any is found


def shuffled(rows: pd.DataFrame, predictor: Predictor, rng: np.random.Generator) -> pd.DataFrame:
    labels = np.resize(predictor.classes or 30 - rng.poisson(3, len(rows)), len(rows))
    return rows.assign(predictor=rng.permutation(labels))


def outcomes(name: str, table: pd.DataFrame) -> Iterator[Outcome]:
    tested = table.dropna(subset="p")
    for is_overall, own in tested.groupby(tested["contrast"] == OVERALL):
        yield (
            name + (", overall" if is_overall else ""),
            (own["p"] < 0.05).mean(),
            (own["q"] < 0.05).any(),
        )


def of_structures(values, rows, covariates, rng) -> Iterator[Outcome]:
    for name, predictor in (("two classes", TWO), ("three classes", THREE), ("a number", NUMBER)):
        yield from outcomes(
            name, compare(values, predictor, shuffled(rows, predictor, rng), covariates)
        )


def of_harmonised(volumes, rows, covariates, rng) -> Iterator[Outcome]:
    """ComBat keeps the effect of labels that mean nothing, but are confounded with the site."""
    site, sick = confounded(len(rows), rng)
    rows = rows.assign(site=site, seen=False, predictor=np.where(sick, "AD", "CN"))
    logs = harmonise(at_sites(volumes, site, rng), rows, covariates.assign(sick=sick * 1.0))
    return outcomes("two classes", compare(np.exp(logs), TWO, rows, covariates.assign(site=site)))


def confounded(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    site = rng.choice(list(SITES), count)
    return site, rng.random(count) < [SHARE_SICK[name] for name in site]


def at_sites(volumes: np.ndarray, site: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shifts = {name: rng.normal(mean, 0.02, volumes.shape[1]) for name, mean in SITES.items()}
    return np.log(volumes) + np.array([shifts[name] for name in site])


def of_rates(volumes, rows, covariates, rng) -> Iterator[Outcome]:
    """Thirty real baselines, with two or three simulated visits, in every tenth structure."""
    rows = shuffled(rows.sample(30, random_state=rng), TWO, rng)
    visits = rows.loc[rows.index.repeat(rng.integers(2, 4, len(rows)))]
    years = visits.groupby("person").cumcount().to_numpy()
    slopes = rng.normal(-0.01, 0.01, volumes.shape)[visits["row"]]
    logs = np.log(volumes[visits["row"]]) + slopes * years[:, None]
    logs += rng.normal(0, 0.01, logs.shape)
    visits = visits.assign(years_from_baseline=years, baseline_predictor=visits["predictor"])
    baseline = covariates.loc[rows.index].set_axis(rows["person"])
    table = compare_rates(logs[:, ::10], TWO, visits, baseline)
    return outcomes("rates", table[table["test"] == DIFFERENCE])


def of_voxels(blocks, rows, covariates, rng) -> Iterator[Outcome]:
    """Forty people and every tenth block, with 99 permutations: p <= 0.05 then has a rate of 5%."""
    chosen = np.sort(rng.choice(len(rows), 40, replace=False))
    people = People.of(TWO, shuffled(rows.iloc[chosen], TWO, rng), covariates.iloc[chosen])
    [(_, _, p)] = voxelwise.permuted(blocks[chosen, ::10], people, 99, int(rng.integers(2**31)))
    yield "voxels", np.nan, (p < 0.0501).any()


def after_combat(volumes, rows, covariates, rng) -> pd.Series:
    """The effects on the hippocampi in percent. Site c has twice the patients of site a."""
    site, sick = confounded(len(rows), rng)
    logs = at_sites(volumes, site, rng)
    logs += DISEASE * np.outer(sick, own := np.isin(LABELS, HIPPOCAMPI))
    kept, found = covariates.assign(sick=sick * 1.0), {}
    after = harmonise(logs, rows.assign(site=site, seen=False), kept)
    for when, values in (("before", logs), ("after", after)):
        table = kept.assign(y=100 * values[:, own].mean(1), site=site)
        fitted = smf.ols("y ~ sick + site + age + sex", table).fit().params
        found |= {
            f"site c minus a, {when}": fitted["site[T.c]"],
            f"disease, {when}": fitted["sick"],
        }
    return pd.Series(found)


def summary(found: list[Outcome]) -> pd.DataFrame:
    rows = {}
    for name, own in pd.DataFrame(found, columns=["test", "p", "any"]).groupby("test", sort=False):
        low, high = binomtest(int(own["any"].sum()), len(own)).proportion_ci()
        rows[name] = {
            "p < 0.05": own["p"].mean(),
            "any found": own["any"].mean(),
            "from": low,
            "to": high,
        }
    return (100 * pd.DataFrame(rows).T).round(1)


if __name__ == "__main__":
    args = arguments(
        __doc__,
        shuffles={"type": int, "default": 300},
        results={"type": Path, "help": "IXI's derivatives; by default, the default models are run"},
    )
    if not args.results:
        participant(args.data / "ixi", args.work / "ixi")
    out, phenotypes = args.results or args.work / "ixi", Phenotypes(args.data / "ixi")
    scans = phenotypes.describe_all(finished_scans(phenotypes.root, out))
    results = [result for result in read_results(scans, out, (), []) if result.usable]
    study, rng = design_study(results, phenotypes, GroupOptions(), []), np.random.default_rng(0)
    sets = {each.name: each for each in result_sets_of(results, set())}
    rows = study.rows(sets["segmenter"], "person")
    covariates, volumes = (
        study.covariates.loc[rows.index],
        sets["segmenter"].measures["volume_mm3"][rows["row"]],
    )
    grading = sets["oasis1grading"]
    checks = {
        "volumes": (of_structures, volumes),
        "grades": (of_structures, grading.measures["grade"][rows["row"]]),
        "volumes after ComBat": (of_harmonised, volumes),
        "simulated visits": (of_rates, volumes),
        "maps": (of_voxels, voxelwise.read_blocks(grading, rows)[1]),
    }
    for title, (check, values) in checks.items():
        found = [
            each for _ in range(args.shuffles) for each in check(values, rows, covariates, rng)
        ]
        print(f"{title}, in percent", summary(found).to_string(), sep="\n", flush=True)
    effects = pd.DataFrame([after_combat(volumes, rows, covariates, rng) for _ in range(20)])
    print(effects.agg(["mean", "std"]).T.round(1).to_string())
