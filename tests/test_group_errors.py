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
    people = people_of(15, rng := np.random.default_rng(0))
    results, blocks = Results(tmp_path / "out", people), rng.normal(size=(15, 4, 4, 4))
    blocks[people["diagnosis"] == "AD", 0, 1, 2] += 10
    values = torch.full((181, 217, 181), torch.nan)
    for name, own in zip(people["participant_id"], blocks, strict=True):
        results.add(
            name, np.full(133, np.nan), {"grades": rng.normal(size=133), "probability": 0.5}
        )
        values[60:72, 90:102, 30:42] = torch.from_numpy(np.kron(own, np.ones((3, 3, 3))))
        [path] = (tmp_path / "out" / name).glob("anat/*statmap.nii.gz")
        write_image(path, values, json.loads(path.with_name(path.name[:-6] + "json").read_text()))
    options = "--classes", *CLASSES, "--covariates", "age", "--voxelwise", "--permutations", "500"
    assert group(tmp_path, people, *options, "--no-figures") == 0
    for first, second in (("CN", "AD"), ("MCI", "AD"), ("CN", "MCI")):
        start = tmp_path / f"out/group/{MNI}_desc-m_contrast-{second}vs{first}"
        t, p = (voxels(f"{start}_stat-{name}_statmap.nii.gz") for name in "tp")
        formula = f"y ~ C(diagnosis, Treatment('{first}')) + age"
        fit = smf.ols(formula, people.assign(y=blocks[:, 3, 0, 1])).fit()
        assert t[70, 90, 35] == pytest.approx(fit.tvalues.filter(like=f"T.{second}").item(), 1e-4)
        assert np.isfinite(t).sum() == 12**3
        assert (p < 0.05).sum() == (p[60:63, 93:96, 36:39] < 0.05).sum() == 27 * (second == "AD")
    peak = table(tmp_path / "out/group/voxelwise.tsv", "contrast").loc["AD against CN"]
    assert peak[["x", "y", "z", "significant_mm3"]].tolist() == [-29, -32, -35, 27]
