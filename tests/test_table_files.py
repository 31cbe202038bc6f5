"""Tables of labels, saved as people and spreadsheets save them."""

import csv
import io
from datetime import date

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from braingrade import Labelling, Phenotypes, Scan, label_scans
from braingrade.cohort.classes import sample_of
from braingrade.cohort.visit_times import parse_date
from braingrade.runtime.errors import CohortError, TableError
from tests.helpers import anat, dataset

HEADER = ["Participant ID", "Âge", "Sex", "diagnosis", "note"]
ROWS = [HEADER, [1, 72.5, "w", "AD", "moved; a little, twice"], [2, 64, "männlich", "CN", ""]]
RIGHT = [(72.5, "F", "AD"), (64, "M", "CN")]
TITLES = [[], [["Memory study, wave 2"], []], [["Subject"], ["File", "export.xlsx"]]]


@pytest.fixture
def root(tmp_path):
    return dataset(tmp_path / "in", "sub-01/anat/x", "sub-02/anat/x")


def facts(root, labels, columns=None):
    tables = Phenotypes(root, labels, columns)
    scans = tables.describe_all([Scan(anat(root, label)) for label in ("01", "02")])
    return [(scan.age, scan.sex, tables.text(scan, "diagnosis")) for scan in scans]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 1, row)
    return path


@given(
    ages=st.tuples(st.integers(180, 999), st.integers(180, 999)),
    delimiter=st.sampled_from(",;\t"),
    point=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(TITLES),
    order=st.permutations(range(len(HEADER))),
    suffix=st.sampled_from([".csv", ".tsv", ".txt"]),
)
def test_any_saved_text_gives_what_was_typed(
    tmp_path_factory, ages, delimiter, point, encoding, ending, quoting, title, order, suffix
):
    root = dataset(tmp_path_factory.mktemp("in"), "sub-01/anat/x", "sub-02/anat/x")
    typed = [f"{age // 10}{point}{age % 10}" for age in ages]
    rows = [HEADER, *([row[0], age, *row[2:]] for row, age in zip(ROWS[1:], typed, strict=True))]
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([*title, *([row[at] for at in order] for row in rows)])
    (labels := root / f"labels{suffix}").write_bytes(stream.getvalue().encode(encoding))
    assert facts(root, labels) == [(ages[0] / 10, "F", "AD"), (ages[1] / 10, "M", "CN")]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffStudy;;;\r\n\r\nparticipant_id;Age;Sex;diagnosis\r\n01;72,5;w;AD\r\n02;64;m;CN\r\n",
        "sep=;\nsubject;age;gender;diagnosis\n1.0;72.5;F;AD\n2.0;64;M;CN\n;;;\n",
        "id,age,PTGENDER,diagnosis\n,(months),,\n1,870,Female,AD\n2,768,Male,CN\nAs of May\n",
        ",id,age_months,M/F,diagnosis,scan\n0,1,870,F,AD,T1w\n1,2,768,M,CN,T1w\n",
        'ID,Age (years),"SEX_ID (1=m, 2=f)",diagnosis\nSUB_01,72.5,2,AD\nsub02,64,1,CN\n',
    ],
)
def test_layouts(root, text):
    (root / "labels.csv").write_text(text, "utf-8")
    assert facts(root, root / "labels.csv") == RIGHT


def test_a_foreign_code_page_leaves_ids_and_numbers_right(root):
    text = "id,name,age,sex,diagnosis\n1,Иванова,72.5,F,AD\n2,Петров,64,M,CN\n"
    (root / "labels.csv").write_bytes(text.encode("cp1251"))
    assert facts(root, root / "labels.csv") == RIGHT


@pytest.mark.parametrize("title", TITLES)
def test_a_workbook_with_a_sheet_that_explains_the_columns(root, title):
    key = [["Column", "Meaning"], ["Participant ID", "As on the form"], ["Sex", "m or w"]]
    assert facts(root, workbook(root / "labels.xlsx", key=key, people=[*title, *ROWS])) == RIGHT


