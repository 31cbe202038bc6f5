"""Which age a scan gets, and when the user is asked."""

import pytest

from braingrade import Phenotypes, Scan
from braingrade.runtime.errors import TableError
from tests.helpers import dataset

PEOPLE, SESSIONS, LABELS = "participants.tsv", "sub-07/sub-07_sessions.tsv", "labels.tsv"
AT_61 = {PEOPLE: "participant_id|age sub-07|61"}


@pytest.fixture
def described(tmp_path):
    """Tables are written with | between cells, a space between rows and ~ for a space."""

    def described(tables, sessions=("",), person="07", **columns):
        folders = [[f"sub-{person}", *filter(None, [s and f"ses-{s}"])] for s in sessions]
        names = [f"{'/'.join(parts)}/anat/{'_'.join(parts)}_T1w.nii" for parts in folders]
        root = dataset(tmp_path, *names, *tables)
        for name, text in tables.items():
            (root / name).write_text(text.translate(str.maketrans("| ~", "\t\n ")))
        phenotypes = Phenotypes(root, root / LABELS if LABELS in tables else None, columns)
        return phenotypes.describe_all([Scan(root / name) for name in names])

    return described


def ages(scans):
    return pytest.approx([scan.age for scan in scans], abs=0.011)


@pytest.mark.parametrize(
    "heading",
    ["AgeMRI_W1", "Age~(years)", "age_at_scan", "AgeAtVisit", "ageatscan", "Alter", "AgeatEntry"],
)
def test_an_age_by_another_name(described, heading):
    assert ages(described({PEOPLE: f"participant_id|{heading}|age_onset 07|33|20"})) == [33]


@pytest.mark.parametrize("heading", ["stage", "language", "age_at_onset", "brain_age", "agent"])
def test_other_columns_are_no_ages(described, heading):
    assert described({PEOPLE: f"participant_id|{heading} 07|33"})[0].age is None


@pytest.mark.parametrize(
    "tables",
    [
        {"participants.csv": "participant_id,age sub-07,33"},
        {PEOPLE: "participant_id|sex 07|F", "participants.csv": "participant_id;age 7;33"},
        AT_61 | {"sub-07/sub-07_scans.tsv": "filename|age anat/sub-07_T1w.nii.gz|33"},
        AT_61 | {"sub-07/sub-07_scans.tsv": "filename|age func/sub-07_task-a_bold.nii|33"},
        {PEOPLE: "participant_id|age|age_at_mri 07|30|33"},
    ],
)
def test_an_age_in_another_place(described, tables):
    assert ages(described(tables)) == [33]


@pytest.mark.parametrize(
    ("sessions", "tables"),
    [
        (["01", "02"], {SESSIONS: "session_id|age 1|61 2|69"}),
        (["a", "b"], {SESSIONS: "session_id|age_at_session ses-a|61 ses-b|69"}),
        (["b", "a"], {SESSIONS: "session_id|acq_time a|2012-05-01T09:00:00 b|2004-05-01T09:00:00"}),
        (["a", "b"], {SESSIONS: "session_id|scan_date a|5/13/2004 b|5/13/2012"}),
        (["a", "b"], {SESSIONS: "session_id|months a|0 b|96"}),
        (["a", "b"], {SESSIONS: "session_id|days_from_baseline a|0 b|2922"}),
        (["a", "b"], {SESSIONS: "session_id|age|months a|61|6 b|n/a|102"}),
        (["a", "b"], {"sessions.tsv": "participant_id|session_id|age 07|a|61 07|b|69"}),
        (["a", "b"], {"phenotype/x.tsv": "participant_id|session_id|age 07|ses-b|69 07|ses-a|61"}),
        (["01", "02"], {PEOPLE: "participant_id|age|age_ses02 07|61|69"}),
        (["pre", "post"], {PEOPLE: "participant_id|age_post|age_pre 07|69|61"}),
        (["wave1", "wave3"], {PEOPLE: "id|AgeCog_W1|AgeMRI_W1|AgeMRI_W2|AgeMRI_W3 07|60|61|65|69"}),
        (["M000", "M096"], {}),
        (["d0000", "d2922"], {}),
        (["20040501", "20120501"], {}),
        (
            ["a", "b"],
            {
                f"sub-07/ses-{s}/sub-07_ses-{s}_scans.tsv": f"filename|acq_time dwi/x.nii|{day}"
                for s, day in (("a", "1900-01-01"), ("b", "1908-01-02"))
            },
        ),
    ],
)
def test_a_later_visit_has_its_own_age(described, caplog, sessions, tables):
    assert ages(described(AT_61 | tables, sessions)) == [61, 69]
    assert not caplog.text


