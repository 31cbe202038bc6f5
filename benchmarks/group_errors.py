"""How often does the group level find something in real people when their labels are shuffled?

The volumes are DLMUSE's of IXI at three scanners, and the maps are oasis1grading's. It also plants
a simulated site and disease in the volumes, and sees what ComBat leaves.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.stats import binomtest

from benchmarks.group_heads import oldest_heads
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
from recipes.lifespan.published import three_scanners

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
    """Every tenth block, with 99 permutations: p <= 0.05 then has a rate of 5%."""
    people = People.of(TWO, shuffled(rows, TWO, rng), covariates)
    [(_, _, p)] = voxelwise.permuted(blocks[:, ::10], people, 99, int(rng.integers(2**31)))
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
        fitted = smf.ols("y ~ sick + site + scanner + age + sex", table).fit().params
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


def real_volumes(data: Path) -> tuple[np.ndarray, pd.DataFrame, pd.DataFrame]:
    """The values, rows and covariates of those who have every structure."""
    people, regions = three_scanners(data / "tables")
    volumes = regions[:, : len(LABELS)]
    whole = (volumes > 0).all(1)
    people = people[whole].rename(columns={"participant_id": "person", "site": "scanner"})
    rows = people[["person"]].assign(row=range(len(people)), usable=True, years_from_baseline=0)
    return volumes[whole], rows, people[["age", "sex", "scanner"]]


def real_maps(data: Path, work: Path) -> tuple[np.ndarray, pd.DataFrame, pd.DataFrame]:
    (heads, out), phenotypes = oldest_heads(data, work), Phenotypes(data / "ixi")
    scans = [s for s in finished_scans(phenotypes.root, out) if s.stem in heads.index]
    results = [r for r in read_results(phenotypes.describe_all(scans), out, (), []) if r.usable]
    study = design_study(results, phenotypes, GroupOptions(), [])
    [grading] = [each for each in result_sets_of(results, set()) if each.name == "oasis1grading"]
    rows, blocks, _ = voxelwise.read_blocks(grading, study.rows(grading, "person"))
    return blocks, rows, study.covariates.loc[rows.index]


if __name__ == "__main__":
    args, rng = arguments(__doc__, shuffles={"type": int, "default": 200}), np.random.default_rng(0)
    volumes, maps = real_volumes(args.data), real_maps(args.data, args.work)
    checks = {
        "volumes": (of_structures, volumes),
        "volumes after ComBat": (of_harmonised, volumes),
        "simulated visits": (of_rates, volumes),
        "maps": (of_voxels, maps),
    }
    for title, (check, real) in checks.items():
        found = [each for _ in range(args.shuffles) for each in check(*real, rng)]
        print(f"{title} of {len(real[0])} people, in percent")
        print(summary(found).to_string(), flush=True)
    effects = pd.DataFrame([after_combat(*volumes, rng) for _ in range(20)])
    print(effects.agg(["mean", "std"]).T.round(1).to_string())
