import pytest
from hypothesis import given
from hypothesis import strategies as st

from braingrade import Labelling, Phenotypes, Scan, label_scans
from braingrade.cohort.ages import parse_age
from braingrade.cohort.progression import progression
from braingrade.runtime.errors import CohortError, TableError
from tests.helpers import anat, dataset

CLEAN = "participant_id\tage\tsex\tdiagnosis\nsub-01\t72.5\tF\tAD\nsub-02\tn/a\tM\tCN\n"


def read(root, labels=("01", "02"), **labelling):
    phenotypes = Phenotypes(root)
    scans = [phenotypes.describe(Scan(anat(root, label))) for label in labels]
    found, _ = label_scans(scans, phenotypes, Labelling(**labelling))
    return [(item.scan.age, item.scan.sex, item.is_patient) for item in found]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n") + "\t\t\t\n",
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("\n", "\t\t\n"),
        CLEAN.replace("age", "Age").replace("\tF", "\tfemale"),
        CLEAN.replace("AD\n", "AD\t\n"),
        "\t" + CLEAN.replace("\nsub", "\n0\tsub"),  # pandas' index
        CLEAN.replace("72.5", "7.25e+01").replace("AD", "\uff21\uff24"),
        CLEAN.replace("sis\n", "sis\tmmse\tMMSE\n").replace("AD\n", "AD\t20\t21\n"),
        CLEAN.replace("sub-", ""),
        CLEAN.replace("sub-0", ""),
        CLEAN.replace("n/a", "NA").replace("72.5", "72,5").replace("AD", "ad"),
        CLEAN.replace("72.5", '"72.5"'),
        CLEAN + "sub-01\t72.5\tF\tAD\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    root = dataset(tmp_path, "sub-01/anat/x", "sub-02/anat/x", participants=text)
    assert read(root) == [(72.5, "F", True), (None, "M", False)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("\t", ",").encode(), "tabs"),
        (bytes(range(256)), "not text"),
        ((CLEAN + "sub-01\t72.5\tF\tCN\n").encode(), "disagree on the diagnosis"),
        (CLEAN.replace("participant_id", "code").encode(), "no participant_id"),
        (CLEAN.replace("sex", "Diagnosis").encode(), "disagree on the diagnosis"),
        (CLEAN.replace("\tF", '\t"').replace("\tM", '\t"').encode(), "stray"),
        (CLEAN.replace("sex", "participant_id").encode(), "two ID columns"),
        (b"", "empty"),
    ],
)
def test_ambiguous_tables_name_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "participants.tsv").write_bytes(content)
    with pytest.raises(TableError, match=f"participants.tsv.*{cause}"):
        read(tmp_path)


def test_a_number_is_not_matched_when_two_folders_could_be_meant(tmp_path):
    root = dataset(tmp_path, "sub-1/x", "sub-01/x", participants="participant_id\tage\n1\t70\n")
    ages = [Phenotypes(root).describe(Scan(anat(root, label))).age for label in ("1", "01")]
    assert ages == [70, None]


@given(st.integers(0, 1200), st.sampled_from([".", ","]), st.sampled_from(["", "+", " y", "Y"]))
def test_ages_parse_back(tenths, point, ending):
    assert parse_age(f"{tenths // 10}{point}{tenths % 10}{ending}") == pytest.approx(tenths / 10)


@pytest.mark.parametrize("text", ["35-40", "730", "-3", "old", "1e2", "7 0"])
def test_an_unclear_age_is_a_problem_of_that_scan_alone(tmp_path, text):
    root = dataset(tmp_path, participants=f"participant_id\tage\nsub-a\t{text}\nsub-b\t70\n")
    bad, good = (Phenotypes(root).describe(Scan(anat(root, label))) for label in "ab")
    assert (bad.age, good.age, good.age_problem) == (None, 70, None)
    assert "participants.tsv" in bad.age_problem
    assert text in bad.age_problem


def test_the_most_specific_age_wins_in_its_own_units(tmp_path):
    root = dataset(tmp_path, "sub-a/ses-1/x", participants="participant_id\tage\nsub-a\t60\n")
    (root / "sub-a/sub-a_sessions.tsv").write_text("session_id\tage\nses-1\t738\nses-2\tn/a\n")
    (root / "sub-a/sub-a_sessions.json").write_text('{"age": {"Units": "months"}}')
    (root / "sub-a/ses-1/sub-a_ses-1_scans.tsv").write_text(
        "filename\tage\nanat/sub-a_ses-1_run-2_T1w.nii\t62\n"
    )
    names = ["sub-a_ses-2", "sub-a_ses-1_run-1", "sub-a_ses-1_run-2"]
    ages = [Phenotypes(root).describe(Scan(root / f"{name}_T1w.nii")).age for name in names]
    assert ages == [60, 61.5, 62]