def test_an_undated_visit_is_named(described, caplog):
    assert ages(described(AT_61, ["pre", "post"])) == [61, 61]
    assert "sub-07_ses-post, 61 from participants.tsv" in caplog.text


def test_a_date_that_could_be_either_gives_no_age(described):
    scans = described(AT_61 | {SESSIONS: "session_id|date a|01/02/2004 b|03/04/2012"}, "ab")
    assert scans[1].age is None
    assert "day or the month" in scans[1].age_problem


@pytest.mark.parametrize(
    ("sessions", "tables", "message"),
    [
        ([""], {PEOPLE: "participant_id|age~(5-year~bins) 07|30-35"}, r"5-year bins.*age=none"),
        ([""], {PEOPLE: "participant_id|AgeMRI_W1|AgeMRI_W2 07|61|65"}, "W1.*W2.*--columns age="),
        ([""], {PEOPLE: "participant_id|age_scan|age_mri 07|61|65"}, "age_scan.*age_mri"),
        ([""], {PEOPLE: "participant_id|age P7|61"}, "P7.*sub-07.*--columns"),
        (["1", "2"], {PEOPLE: "participant_id|age_v0|age_v1 07|61|65"}, "age_v0"),
        (["1", "2"], {PEOPLE: "participant_id|age|age_followup 07|61|65"}, "age_followup"),
        (["1", "2"], AT_61 | {SESSIONS: "session_id|age one|61 two|69"}, "one, two.*ses-1, ses-2"),
        (["1", "2"], {LABELS: "id|session_id|dx 07|one|AD 07|two|AD"}, "07 one.*sub-07_ses-1"),
        (
            [""],
            {f"phenotype/{n}.tsv": f"participant_id|age 07|6{n}" for n in (1, 5)},
            "1.tsv.*5.tsv",
        ),
    ],
)
def test_a_doubt_stops_the_run_and_is_named(described, sessions, tables, message):
    with pytest.raises(TableError, match=message):
        described(tables, sessions)


def test_options_settle_a_doubt_and_are_marked_as_supplied(described):
    tables = {PEOPLE: "participant_id|AgeMRI_W1|AgeMRI_W2|sex 07|61|65|F"}
    (chosen,) = described(tables, age="AgeMRI_W2")
    assert (chosen.age, chosen.sex, chosen.supplied) == (65, "F", ("age",))
    assert described(tables, age="none")[0].age is None
    (labelled,) = described(tables | {LABELS: "id|age|sex 7|70|M"})
    assert (labelled.age, labelled.sex, labelled.supplied) == (70, "M", ("age", "sex"))


def test_ages_that_labels_do_not_give_stay(described):
    tables = {PEOPLE: "id|age|sex 07|61|F", LABELS: "id|age|sex 08|70|M", "sub-08/x": ""}
    (scan,) = described(tables)
    assert (scan.age, scan.sex, scan.supplied) == (61, "F", ())


def test_labels_override_an_age_and_the_disagreement_is_named(described, caplog):
    assert ages(described(AT_61 | {LABELS: "id|age 07|66"})) == [66]
    assert "sub-07, 66 against 61" in caplog.text


@pytest.mark.parametrize("rows", ["id|age 07|61", "id|session_id|age 07|a|61 07|b|61"])
def test_a_baseline_age_in_labels_leaves_later_visits_theirs(described, caplog, rows):
    scans = described({SESSIONS: "session_id|age a|61 b|69", LABELS: rows}, "ab")
    assert ages(scans) == [61, 69]
    assert "sub-07_ses-b, 61 against 69" in caplog.text


@pytest.mark.parametrize("own", [{}, {"sessions.tsv": "id|session_id|age ADNI002S0295|M012|75.3"}])
def test_adnimerge_matches_clinicas_names(described, caplog, own):
    rows = "RID|PTID|VISCODE|AGE|PTGENDER 295|002_S_0295|bl|74.3|Male 295|002_S_0295|m12|74.3|Male"
    scans = described(own | {LABELS: rows}, ["M000", "M012"], "ADNI002S0295")
    assert ages(scans) == [74.3, 75.3]
    assert [scan.sex for scan in scans] == ["M", "M"]
    assert "repeated on every visit" in caplog.text


def test_the_same_whole_age_within_a_year_is_no_repeat(described):
    assert ages(described({LABELS: "id|visit|age 07|bl|70 07|m06|70"}, ["M000", "M006"])) == [
        70,
        70,
    ]


def test_oasis_ids_match_clinicas(described):
    assert ages(described({LABELS: "ID|Age OAS1_0003_MR1|73"}, ["M000"], "OASIS10003")) == [73]
