"""Named analyses, what is said at the top, and the cells of the wide table."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import braingrade
from bids_app.main import main
from braingrade.group.design.missing_codes import describe_missing_codes
from braingrade.group.gaps import said_once
from tests.browser import opened
from tests.helpers import MNI, anat, contents, dataset, table, voxels
from tests.made_up_results import Results
from tests.made_up_study import group


def people_of(count):
    return pd.DataFrame({
        "participant_id": [f"sub-{n:02d}" for n in range(count)],
        "diagnosis": np.resize(["CN", "AD"], count),
        "age": np.random.default_rng(0).integers(60, 85, count),
    })  # fmt: skip


def study(home, count=12, models=False, each=lambda number: {}):
    people, rng = people_of(count), np.random.default_rng(1)
    results = Results(home / "out", people)
    for number, name in enumerate(people["participant_id"]):
        own = [{"grades": rng.normal(size=133), "probability": 0.5}] if models else []
        results.add(name, rng.uniform(2900, 3100, 133), *own, **each(number))
    return people


def said(capsys):
    return " ".join(capsys.readouterr().err.split())


def test_analyses_stand_side_by_side_and_a_rerun_leaves_nothing_stale(tmp_path):
    people, folder = study(tmp_path, 4, models=True), tmp_path / "out/group"
    assert group(tmp_path, people, "--analysis", "a", "--covariates") == 0
    first = contents(folder / "a")
    assert {"figures/values.svg", f"{MNI}_desc-m_group-difference_statmap.json"} <= first.keys()
    assert 'href="../../sub-00.html"' in (folder / "a/report.html").read_text()
    unlabelled = people.drop(columns="diagnosis")
    assert group(tmp_path, unlabelled) == 0
    assert contents(folder / "a") == first
    unnamed = {name: sum_ for name, sum_ in contents(folder).items() if name[:2] != "a/"}
    (folder / "a/figures/mine.svg").write_text("edited by hand")
    assert group(tmp_path, unlabelled, "--analysis", "a") == 0
    assert contents(folder / "a").keys() == {*unnamed, "figures/mine.svg"} - {"review.html"}
    assert unnamed.items() <= contents(folder).items()


@pytest.mark.parametrize(
    "name", ["..", "../sub-00", "a/b", "qc.tsv", "", "Figures", "notes", "link", "TAKEN", "a\n"]
)
def test_a_name_cannot_lead_elsewhere_or_take_what_is_there(tmp_path, name):
    people, folder = study(tmp_path, 1), tmp_path / "out/group"
    for path in (folder / "notes/report.html", folder / "taken/analysis.json"):
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    (folder / "link").symlink_to(folder / "taken")
    before = contents(tmp_path / "out")
    assert group(tmp_path, people, "--analysis", name) == 64
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("sites", "options", "message", "is_tested"),
    [
        ("ab" * 6, [], "Site and diagnosis coincide", False),
        ("ab" * 6, ["--covariates", "age"], "may be due to site alone", True),
        ("ab" * 5 + "bb", [], "Site and diagnosis are confounded (Cramér's V = 0.85", True),
        ("aabb" * 3, [], None, True),
    ],
)
def test_confounding_is_said_first(tmp_path, capsys, sites, options, message, is_tested):
    people = study(tmp_path).assign(site=list(sites))
    assert group(tmp_path, people, "--no-figures", *options) == 0
    page = (tmp_path / "out/group/report.html").read_text()
    assert ('id="confounding"' in page.partition('id="verdict"')[0]) == bool(message)
    assert (message or "summed up") in said(capsys).split("warning:")[1 if message else -1]
    assert table(tmp_path / "out/group/statistics.tsv")["p"].notna().any() == is_tested


def test_a_site_that_has_one_class_to_itself_spares_the_other_pair(tmp_path, capsys):
    people = study(tmp_path).assign(diagnosis=["CN", "MCI", "AD"] * 4, site=[*"aca", *"bcb"] * 2)
    assert (
        group(tmp_path, people, "--classes", "CN", "MCI", "AD", "--harmonize", "--no-figures") == 0
    )
    found = table(tmp_path / "out/group/statistics.tsv").dropna(subset="p")
    assert set(found["contrast"]) == {"AD against CN"}
    assert "cannot be harmonised, since the sites coincide" in said(capsys)


def test_a_structure_that_no_one_has_is_listed_with_no_people(tmp_path):
    people, rng = people_of(4), np.random.default_rng(0)
    results = Results(tmp_path / "out", people)
    for name in people["participant_id"]:
        results.add(name, np.r_[np.nan, rng.uniform(2900, 3100, 132)])
    assert group(tmp_path, people, "--no-figures", "--covariates") == 0
    found = table(tmp_path / "out/group/statistics.tsv")[:2].fillna(-1)
    assert found[["controls", "patients"]].to_numpy().tolist() == [[0, 0], [2, 2]]
    assert (found["p"] > 0).tolist() == [False, True]


def test_a_note_that_holds_for_several_models_is_said_once():
    notes = ["a: too few.", "Without results (1): sub-1.", "b: too few.", "b: no voxel."]
    assert said_once(notes, ["a", "b"]) == ["a, b: too few.", notes[1], notes[3]]


def test_two_recipes_are_named_and_adjusted_for(tmp_path, capsys):
    people = study(tmp_path, each=lambda number: {"recipe": "ants" if number < 4 else "fast"})
    assert group(tmp_path, people, "--no-figures") == 0
    assert "8 with --preproc fast and 4 with --preproc ants" in said(capsys)
    record = json.loads((tmp_path / "out/group/statistics.json").read_text())
    assert record["Covariates"] == ["age", "preprocessing"]


def test_the_list_goes_by_verdict_and_score_and_the_charts_say_what_they_lack(tmp_path):
    def quality(number):
        measures = {
            "QualityScore": [70, 90, 40, 95][number % 4],
            "TemplateCorrelation": number / 20,
        }
        return {"measures": measures, "status": "warn" if number == 3 else "pass"}

    people = study(tmp_path, models=True, each=quality)
    people.loc[2, "diagnosis"] = "<b>FTD"
    path = anat(tmp_path / "out", "05", "seg-braincolor_desc-m_grades.tsv")
    table(path).assign(grade=[np.nan, *[0.1] * 132]).to_csv(
        path, sep="\t", index=False, na_rep="n/a"
    )
    assert group(tmp_path, people, "--no-figures") == 0
    assert table(tmp_path / "out/group/qc.tsv")["QualityScore"][:5].tolist() == [95, 40, 40, 40, 70]
    with opened(tmp_path / "out/group/report.html") as page:
        order = page.locator("#scans tbody a").all_inner_texts()
        assert order[:5] == ["sub-03", "sub-02", "sub-06", "sub-10", "sub-00"]
        assert "<b>FTD" in page.locator("#scans tbody tr").nth(1).inner_text()
        text = page.inner_text("main")
        assert "The PCA shows 11 of 12 scans" in text
        assert "the 10 with the smallest p" in text
        assert page.locator("details a[href='statistics.tsv']").count()


def test_the_datasets_cells_stay_text(tmp_path):
    cells = {
        "Record No.": ["007", "1E5", "3-4"],
        "=note": ["=1+1", 'a,"b"', "@x"],
        "QC": ["good", "é", None],
        "dose": ["1,5", "-1e-3", "+2"],
    }
    assert group(tmp_path, study(tmp_path, 3).assign(**cells), "--no-figures") == 0

    def read(name, **options):
        with (tmp_path / "out/group" / name).open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream, **options))
        return [[row[c] for row in rows] for c in ("record_no", "note", "dataset_qc", "dose", "qc")]

    notes, rest = ["'=1+1", 'a,"b"', "'@x"], [["1.5", "-0.001", "2"], ["pass"] * 3]
    assert read("wide.tsv", delimiter="\t") == [
        cells["Record No."],
        notes,
        ["good", "é", "n/a"],
        *rest,
    ]
    assert read("wide.csv") == [["'007", "'1E5", "'3-4"], notes, ["good", "é", ""], *rest]


def normed_study(home, norms, record=lambda number: {}):
    """Both default models, and a z of -1.5. Only the maps made with the norms "a" are 1."""
    people, rng = people_of(len(norms)), np.random.default_rng(0)
    results = Results(home / "out", people)
    for number, (person, own) in enumerate(zip(people.itertuples(), norms, strict=True)):
        grading = {"model": "oasis1grading", "grades": rng.normal(size=133), "probability": 0.4}
        lifespan = {"model": "lifespan", "grades": rng.normal(size=133), "probability": 0.7}
        lifespan |= {"norms": own, "level": 1 if own == "a" else -1}
        made = {"NormsSha256": own, "Age": person.age, "Sex": "F"} | record(number)
        volumes = rng.uniform(2900, 3100, 133)
        results.add(person.participant_id, volumes, grading, lifespan, z=-1.5, record=made)
    return people.assign(sex="F")


def assert_normed(folder, expected):
    """Which scans have z-scores, centiles and lifespan's results. The rest is never lost."""
    wide, structures = table(folder / "wide.tsv"), table(folder / "structures.tsv")
    values = {"volume_z_left_amygdala": -1.5, "volume_centile_left_amygdala": 6.7,
              "volume_z_ventricles": -1.5, "volume_centile_ventricles": 6.7,
              "lifespan_probability": 0.7}  # fmt: skip
    for column, value in values.items():
        np.testing.assert_array_equal(wide[column], np.where(expected, value, np.nan))
    assert wide["lifespan_grade_left_amygdala"].notna().tolist() == expected
    assert wide[["volume_mm3_ventricles", "oasis1grading_mean_grade"]].notna().all(axis=None)
    own = structures.query("model == 'lifespan' and name == 'Left Amygdala'")
    for column in ("volume_z", "volume_centile", "grade"):
        assert own[column].notna().tolist() == expected
    listed = table(folder / "predictions.tsv").query("model == 'lifespan'")
    assert listed["probability"].notna().tolist() == expected


