"""Each statistic of a simulated study, calculated again from wide.tsv alone."""

import json
import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from PIL import Image
from scipy import stats

from tests.helpers import ROOT, require, table
from tests.made_up_study import CLASSES, group, people_of, write_study

COVARIATES = "age + sex + site"
BY_CLASS = f"C(predictor, levels={CLASSES})"
HIPPOCAMPI = "volume_mm3_hippocampus"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    write_study(home, people := people_of(33, rng), rng)
    stages = "--analysis", "stages", "--classes", *CLASSES, "--harmonize", "--exclude", "32"
    assert group(home, people, *stages) == 0
    assert group(home, people, "--analysis", "mmse", "--label-column", "mmse", "--no-figures") == 0
    return home / "out/group"


def person_means(folder, columns):
    wide = table(folder / "wide.tsv").dropna(subset="predictor")
    how = dict.fromkeys(["age", *columns], "mean") | dict.fromkeys(
        ["sex", "site", "predictor"], "first"
    )
    return wide.groupby("person").agg(how)


def visits_of(folder, column):
    wide = (
        table(folder / "wide.tsv")
        .copy()
        .query("followed")
        .rename(columns={"years_from_baseline": "years"})
    )
    wide = wide.assign(y=np.log(wide[column]), age=wide.groupby("person")["age"].transform("min"))
    keys = ["person", "years", "age", "sex", "site", "baseline_predictor"]
    return wide.groupby(keys, as_index=False)["y"].mean().rename(columns={keys[-1]: "predictor"})


@pytest.mark.parametrize(
    "column",
    ["volume_mm3_left_hippocampus", "volume_pct_icc_ventricles", "m_grade_right_amygdala",
     "m_mean_grade", f"combat_{HIPPOCAMPI}"],
)  # fmt: skip
def test_three_classes_get_an_overall_test_and_every_pair(folder, column):
    found = table(folder / "stages/statistics.tsv").query("column == @column").set_index("contrast")
    people = person_means(folder / "stages", [column])
    fit = smf.ols(f"{column} ~ {BY_CLASS} + {COVARIATES}", people).fit()
    f, p, _ = fit.compare_f_test(smf.ols(f"{column} ~ {COVARIATES}", people).fit())
    assert found.loc["overall", ["f", "p", "people"]].tolist() == pytest.approx(
        [f, p, 32], rel=1e-5
    )
    for first, second in combinations(CLASSES, 2):
        fit = smf.ols(f"{column} ~ C(predictor, Treatment('{first}')) + {COVARIATES}", people).fit()
        [term] = [name for name in fit.params.index if name.endswith(f"[T.{second}]")]
        expected = [fit.params[term], *fit.conf_int().loc[term], fit.tvalues[term],
                    fit.pvalues[term], fit.params[term] / fit.mse_resid**0.5,
                    people[column][people["predictor"] == first].mean()]  # fmt: skip
        names = ["difference", "ci_low", "ci_high", "t", "p", "effect_size", "mean_controls"]
        row = found.loc[f"{second} against {first}", names]
        assert row.tolist() == pytest.approx(expected, rel=1e-5)


def test_pairs_share_a_false_discovery_rate_and_the_overall_test_has_its_own(folder):
    for name, kind in (("statistics", "contrast"), ("rates", "test")):
        found = table(folder / f"stages/{name}.tsv").query("measure == 'volume_mm3'")
        overall = found["contrast"] == "overall"
        families = found.groupby([overall, found[kind] == "rate"])
        assert sorted(families.size()) == ([133, 399] if name == "statistics" else [133, 399, 399])
        for _, rows in families:
            np.testing.assert_allclose(rows["q"], stats.false_discovery_control(rows["p"]), 1e-6)