def test_two_sheets_of_people_are_refused_by_name(root):
    with pytest.raises(TableError, match="sheets spring and autumn"):
        facts(root, workbook(root / "labels.xlsx", spring=ROWS, autumn=ROWS))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("l.xlsx", "id,age\n", "cannot be read as a workbook"),
        ("l.csv", "code,age\n1,70\n", "It has: code, age.*--columns participant_id="),
        ("l.csv", "id,age\n1,72,5\n2,64\n3,60\n", "more cells"),
        ("l.csv", "id,visit,age\n1,a,70\n,b,72\n", "'b 72' has no id"),
        ("l.csv", 'id,note,age\n1,"a,70\n2,b",64\n', "stray"),
        ("l.csv", "id,age\n002_S_0001,70\n", "002_S_0001.*sub-01"),
    ],
)
def test_what_cannot_be_read_is_named(root, name, text, cause):
    (root / name).write_text(text)
    with pytest.raises(TableError, match=f"{name}.*{cause}"):
        facts(root, root / name)


def test_columns_say_which_is_which(root):
    text = "id,record_id,age,Years,G,DX\n2,1,5,72.5,F,AD\n1,2,6,64,M,CN\n"
    (root / "labels.csv").write_text(text)
    columns = {"participant_id": "record_id", "age": "years", "sex": "G", "diagnosis": "DX"}
    assert facts(root, root / "labels.csv", columns) == RIGHT


def test_coded_sex_needs_levels(root, caplog):
    (root / "participants.tsv").write_text("participant_id\tsex\n01\t1\n02\t2\n")
    assert [sex for _, sex, _ in facts(root, None)] == [None, None]
    assert "participants.json" in caplog.text
    (root / "participants.json").write_text('{"sex": {"Levels": {"1": "Female", "2": "male"}}}')
    assert [sex for _, sex, _ in facts(root, None)] == ["F", "M"]


def test_spanish_m_is_not_taken_for_a_man(root):
    (root / "participants.tsv").write_text("participant_id\tsexo\n01\tM\n02\tH\n")
    assert [sex for _, sex, _ in facts(root, None)] == [None, "M"]


def test_ages_and_labels_under_phenotype(root):
    (root / "phenotype").mkdir()
    (root / "phenotype/notes.tsv").write_text("not a table of people\n")
    (root / "phenotype/a.tsv").write_text("participant_id\tage\tsex\n01\t72.5\tF\n02\t64\tM\n")
    (root / "phenotype/b.tsv").write_text("participant_id\tdiagnosis\nsub-01\tAD\nsub-02\tCN\n")
    assert facts(root, None) == RIGHT


def test_values_can_be_given_names(root):
    (root / "participants.tsv").write_text("participant_id\tdx\tdx_bl\n01\t1.0\tAD\n02\t0\tCN\n")
    scans, tables = [Scan(anat(root, label)) for label in ("01", "02")], Phenotypes(root)
    labelling = Labelling("dx", ("0=CN", "1=AD"))
    assert labelling.classes == ("CN", "AD")
    assert [item.is_patient for item in label_scans(scans, tables, labelling)[0]] == [True, False]
    assert Labelling(classes=("CDR=0", ">=1")).values == ["CDR=0", ">=1"]
    with pytest.raises(CohortError, match="must differ"):
        label_scans(scans, tables, Labelling("dx", ("0=AD", "1=AD")))
    with pytest.raises(CohortError, match="could also be dx_bl"):
        label_scans(scans, tables, Labelling("dx"))


def test_plain_images_of_one_person_stay_in_one_fold(tmp_path):
    scans = [Scan(tmp_path / name) for name in ("a.nii", "b.nii", "c.nii")]
    for scan in scans:
        scan.path.touch()
    (tmp_path / "l.csv").write_text("subject,file,diagnosis\np,a.nii,AD\nq,b.nii,CN\np,c.nii,AD\n")
    found, _ = label_scans(scans, Phenotypes(tmp_path, tmp_path / "l.csv"), Labelling())
    assert sample_of(found).person.tolist() == [0, 1, 0]


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%dT10:00:00Z", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y"]),
)
def test_dates_parse_back(day, form):
    column = [date(2020, 1, 31).strftime(form)]
    assert parse_date(day.strftime(form), lambda: column) == day