def test_what_other_norms_gave_is_not_pooled(tmp_path, capsys):
    people, folder = normed_study(tmp_path, "bbaaaaa"), tmp_path / "out/group"
    assert group(tmp_path, people, "--no-figures", "--covariates") == 0
    assert_normed(folder, [False] * 2 + [True] * 5)
    tested = table(folder / "statistics.tsv").groupby("model", sort=False)["people"].max()
    assert list(tested.items()) == [("oasis1grading", 7), ("lifespan", 5), ("segmenter", 7)]
    assert np.nanmin(voxels(folder / f"{MNI}_desc-lifespan_group-controls_statmap.nii.gz")) == 1
    assert "2 scans have results of lifespan from other norms than the other 5" in said(capsys)


def test_z_scores_for_another_age_or_sex_are_left_out(tmp_path, capsys):
    people = normed_study(tmp_path, "aaa").assign(sex=["F", "F", "M"], diagnosis=None)
    people.loc[1, "age"] += 5
    assert group(tmp_path, people, "--no-figures") == 0
    assert_normed(tmp_path / "out/group", [True, False, False])
    assert "2 scans, such as sub-01, were compared with norms for another age" in said(capsys)


def test_an_estimated_head_size_is_marked(tmp_path, capsys):
    people = normed_study(tmp_path, "aaa", lambda number: {"CavityIsEstimated": number == 1})
    assert group(tmp_path, people.assign(diagnosis=None), "--no-figures") == 0
    assert table(tmp_path / "out/group/wide.tsv")["icv_estimated"].tolist() == [False, True, False]
    assert "estimated for 1 cut or stripped scans, and measured for 2" in said(capsys)