def test_label_errors_list_what_there_is(tmp_path):
    root = dataset(tmp_path, participants=CLEAN)
    with pytest.raises(CohortError, match=r"'diagnosys'.*age, sex, diagnosis"):
        read(root, column="diagnosys")
    with pytest.raises(CohortError, match=r"'FTD'.*AD \(1\), CN \(1\)"):
        read(root, classes=("CN", "FTD"))


def test_a_table_of_ones_own_overrides_and_numbers_match_by_value(tmp_path):
    root = dataset(tmp_path, participants=CLEAN, own="participant_id\tdiagnosis\n01\t0.0\n02\t1\n")
    scans = [Scan(anat(root, label)) for label in ("01", "02")]
    found, _ = label_scans(
        scans, Phenotypes(root, root / "own.tsv"), Labelling(classes=("0", "1.0"))
    )
    assert [item.is_patient for item in found] == [False, True]


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ({0: "MCI", 12: "MCI", 36: "AD"}, "pMCI"),
        ({0: "LMCI", 6: "Dementia"}, "pMCI"),
        ({0: "MCI", 36: "MCI", 48: "AD"}, "sMCI"),
        ({0: "MCI", 24: "MCI"}, None),  # not followed for long enough
        ({0: "MCI", 24: "MCI", 48: "AD"}, None),  # may have converted on either side of 36
        ({0: "MCI", 12: "AD", 24: "MCI"}, None),
        ({0: "MCI", 12: "CN", 36: "MCI"}, None),
        ({0: "CN", 12: "AD"}, None),
    ],
)
def test_progression(course, expected):
    by_label = {f"M{month:03d}": {"dx": dx} for month, dx in course.items()}
    by_age = {f"v{m}": {"dx": dx, "age": str(70 + m / 12)} for m, dx in course.items()}
    assert progression(by_label, "M000", "dx") == expected
    assert progression(by_age, "v0", "dx") == expected


def test_clinica_tables_give_baseline_prognosis_labels(tmp_path):
    participants = "participant_id\tsex\tage_bl\nsub-ADNI1\tM\t70.2\nsub-ADNI2\tF\t75\n"
    root = dataset(tmp_path, "sub-ADNI1/x", "sub-ADNI2/x", participants=participants)
    for label, last in (("ADNI1", "AD"), ("ADNI2", "MCI")):
        rows = f"session_id\tdiagnosis\nses-M000\tMCI\nses-M018\tMCI\nses-M036\t{last}\n"
        (root / f"sub-{label}/sub-{label}_sessions.tsv").write_text(rows)
    phenotypes = Phenotypes(root)
    names = [f"sub-ADNI{n}_ses-M{m}_T1w.nii.gz" for n in (1, 2) for m in ("000", "018")]
    scans = [phenotypes.describe(Scan(root / name)) for name in names]
    assert [scan.age for scan in scans] == [70.2, 71.7, 75, 76.5]
    found, others = label_scans(scans, phenotypes, Labelling(classes=("sMCI", "pMCI")))
    assert [(item.scan.stem, item.is_patient) for item in found] == [
        ("sub-ADNI1_ses-M000", True),
        ("sub-ADNI2_ses-M000", False),
    ]
    assert others == {"MCI": 2}
    with pytest.raises(CohortError, match="pMCI"):
        label_scans(scans, phenotypes, Labelling(classes=("sMCI", "pMCI"), horizon_months=18))


def test_a_table_of_ones_own_defines_the_cohort(tmp_path):
    root = dataset(
        tmp_path,
        participants=CLEAN + "sub-03\t70\tF\tAD\n",
        own="participant_id\tdiagnosis\n01\tAD\n02\tCN\n",
    )
    scans = [Scan(anat(root, label)) for label in ("01", "02", "03")]
    found, others = label_scans(scans, Phenotypes(root, root / "own.tsv"), Labelling())
    assert ([item.scan.participant for item in found], others) == (["01", "02"], {"n/a": 1})


def test_one_persons_contradictory_or_broken_rows_leave_the_others_alone(tmp_path):
    root = dataset(
        tmp_path, "sub-b/x", participants="participant_id\tage\na\t60\na\t61\nb\t65\nc\t70\n"
    )
    (root / "sub-b/sub-b_sessions.tsv").write_text("session_id,age\n1,66\n")
    a, b, c = (Phenotypes(root).describe(Scan(anat(root, label))) for label in "abc")
    assert (a.age, b.age, c.age) == (None, None, 70)
    assert a.age_problem.startswith("participants.tsv: two rows or columns disagree on the age")
    assert b.age_problem.startswith("sub-b/sub-b_sessions.tsv does not separate")
