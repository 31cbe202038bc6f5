"""Lists and tables of scans to leave out."""

import pytest

from bids_app.selection import excluded
from braingrade.cohort.exclusions import Rating, read_ratings
from braingrade.runtime.errors import BraingradeError

A, B, C = SOURCES = [
    "sub-01/ses-M000/anat/sub-01_ses-M000_T1w.nii.gz",
    "sub-01/ses-M012/anat/sub-01_ses-M012_T1w.nii.gz",
    "sub-02/anat/sub-02_T1w.nii.gz",
]
QC = "participant_id\tsource\treasons\texcluded\n"


def qc(marks):
    return QC + "".join(f"x\t{source}\tn/a\t{mark}\n" for source, mark in marks.items())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (qc({A: "true", B: "false", C: "TRUE"}), {A, C}),
        (qc(dict.fromkeys(SOURCES, "false")), set()),
        (qc({B: "false"}), {B}),  # a row cut from the group's table
        (f"source,excluded\n{B},false\n", set()),
        (f"source;rating;comment\n{A};accept;\n{B};Reject;moved\n{C};;\n", {B}),
        (f"source,rating\n{A},accept\n", set()),
        ("Left out\n\nSubject,Visit\n1,m12\n2,\n", {B, C}),
        ("# moved, badly\nsub-01_ses-M000\n02\n", {A, C}),
        ("sub-01\tmoved\n", {A, B}),
        ("", set()),
    ],
)
def test_files(tmp_path, text, expected):
    (tmp_path / "out.txt").write_text(text)
    assert excluded(SOURCES, [str(tmp_path / "out.txt")]) == expected


def test_columns_say_which_is_which(tmp_path):
    (tmp_path / "out.csv").write_text("record_id,drop\n1,no\n2,yes\n")
    columns = {"participant_id": "record_id", "excluded": "drop"}
    assert excluded(SOURCES, [str(tmp_path / "out.csv")], columns) == {C}


def test_plain_images_are_named_whole():
    sources = ["a.nii", "a_2.nii.gz", "b v1.2.mgz"]
    assert excluded(sources, ["a"]) == {"a.nii"}
    assert excluded(sources, ["sub-a2", "b v1.2.mgz"]) == {"a_2.nii.gz", "b v1.2.mgz"}


def test_ratings(tmp_path):
    path = tmp_path / "ratings.tsv"
    assert read_ratings(path) == {}
    path.write_text(f"source\trating\tcomment\n{A}\treject\tmoved\n{B}\taccept\t\n{C}\t\tlater\n")
    assert read_ratings(path) == {A: Rating(True, "moved"), B: Rating(False)}


@pytest.mark.parametrize(
    ("rows", "cause"), [(f"{A},maybe", "accept or reject"), (f"{A},accept\n{A},reject", "disagree")]
)
def test_an_unclear_rating_is_refused(tmp_path, rows, cause):
    (tmp_path / "ratings.tsv").write_text(f"source,rating\n{rows}\n")
    with pytest.raises(BraingradeError, match=cause):
        read_ratings(tmp_path / "ratings.tsv")