def test_a_column_of_numbers_gets_a_slope(folder):
    row = table(folder / "mmse/statistics.tsv", "column").loc[HIPPOCAMPI]
    people = person_means(folder / "mmse", [HIPPOCAMPI])
    fit = smf.ols(f"{HIPPOCAMPI} ~ predictor + {COVARIATES}", people).fit()
    slope, size = fit.params["predictor"], people["predictor"].std() / fit.mse_resid**0.5
    assert row[["difference", "p", "effect_size"]].tolist() == pytest.approx(
        [slope, fit.pvalues["predictor"], slope * size], rel=1e-6
    )
    assert (row["contrast"], slope > 0, row["p"] < 0.05) == ("slope", True, True)


def test_each_persons_change_and_its_error_are_those_of_a_line_for_each(folder):
    found = table(folder / "stages/changes.tsv", "participant_id").query("name == 'Hippocampus'")
    fit = smf.ols("y ~ 0 + person + person:years", visits_of(folder / "stages", HIPPOCAMPI)).fit()
    terms = [f"person[{person}]:years" for person in found.index]
    assert (len(terms), set(found["df"])) == (24, {fit.df_resid})
    growth = np.exp(fit.params[terms])
    np.testing.assert_allclose(found["percent_per_year"], 100 * (growth - 1), atol=1e-5)
    np.testing.assert_allclose(found["percent_se"], 100 * growth * fit.bse[terms], atol=1e-5)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("analysis", "predictor", "contrast", "term"),
    [("stages", BY_CLASS, "AD against CN", "[T.AD]"), ("mmse", "predictor", "slope", "predictor")],
)
def test_rates_are_those_of_the_mixed_model_of_statsmodels(
    folder, analysis, predictor, contrast, term
):
    visits = visits_of(folder / analysis, HIPPOCAMPI).eval("y = 100 * y")
    formula = f"y ~ years * ({predictor} + {COVARIATES})"
    fit = smf.mixedlm(formula, visits, groups="person", re_formula="~years").fit(method="powell")
    [term] = [n for n in fit.fe_params.index if n.startswith("years:") and n.endswith(term)]
    rates = table(folder / analysis / "rates.tsv", "contrast").query("name == 'Hippocampus'")
    row = rates.loc[contrast]
    assert row["rate"] == pytest.approx(100 * np.expm1(fit.params[term] / 100), rel=2e-3)
    # Its errors come from the Hessian of all parameters, and so differ a little.
    assert row["t"] == pytest.approx(fit.tvalues[term], rel=0.02)
    assert row["df"] == 24 - (len(fit.fe_params) // 2)
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(row["t"]), row["df"]), rel=1e-5)


def test_the_simulated_rates_are_found_and_none_comes_from_the_age(folder):
    rates = table(folder / "stages/rates.tsv", "contrast").query("name == 'Hippocampus'")
    assert rates.loc[CLASSES, "rate"].tolist() == pytest.approx([0, -2, -4], abs=0.4)
    for name in ("changes", "rates"):
        assert "probability" not in set(table(folder / f"stages/{name}.tsv")["measure"])
    assert (
        "No change is given for this model's probability"
        in (folder / "stages/report.html").read_text()
    )


def test_combat_removes_the_simulated_site_effect_and_keeps_the_disease(folder):
    effects = {}
    for column in (HIPPOCAMPI, f"combat_{HIPPOCAMPI}"):
        people = person_means(folder / "stages", [column])
        fit = smf.ols(f"np.log({column}) ~ {BY_CLASS} + {COVARIATES}", people).fit()
        effects[column] = fit.params["site[T.c]"], fit.params[f"{BY_CLASS}[T.AD]"]
    (site, disease), (site_after, disease_after) = effects.values()
    assert (site, site_after) == (pytest.approx(-0.16, abs=0.04), pytest.approx(0, abs=0.03))
    assert (disease < -0.15, disease_after) == (True, pytest.approx(disease, abs=0.01))


