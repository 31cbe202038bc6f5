"""With shuffled labels, things are found at the nominal rate; and the voxel-wise maps."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from scipy.stats import binomtest

from benchmarks import group_errors
from braingrade.derivatives.images import write_image
from braingrade.group.fitting.permutation import permutation_test
from tests.helpers import MNI, table, voxels
from tests.made_up_results import Results
from tests.made_up_study import CLASSES, group, people_of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "columns"),
    [(group_errors.of_structures, 20), (group_errors.of_rates, 30), (group_errors.of_voxels, 500)],
)
def test_shuffled_labels_find_something_one_time_in_twenty(check, columns):
    rng = np.random.default_rng(0)
    people = people_of(60, rng)
    rows = pd.DataFrame({"person": people["participant_id"], "row": people.index})
    covariates = people[["age", "sex", "site"]].astype({"age": float})
    shared = rng.normal(0, 0.03, (60, 1)) - 0.01 * people[["age"]].to_numpy()
    values = np.exp(8 + shared + rng.normal(0, 0.1, (60, columns)))
    found = [each for _ in range(300) for each in check(values, rows, covariates, rng)]
    for name, own in pd.DataFrame(found).groupby(0):
        assert binomtest(int(own[2].sum()), len(own), 0.05).pvalue > 0.005, name


def test_voxels_have_the_t_of_least_squares_and_only_the_planted_ones_are_found(tmp_path):
    """The last person's map is empty, which must not cost the others theirs."""
    everyone = people_of(16, rng := np.random.default_rng(0))
    people, results = everyone[:15], Results(tmp_path / "out", everyone)
    blocks = rng.normal(size=(16, 4, 4, 4))
    blocks[everyone["diagnosis"] == "AD", 0, 1, 2] += 10
    blocks[15] = np.nan
    values = torch.full((181, 217, 181), torch.nan)
    for name, own in zip(everyone["participant_id"], blocks, strict=True):
        grades = np.resize(own, 133)
        results.add(name, np.full(133, np.nan), {"grades": grades, "probability": 0.5})
        values[60:72, 90:102, 30:42] = torch.from_numpy(np.kron(own, np.ones((3, 3, 3))))
        [path] = (tmp_path / "out" / name).glob("anat/*statmap.nii.gz")
        write_image(path, values, json.loads(path.with_name(path.name[:-6] + "json").read_text()))
    options = "--classes", *CLASSES, "--covariates", "age", "--voxelwise", "--permutations", "500"
    assert group(tmp_path, everyone, *options, "--no-figures") == 0
    for first, second in (("CN", "AD"), ("MCI", "AD"), ("CN", "MCI")):
        start = tmp_path / f"out/group/{MNI}_desc-m_contrast-{second}vs{first}"
        t, p = (voxels(f"{start}_stat-{name}_statmap.nii.gz") for name in "tp")
        formula = f"y ~ C(diagnosis, Treatment('{first}')) + age"
        fit = smf.ols(formula, people.assign(y=blocks[:15, 3, 0, 1])).fit()
        assert t[70, 90, 35] == pytest.approx(fit.tvalues.filter(like=f"T.{second}").item(), 1e-4)
        assert np.isfinite(t).sum() == 12**3
        assert (p < 0.05).sum() == (p[60:63, 93:96, 36:39] < 0.05).sum() == 27 * (second == "AD")
    peak = table(tmp_path / "out/group/voxelwise.tsv", "contrast").loc["AD against CN"]
    assert peak[["x", "y", "z", "significant_mm3"]].tolist() == [-29, -32, -35, 27]


@pytest.mark.parametrize("covariates", [0, 3])
def test_permuted_t_and_p_are_nilearns(covariates):
    from nilearn.mass_univariate import permuted_ols

    rng = np.random.default_rng(0)
    tested, others = np.arange(24.0) % 2, rng.normal(size=(24, covariates))
    values = rng.normal(size=(24, 2500)) + 3 * others.sum(1, keepdims=True)
    values[:, -30:] += np.outer(tested, np.linspace(-3, 3, 30))
    t, p = permutation_test(values, tested, others, 1950, seed=1)
    confounds = others if covariates else None
    expected = permuted_ols(tested[:, None], values, confounds, n_perm=1950, random_state=1)
    np.testing.assert_allclose(t, expected["t"][0], atol=1e-6)
    np.testing.assert_allclose(p, 10 ** -expected["logp_max_t"][0], atol=0.05)
    assert ((p > 0.05) & (p < 0.95)).sum() > 3


@pytest.mark.parametrize(("each", "splits"), [(2, 3), (3, 10), (4, 35)])
def test_no_p_is_smaller_than_a_small_group_allows(each, splits):
    tested = np.repeat([0.0, 1.0], each)
    for seed in range(10):
        values = np.random.default_rng(seed).normal(size=(2 * each, 50))
        values[:, 0] += 300 * tested
        p = permutation_test(values, tested, np.zeros((2 * each, 0)), 4000, seed)[1]
        assert p[0] > 0.7 / splits
