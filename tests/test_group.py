"""The group level on made-up results, against statsmodels and scikit-learn called directly."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.decomposition import PCA
from statsmodels.stats.multitest import multipletests

import braingrade
from bids_app.main import main
from bids_app.selection import excluded
from braingrade.segmentation.labels import LABELS
from tests.browser import opened
from tests.helpers import MNI, dataset, table, voxels
from tests.made_up_results import GRADED_BOX, Results

COUNT, HIPPOCAMPUS = 40, LABELS.index(48)
MARKUP = "=CMD()<script>console.error(1)</script>"


def model(rng, sick, **more):
    grades = rng.normal(0, 0.2, 133) + 0.6 * sick * (np.arange(133) == HIPPOCAMPUS)
    probability = round(expit(rng.normal(sick - 0.5)), 4)
    return {"grades": grades, "probability": probability, "level": sick - 0.5} | more


def volumes(rng, sick):
    return rng.uniform(2900, 3100, 133) - 900 * sick * (np.arange(133) == HIPPOCAMPUS)


def group(home, people, *options):
    dataset(home / "in", participants=people.to_csv(sep="\t", index=False))
    return main([str(home / "in"), str(home / "out"), "group", "--no-figures", *options])


def cohort(count, rng):
    return pd.DataFrame({
        "participant_id": [f"sub-{n:02d}" for n in range(count)],
        "diagnosis": np.resize(["CN", "AD"], count),
        "age": rng.integers(60, 88, count),
        "sex": rng.choice(["F", "M"], count),
        "site": np.resize(["a", "A", MARKUP, MARKUP], count),
        "education": rng.integers(8, 20, count),
    })  # fmt: skip


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """Two models that are a little alike, and one failed and one excluded scan."""
    home, rng = tmp_path_factory.mktemp("group"), np.random.default_rng(0)
    people = cohort(COUNT + 2, rng)
    results, made = Results(home / "out", people), []
    for name, sick in zip(people["participant_id"][:-1], people["diagnosis"] == "AD", strict=False):
        own = model(rng, sick)
        rare = expit(logit(own["probability"]) + logit(0.001))
        other = own | {"model": "other", "probability": rare, "prevalence": 0.001}
        other["grades"] = own["grades"] + rng.normal(0, 0.2, 133)
        made.append(own | {"other": other["grades"], "volumes": volumes(rng, sick)})
        results.add(name, made[-1]["volumes"], own, other)
    results.add("sub-41", None, status="fail", reasons=[MARKUP])
    options = "--covariates", "age", "sex", "education", "--exclude", "40"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "umap", None)
        assert group(home, people, *options) == 0
    return home / "out/group", people[:COUNT].join(pd.DataFrame(made))


def test_statistics_are_those_of_statsmodels(done):
    folder, people = done
    found = table(folder / "statistics.tsv")
    for name, measure, column in (("m", "grade", "grades"), ("segmenter", "volume_mm3", "volumes")):
        rows = found[(found["model"] == name) & (found["measure"] == measure)]
        formula, term = "y ~ I(1 * (diagnosis == 'AD')) + age + sex + education", 2
        fits = [smf.ols(formula, people.assign(y=y)).fit() for y in np.stack(people[column]).T]
        p = [fit.pvalues.iloc[term] for fit in fits]
        np.testing.assert_allclose(rows["p"], p, rtol=1e-6)
        np.testing.assert_allclose(rows["q"], multipletests(p, method="fdr_bh")[1], rtol=1e-6)
        sizes = [fit.params.iloc[term] / fit.mse_resid**0.5 for fit in fits]
        np.testing.assert_allclose(rows["effect_size"], sizes, rtol=1e-6)
        assert rows.nsmallest(1, "q")["name"].item() == "Left Hippocampus"


@pytest.mark.parametrize("name", ["m", "other"])
def test_metrics_are_those_of_scikit_learn_at_even_odds(done, name):
    folder, people = done
    found = table(folder / "metrics.tsv").query("model == @name and predictor == 'model'")
    parts = {
        "all": people,
        "F": people.query("sex == 'F'"),
        "a": people.query("site in ('a', 'A')"),
    }
    for level, part in parts.items():
        own = found[found["level"] == level].set_index("metric")["value"]
        truth, probability = part["diagnosis"] == "AD", part["probability"]
        assert own["auc"] == pytest.approx(metrics.roc_auc_score(truth, probability), abs=1e-4)
        assert own["balanced_accuracy"] == pytest.approx(
            metrics.balanced_accuracy_score(truth, probability > 0.5), abs=1e-4
        )
    assert "age alone" in set(table(folder / "metrics.tsv")["predictor"])


def test_maps_embedding_connectivity_and_similarity(done):
    folder, people = done
    for name, level in (("controls", -0.5), ("patients", 0.5), ("difference", 1)):
        values = voxels(folder / f"{MNI}_desc-m_group-{name}_statmap.nii.gz")
        np.testing.assert_allclose(values[GRADED_BOX], level, atol=1e-5)
        assert np.isfinite(values).sum() == 1000
    grades, sick = np.stack(people["grades"]), people["diagnosis"] == "AD"
    embedded = json.loads((folder / "embedding.json").read_text())["Embeddings"]["m"]
    expected = metrics.silhouette_score(PCA(2).fit_transform(grades), sick)
    assert (embedded["Method"], embedded["Silhouette"]) == (
        "PCA",
        pytest.approx(expected, abs=1e-3),
    )
    cosines = metrics.pairwise.cosine_similarity(grades, np.stack(people["other"])).diagonal()
    np.testing.assert_allclose(table(folder / "similarity.tsv")["cosine"], cosines, atol=1e-4)
    shares = np.stack([100 * each / each.sum() for each in people["volumes"]])
    edges = np.abs(shares[:, :, None] - shares[:, None])
    first = table(folder / "connectivity.tsv").iloc[0]
    largest = (edges[sick].mean(0) - edges[~sick].mean(0)).max()
    assert first["edge_difference"] == pytest.approx(largest, abs=1e-5)
    assert "Left Hippocampus" in (first["name"], first["other_name"])


def test_every_scan_is_in_the_tables_and_every_column_is_explained(done):
    folder, people = done
    qc = table(folder / "qc.tsv", "participant_id")
    assert (len(qc), qc.index[0], qc.loc["sub-40", "excluded"]) == (42, "sub-41", True)
    assert qc["reasons"].iloc[0] == f"'{MARKUP}"
    assert table(folder / "predictions.tsv", "participant_id").loc["sub-41", "qc"] == "fail"
    structures = table(folder / "structures.tsv")
    assert len(structures) == 133 * (2 * 41 + 1)
    own = structures.query("participant_id == 'sub-03' and model == 'other'")
    np.testing.assert_allclose(own["grade"], people["other"][3], atol=1e-9)
    np.testing.assert_allclose(own["volume_mm3"], people["volumes"][3])
    for path in folder.glob("*.tsv"):
        assert set(table(path)) <= json.loads(path.with_suffix(".json").read_text()).keys()


def test_the_report_keeps_markup_as_text_and_puts_the_worst_scan_first(done):
    with opened(done[0] / "report.html") as page:
        first = page.locator("#scans tbody tr").first
        assert MARKUP in first.inner_text()
        assert first.locator("a").get_attribute("href") == "../sub-41.html"
        assert f"site {MARKUP}" in page.inner_text("main")
        assert page.locator("script").count() == 1
        assert page.locator("svg[aria-label=ROC] polyline").count() == 2 * 3


def test_repeated_scans_count_once_and_give_the_change_per_year(tmp_path):
    people, means = cohort(12, rng := np.random.default_rng(1)), []
    results = Results(tmp_path / "out", people)
    for number, name in enumerate(people["participant_id"]):
        own, months = model(rng, number % 2), [0, 12, 30][: 1 + number % 3]
        for month in months:
            later = own | {"grades": own["grades"] + 0.1 * month / 12, "level": float(month > 0)}
            results.add(f"{name}_ses-M{month:03d}", volumes(rng, 0), later)
        means.append(own["grades"][5] + 0.1 * np.mean(months) / 12)
    assert group(tmp_path, people, "--covariates") == 0
    row = table(tmp_path / "out/group/statistics.tsv").iloc[5]
    expected = smf.ols("y ~ diagnosis", people.assign(y=means)).fit().pvalues.iloc[1]
    assert (row["controls"], row["patients"], row["p"]) == (6, 6, pytest.approx(expected))
    changes = table(tmp_path / "out/group/changes.tsv").query("measure == 'mean_grade'")
    assert changes["change_per_year"].tolist() == pytest.approx([0.1] * 8)
    controls = voxels(tmp_path / f"out/group/{MNI}_desc-m_group-controls_statmap.nii.gz")
    assert np.nanmean(controls) == pytest.approx((0 + 1 / 2 + 2 / 3) / 3, abs=1e-5)


def test_training_people_enter_out_of_fold_or_not_at_all_and_versions_stay_apart(tmp_path):
    people = cohort(20, rng := np.random.default_rng(2))
    results = Results(tmp_path / "out", people)
    for number, name in enumerate(people["participant_id"]):
        sick = number % 2
        right, wrong = ({"probability": 0.2 + 0.6 * value} for value in (sick, 1 - sick))
        models = [model(rng, sick, **right, in_training="true")]
        if number < 8:
            models.append(model(rng, sick, **wrong, model="moof", in_training="false"))
        elif number >= 14:
            models = [model(rng, sick, **right, model_sha256="b" * 64)]
        results.add(f"{name}_ses-1", volumes(rng, 0), *models)
    results.add("sub-09_ses-2", volumes(rng, 0), model(rng, 1, probability=0.9))
    assert group(tmp_path, people) == 0
    auc = table(tmp_path / "out/group/metrics.tsv").query("metric == 'auc' and by == 'all'")
    assert auc[["value", "controls", "patients", "left_out_as_seen"]].to_numpy().tolist() == [
        [0, 4, 4, 6],
        [1, 3, 3, 0],
    ]
    maps = {path.name.split("_")[1] for path in (tmp_path / "out/group").glob("*.nii.gz")}
    assert maps == {"desc-mvaaaaaaaa", "desc-mvbbbbbbbb"}


def test_later_sessions_of_training_people_test_nothing_and_join_no_other_network(tmp_path, capsys):
    people = cohort(6, rng := np.random.default_rng(5))
    results = Results(tmp_path / "out", people)
    for number, name in enumerate(people["participant_id"]):
        own, fold = model(rng, number % 2), model(rng, number % 2, model="moof")
        first = own | {"in_training": "true"}, fold | {"in_training": "false"}
        results.add(f"{name}_ses-M000", volumes(rng, 0), *first)
        for years in (1, 2):
            later = own | {"grades": own["grades"] + 0.5 + 0.1 * years}
            results.add(f"{name}_ses-M0{12 * years}", volumes(rng, 0), later)
    assert group(tmp_path, people) == 0
    assert set(table(tmp_path / "out/group/metrics.tsv")["left_out_as_seen"]) == {0}
    changes = table(tmp_path / "out/group/changes.tsv").query("measure == 'mean_grade'")
    assert changes["change_per_year"].tolist() == pytest.approx([0.1] * 6)
    assert group(tmp_path, people, "--session-label", "M012") == 0
    assert "6 people were in its training" in capsys.readouterr().err
    assert table(tmp_path / "out/group/metrics.tsv").empty


def test_results_that_do_not_match_the_dataset_are_named_and_not_scored(tmp_path, capsys):
    people = cohort(9, rng := np.random.default_rng(6))
    results, names = Results(tmp_path / "out", people), people["participant_id"]
    for name in names[:6]:
        results.add(name, volumes(rng, 0), model(rng, 0))
    results.add("sub-06", volumes(rng, 0), model(rng, 0, model="other"))
    results.add("sub-07_ses-1", volumes(rng, 0), model(rng, 0), dataset="Another")
    dataset(tmp_path / "in", *(f"{name}/anat/{name}_T1w.nii" for name in names[1:]))
    people.loc[1, "age"] = 12
    assert group(tmp_path, people) == 0
    said = " ".join(capsys.readouterr().err.split())
    for note in ("Without results (2): sub-07, sub-08.", "dataset (2): sub-00, sub-07_ses-1.",
                 "1 scans come from 'Another'", "such as sub-01, were graded with another age",
                 "m: 1 of the 7 usable scans have no result"):  # fmt: skip
        assert note in said
    scored = table(tmp_path / "out/group/metrics.tsv").iloc[0]
    assert (scored["controls"], scored["patients"]) == (3, 2)


@pytest.mark.parametrize(
    "text",
    ["participant_id\tsession_id\nsub-00\tses-2\n", "sub-00_ses-2\n",
     "participant_id\tsource\nsub-00\tsub-00/ses-2/anat/sub-00_ses-2_T1w.nii.gz\n"],
)  # fmt: skip
def test_a_row_about_one_session_excludes_only_that(tmp_path, text):
    (tmp_path / "bad.tsv").write_text(text)
    sources = [f"sub-00/ses-{n}/anat/sub-00_ses-{n}_T1w.nii.gz" for n in (1, 2)]
    assert excluded(sources, [str(tmp_path / "bad.tsv")]) == {sources[1]}


def test_prognosis_is_scored_from_later_diagnoses(tmp_path):
    rng, results = np.random.default_rng(3), Results(tmp_path / "out")
    rows = []
    for number in range(8):
        later = "AD" if number % 2 else "MCI"
        rows += [(f"sub-{number}", "ses-M000", "MCI"), (f"sub-{number}", "ses-M036", later)]
        own = model(rng, 0, probability=0.2 + 0.6 * (number % 2))
        results.add(f"sub-{number}_ses-M000", volumes(rng, 0), own)
    visits = pd.DataFrame(rows, columns=["participant_id", "session_id", "diagnosis"])
    root = dataset(tmp_path / "in", participants=visits.to_csv(sep="\t", index=False))
    found = braingrade.summarise_group(braingrade.Phenotypes(root), tmp_path / "out")["metrics"]
    assert found.iloc[0][["contrast", "metric", "value"]].tolist() == [
        "pMCI against sMCI",
        "auc",
        1,
    ]


@pytest.mark.parametrize(
    ("count", "options", "code", "message"),
    [
        (0, [], 18, "holds no results"),
        (4, ["--label-column", "dx"], 64, "No table has a column 'dx'"),
        (4, ["--covariates", "height"], 64, "No table has a column 'height'"),
        (4, ["--classes", "CN", "FTD"], 64, "No scan has diagnosis 'FTD'"),
        (4, ["--covariates", "education"], 64, "mostly numbers, but one is 'twelve'"),
        (4, ["--covariates", "icv"], 64, "but one is '1,388'"),
        (4, ["--covariates", "etiv"], 64, "but one is '1 450,25'"),
        (4, ["--covariates", "diagnosis"], 0, "the covariates alone tell the groups apart"),
        (3, [], 0, "too small to compare. There are 2 CN and 1 AD"),
        (1, [], 0, "No groups are compared"),
    ],
)
def test_what_cannot_be_done_is_said(tmp_path, capsys, count, options, code, message):
    people = cohort(4, rng := np.random.default_rng(4)).assign(
        education=["8", "9,5", "10", "twelve"],
        icv=["985", "1,388", "1,402", "990"],
        etiv="1 450,25",
    )
    results = Results(tmp_path / "out", people)
    for name in people["participant_id"][:count]:
        results.add(name, volumes(rng, 0), model(rng, 0))
    assert group(tmp_path, people, *options) == code
    assert message in capsys.readouterr().err
    assert (tmp_path / "out/group/report.html").exists() == (code == 0)
