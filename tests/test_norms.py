"""Norms: a lab's own fit, a shift of the bundled ones, and the bundled ones themselves."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from braingrade.runtime.errors import CohortError
from braingrade.segmentation import labels as names
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.norm_fitting import fit_norms, shift_norms
from braingrade.segmentation.norms import SMALL_MM3, Subject, load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS

LEFT_HIPPOCAMPUS = names.LABELS.index(48)


def subjects(volumes, ages, sexes):
    return [Subject(*each) for each in zip(ages, sexes, volumes.sum(1), strict=True)]


def site(rng, count, factor=1.0, spread=1.0):
    """Simulated healthy people whose scanner makes every structure larger by a factor."""
    norms = load_norms(BUNDLED_NORMS)
    people = [Subject(rng.uniform(55, 90), "FM"[k % 2], 1.45e6) for k in range(count)]
    mean, sd = np.array([norms.expected(each) for each in people])[..., :133].swapaxes(0, 1)
    return factor * np.exp(mean + spread * sd * rng.normal(size=mean.shape)) - SMALL_MM3, people


def test_norms_give_the_z_score_of_a_direct_regression(tmp_path):
    rng = np.random.default_rng(0)
    ages, male = rng.uniform(30, 70, 300), rng.random(300) < 0.5
    volumes = 11_000 * np.exp(
        rng.normal(0, 0.1, (300, 133)) + rng.normal(0, 0.1, (300, 1)) - 0.004 * ages[:, None]
    )
    people = subjects(volumes, ages, ["FM"[int(m)] for m in male])
    fit_norms(volumes, people, "any").save(tmp_path / "norms.json")
    norms = load_norms(tmp_path / "norms.json")
    design = sm.add_constant(np.c_[ages, ages**2, male, np.log(volumes.sum(1))])
    direct = sm.OLS(np.log(volumes[:, 7]), design).fit()
    z = norms.z_scores(volumes[0], people[0])
    assert z[7] == pytest.approx(direct.resid[0] / np.sqrt(direct.scale), abs=0.03)
    assert np.isnan(norms.z_scores(volumes[0], Subject(73, "F", volumes[0].sum()))).all()


def test_norms_of_one_sex_say_nothing_about_the_other():
    rng = np.random.default_rng(0)
    volumes = 11_000 * np.exp(rng.normal(0, 0.1, (60, 133)))
    norms = fit_norms(volumes, subjects(volumes, rng.uniform(60, 70, 60), ["F"] * 60), "any")
    female, male = (norms.z_scores(volumes[0], Subject(65, s, volumes[0].sum())) for s in "FM")
    assert (np.abs(female).max() < 4, np.isnan(male).all()) == (True, True)


def test_composites_have_norms_of_their_own():
    """Two sides that vary together have the spread of one; the ICV is not adjusted for itself."""
    rng, ages = np.random.default_rng(0), np.linspace(50, 90, 2000)
    volumes = 1e4 * np.exp(rng.normal(0, 0.1, (2000, 1)) + rng.normal(0, 0.01, (2000, 133)))
    hippocampi = [names.LABELS.index(label) for label in names.HIPPOCAMPI]
    volumes[:, hippocampi] *= np.exp(rng.normal(0, 0.2, (2000, 1)))
    norms = fit_norms(volumes, subjects(volumes, ages, ["F", "M"] * 1000), "s")
    person = np.full(133, 1e4 * np.exp(0.1))
    person[hippocampi] *= np.exp(-0.4)
    z = norms.composite_z_scores(person, Subject(70, "F", person.sum()))
    found = dict(zip(COMPOSITES, z, strict=True))
    assert found["Hippocampus"] == pytest.approx(-2, abs=0.15)
    assert found["Intracranial volume"] == pytest.approx(1, abs=0.15)


def test_norms_of_format_two_give_their_own_formula(tmp_path):
    regions, path = 133 + len(COMPOSITES), tmp_path / "norms.json"
    content = {"coefficients": np.outer([8, -0.1, -0.01, 0.05, 0.8], np.ones(regions)).tolist(),
               "spread": [0.1] * regions, "ages": [70], "sexes": ["M"], "people": 50,
               "segmenter": "s", "composites": list(COMPOSITES), "format_version": 2}  # fmt: skip
    path.write_text(json.dumps(content))
    z = load_norms(path).z_scores(np.full(133, 2500.0), Subject(70, "M", 1.6e6, voxel_mm=2))
    usual = 8 - 0.2 - 0.04 + 0.025 + 0.8 * np.log(1.6 / 1.5)
    np.testing.assert_allclose(z, (np.log(2520) - usual) / 0.1)


def test_a_shift_takes_a_scanners_offset_out_of_new_people():
    rng, bundled = np.random.default_rng(0), load_norms(BUNDLED_NORMS)
    shifted = shift_norms(bundled, *site(rng, 40, factor=0.9, spread=0.7), "s")
    new = list(zip(*site(rng, 300, factor=0.9, spread=0.7), strict=True))
    before, after = (np.array([n.z_scores(*each) for each in new]) for n in (bundled, shifted))
    assert before[:, LEFT_HIPPOCAMPUS].mean() < -0.8
    assert after.mean() == pytest.approx(0, abs=0.05)
    assert before.std(0).mean() + 0.1 < after.std(0).mean() < 1
    assert shifted.ages == bundled.ages


def test_a_shift_leaves_what_too_few_controls_show_and_needs_twenty():
    rng, bundled = np.random.default_rng(0), load_norms(BUNDLED_NORMS)
    volumes, people = site(rng, 25, factor=0.9)
    volumes[5:, 0] = np.nan
    moved = shift_norms(bundled, volumes, people, "s").coefficients[0] - bundled.coefficients[0]
    assert (moved[0], np.median(moved[1:133])) == (0, pytest.approx(np.log(0.9), abs=0.02))
    with pytest.raises(CohortError, match="there are 19"):
        shift_norms(bundled, volumes[:19], people[:19], "s")


def test_the_bundled_norms_cover_ages_twenty_to_ninety_three():
    norms = load_norms(BUNDLED_NORMS)
    for age, sex in ((20, "F"), (57.5, None), (93, "M")):
        assert np.isfinite(norms.expected(Subject(age, sex, 1.4e6))).all()
    assert norms.composites == list(COMPOSITES)
    assert "18 to 93" in norms.objection(94, "F")


def test_the_bundled_hippocampus_shrinks_as_the_published_one(data):
    table = pd.read_csv(data / "tables/centiles_controls.tsv", sep="\t", index_col=[0, 1, 2, 3])
    published = table["centile_50"].sort_index()["Hippocampus_L", "all", "mm3_at_1430ml"]
    norms = load_norms(BUNDLED_NORMS)
    young, old = (norms.expected(Subject(a, None, 1.43e6))[0][LEFT_HIPPOCAMPUS] for a in (55, 90))
    assert old - young == pytest.approx(np.log(published[90] / published[55]), abs=0.05)