@pytest.mark.parametrize(
    ("values", "named"),
    [([29, 12, -4, 30], "-4"), ([29, 12, 88, 99], "88 or 99"), ([71, 88, 95, 80], None),
     ([-1, -0.5, 2, 3], None)],
)  # fmt: skip
def test_a_code_for_a_missing_value_is_named(values, named):
    notes = list(describe_missing_codes(pd.DataFrame({"mmse": values, "sex": "F"})))
    assert [f"have {named} as their mmse" in note for note in notes] == ([True] if named else [])


def followed(home, visits, model):
    """Everyone loses 3% from their first scan to their second."""
    results = Results(home / "out")
    for row in visits.itertuples():
        later = row.session_id == "ses-b"
        own = model | {"probability": 0.5 - 0.1 * later, "grades": np.full(133, -0.1 * later)}
        volumes = np.full(133, 1000 - 30.0 * later)
        results.add(f"{row.participant_id}_{row.session_id}", volumes, own)
    dataset(home / "in", participants=visits.to_csv(sep="\t", index=False))
    options = braingrade.GroupOptions(figures=False)
    return lambda: braingrade.summarise_group(
        braingrade.Phenotypes(home / "in"), home / "out", options
    )


VISITS = pd.DataFrame({
    "participant_id": np.repeat(["sub-1", "sub-2", "sub-3"], 2),
    "session_id": ["ses-a", "ses-b"] * 3,
    "scan_date": ["2020-01-01", "2024-01-01"] * 2 + [None] * 2,
    "site": [*"aaabaa"],
})  # fmt: skip