def test_the_sample_is_described_at_baseline(folder):
    found = table(folder / "stages/sample.tsv").query("group == 'AD'")
    wide = table(folder / "stages/wide.tsv").query("predictor == 'AD' and years_from_baseline == 0")
    age = found.set_index("variable").loc["age", ["people", "mean", "sd"]]
    assert age.tolist() == pytest.approx([10, wide["age"].mean(), wide["age"].std()], abs=1e-4)
    assert found.set_index("level").loc["F", "people"] == (wide["sex"] == "F").sum()


def test_the_wide_table_has_every_scan_and_explains_every_column(folder):
    wide = table(folder / "stages/wide.tsv", "source")
    explained = json.loads((folder / "stages/wide.json").read_text()).keys()
    assert explained == {"source", *wide, "BraingradeVersion"}
    assert all(re.fullmatch(r"[A-Za-z]\w{0,63}", name) for name in wide)
    row = wide.loc["sub-32/ses-M030/anat/sub-32_ses-M030_run-1_T1w.nii.gz"]
    own = table(next(folder.parent.glob("sub-32/ses-M030/anat/*morph.tsv")), "name")["volume_mm3"]
    assert (row["excluded"], row["years_from_baseline"], row["diagnosis"]) == (True, 2.5, "AD")
    assert row["volume_mm3_left_hippocampus"] == own["Left Hippocampus"]
    assert row["icv_mm3"] == pytest.approx(own.sum())
    assert pd.isna(row["predictor"])
    as_csv = pd.read_csv(folder / "stages/wide.csv", index_col="source")
    pd.testing.assert_frame_equal(as_csv.drop(columns="site"), wide.drop(columns="site"))


def test_figures_have_a_journals_size_and_their_tables(folder):
    figures = {path.stem: path for path in (folder / "stages/figures").glob("*.svg")}
    assert {"values", "roc", "m_effects", "segmenter_rates", "segmenter_sites"} <= figures.keys()
    for path in figures.values():
        mm = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt")) * 25.4 / 72
        assert round(mm) in (89, 183)
        assert Image.open(path.with_suffix(".png")).width == pytest.approx(mm / 25.4 * 300, abs=1)
        explained = json.loads(path.with_suffix(".json").read_text())
        assert {*table(path.with_suffix(".tsv")), "Caption"} <= explained.keys()
    shown = table(figures["values"].with_suffix(".tsv"), "person").query("column == @HIPPOCAMPI")
    expected = person_means(folder / "stages", [HIPPOCAMPI])[HIPPOCAMPI]
    np.testing.assert_allclose(shown["value"], expected[shown.index])
    assert ">Left Hippocampus<" in figures["m_effects"].read_text()


def test_the_r_lines_of_the_docs_give_the_same(folder):
    require(shutil.which("Rscript"), "R is not installed")
    lines = "\n".join(
        re.findall(r"```r\n(.*?)```", (ROOT / "docs/group.md").read_text(), re.DOTALL)
    )
    wanted = (
        'drop1(fit, test = "F")["predictor", "F value"], coef(summary(fit))["predictorAD", 4], '
        '100 * expm1(coef(lines)[["personsub-00:years"]]), '
        'summary(mixed)$tTable["years:predictorAD", c(1, 4)]'
    )
    script = f'{lines}\ncat("\\n", format(c({wanted}), digits = 10))'
    said = subprocess.check_output(["Rscript", "-"], input=script, text=True, cwd=folder / "stages")
    f, p, percent, rate, t = map(float, said.splitlines()[-1].split())
    found, changes, rates = (
        table(folder / f"stages/{name}.tsv", index).query("column == @HIPPOCAMPI and name.notna()")
        for name, index in (
            ("statistics", "contrast"),
            ("changes", "participant_id"),
            ("rates", "contrast"),
        )
    )
    assert [f, p] == pytest.approx([found["f"]["overall"], found["p"]["AD against CN"]], rel=1e-6)
    assert percent == pytest.approx(changes["percent_per_year"]["sub-00"], abs=1e-5)
    row = rates.loc["AD against CN"]
    assert [100 * np.expm1(rate), t] == pytest.approx([row["rate"], row["t"]], rel=1e-4)
