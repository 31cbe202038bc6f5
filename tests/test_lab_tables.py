"""Tables as statistics programs and study databases export them, and scanners' names."""

import pytest

from bids_app.plain_images import plain_findings
from bids_app.strays import looks_like_t1w
from braingrade import Phenotypes, Scan

VISITS = ["sub-01/ses-pre/anat/sub-01_ses-pre_T1w.nii", "sub-01/ses-2/anat/sub-01_ses-2_T1w.nii"]
PEOPLE = [f"sub-{label}/anat/sub-{label}_T1w.nii" for label in ("01", "100")]


def described(root, images, text, name="labels.csv", **columns):
    for path in (root / image for image in images):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (root / name).write_text(text, encoding="utf-8")
    tables = Phenotypes(root, root / name if name == "labels.csv" else None, columns)
    return tables.describe_all([Scan(root / image) for image in images])


def ages(*args, **columns):
    return [scan.age for scan in described(*args, **columns)]


@pytest.mark.parametrize("one", ["1.0", "1.00", "1,00"])
def test_spss_writes_ids_and_codes_with_decimals(tmp_path, one):
    scans = described(tmp_path, PEOPLE, f"id;age;sex (1=m 2=f)\n{one};72;{one}\n100;#NULL!;2\n")
    assert [(s.age, s.sex, s.age_problem) for s in scans] == [(72, "M", None), (None, "F", None)]


@pytest.mark.parametrize(
    ("age", "sex"),
    [
        ("Âge (années)", "Sexe"),
        ("Edad (años)", "Sexo"),
        ("Età", "Sesso"),
        ("MRIage", "sex_code"),
        ("subjectage", "demo_sex"),
    ],
)
def test_headings(tmp_path, age, sex):
    scans = described(tmp_path, PEOPLE, f"id;{age};{sex}\n1;72;H\n100;60;F\n")
    assert [(scan.age, scan.sex) for scan in scans] == [(72, "M"), (60, "F")]


@pytest.mark.parametrize(
    "text",
    [
        "id,age\nsub-01_ses-pre,70\nsub-01_ses-2,74\n",
        "id,age\nsub-01_ses-pre_T1w.nii,70\nsub-01_ses-2_T1w.nii,74\n",
        "id,session,age\n1,pre_arm_1,70\n1,2_arm_1,74\n",
        "id,session,filename,age\n1,pre,sub-01_ses-pre_T1w.nii,70\n1,2,,74\n1,3,sub-01_T1w.nii,9\n",
    ],
)
def test_ways_to_name_a_session(tmp_path, text):
    assert ages(tmp_path, VISITS, text) == [70, 74]


def test_a_placeholder_date_gives_no_age(tmp_path):
    text = "id,session,age,date\n1,pre,60,1900-01-01\n1,2,,2015-01-01\n"
    first, later = described(tmp_path, VISITS, text)
    assert (first.age, later.age) == (60, None)
    assert "175 years" in later.age_problem


@pytest.mark.parametrize(
    "text",
    [
        "file,subject,age\na,P,70\nb,P,74\n",
        "file,subject,age\na.nii,P,70\nb.nii,P,74\n,Q,66\n",
        "file,age_bl,months\na.nii,70,0\nb.nii,70,48\n",
        "file,subject,age,date\na.nii,P,70,2010-01-01\nb.nii,P,,2014-01-01\n",
        "file,subject,age,date\na.nii,P,70,2010-01-01\nb.nii,P,70,2014-01-01\n",
        "file,PTID,VISCODE,AGE\n,P,bl,69\na.nii,P,m12,69\nb.nii,P,m60,69\n",
        "file,subject,age,date\na.nii,P,70,2010-01-01\nb.nii,Q,74,2010-01-01\n",
        "scan,id,age\n1,a,70\n1,b,74\n",
    ],
)
def test_a_persons_plain_images_are_their_visits(tmp_path, text):
    assert ages(tmp_path, ["a.nii", "b.nii"], text) == [70, 74]


def test_plain_images_without_times_share_the_baseline_age_aloud(tmp_path, caplog):
    text = "file,subject,age_bl\na.nii,P,70\nb.nii,P,70\n"
    assert ages(tmp_path, ["a.nii", "b.nii"], text) == [70, 70]
    assert "A later session has the age of another" in caplog.text


def test_a_participants_txt_that_is_no_table_stops_nothing(tmp_path, caplog):
    assert ages(tmp_path, PEOPLE, "sub-01\nsub-100\n", "participants.txt") == [None, None]
    assert "participants.txt has no participant_id column" in caplog.text


@pytest.mark.parametrize("name", ["sT1W_3D_TFE.nii", "anatT1.nii", "sub-01_acq-flair_t1.nii"])
def test_names_that_look_like_a_t1w(name):
    assert looks_like_t1w(name)


def test_a_plain_unit1_image_is_skipped(tmp_path):
    (tmp_path / "sub-01_UNIT1.nii").touch()
    assert [finding.action for finding in plain_findings(tmp_path)] == ["skip"]