def test_change_needs_a_time_and_one_scanner(tmp_path):
    found = followed(tmp_path, VISITS, {"classifier": "without_age"})()
    assert found["wide"]["years_from_baseline"].fillna(-1).tolist() == [0, 4, 0, 4, -1, -1]
    changes = found["changes"].set_index("measure")
    assert set(changes["participant_id"]) == {"sub-1"}
    percent = changes["percent_per_year"]["hippocampal_mm3"]
    assert percent == pytest.approx(100 * (0.97**0.25 - 1), abs=1e-4)
    assert changes["change_per_year"]["probability"] == pytest.approx(-0.025)
    notes = " ".join(json.loads((tmp_path / "out/group/analysis.json").read_text())["Notes"])
    assert "2 scans of people with several visits have no time" in notes
    assert "1 scans have another site" in notes


def test_a_model_that_reads_norms_for_the_age_shows_no_change(tmp_path):
    found = followed(tmp_path, VISITS, {"classifier": "without_age", "norms": "a"})()
    assert set(found["changes"]["model"]) == {"segmenter"}
    assert found["wide"]["m_grade_left_hippocampus"].tolist() == [0, -0.1] * 3


def test_someone_whose_class_changes_is_compared_once_and_followed_throughout(tmp_path):
    visits = VISITS.assign(diagnosis=["CN", "AD", None, "AD", "CN", "CN"], site="a")
    wide = followed(tmp_path, visits, {})()["wide"].astype(object).fillna("")
    assert wide["predictor"].tolist() == ["CN", "", "", "AD", "CN", "CN"]
    assert wide["baseline_predictor"].tolist() == ["CN", "CN", "", "AD", "CN", "CN"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["group", "--classes", "CN"], "--classes takes two"),
        (["train", "--model-out", "m", "--classes", "CN", "MCI", "AD"], "--classes takes two"),
        (["group", "--permutations", "10"], "needs --voxelwise"),
        (["participant", "--harmonize"], "belongs to the group level"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, capsys, options, message):
    with pytest.raises(SystemExit, match="64"):
        main([str(tmp_path), str(tmp_path / "out"), *options])
    assert message in said(capsys)


def test_harmonising_needs_sites(tmp_path, capsys):
    assert group(tmp_path, study(tmp_path, 2), "--harmonize") == 64
    assert "needs two sites" in said(capsys)
