"""NIfTI and MGZ files without BIDS."""

import gzip
import re

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from braingrade import Scan
from braingrade.imaging.reading import read_image
from braingrade.runtime.errors import UnusableScanError
from tests.helpers import ALL_MODELS, anat, command, table

CONFORMED = np.array([[-2.0, 0, 0, 30], [0, 0, 2, -20], [0, -2, 0, 10], [0, 0, 0, 1]])
VALUES = np.random.default_rng(0).integers(0, 999, (20, 24, 28), dtype=np.int16)


@given(st.text(st.characters(codec="utf-8", exclude_characters="/\\\0"), max_size=12))
def test_any_name_gives_a_bids_label_and_is_found_again_from_its_source(name):
    scan = Scan(f"/data/x{name}.nii.gz")
    assert re.fullmatch(r"sub-[a-zA-Z0-9+]+", scan.stem)
    assert Scan(scan.dataset / scan.source) == scan


def test_labels_of_names():
    names = ["002_S_0295_T1w.nii", "sub-01.nii.gz", "Müller 2.MGZ", "sub-01_ses-2_T1w.mgz"]
    assert [Scan(n).stem for n in names] == [
        "sub-002S0295",
        "sub-01",
        "sub-Muller2",
        "sub-01_ses-2",
    ]
    assert Scan("甲1.nii").stem != Scan("乙1.nii").stem


@pytest.fixture
def mgz(tmp_path):
    nib.MGHImage(VALUES, CONFORMED).to_filename(tmp_path / "orig.mgz")
    return tmp_path / "orig.mgz"


def test_mgz_is_read_as_nibabel_reorients_it(mgz):
    expected = nib.as_closest_canonical(nib.Nifti1Image(VALUES, CONFORMED))
    volume = read_image(mgz).volume
    np.testing.assert_array_equal(volume.data, expected.dataobj)
    np.testing.assert_allclose(volume.affine, expected.affine)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda raw: gzip.compress(raw)[:9000], "unreadable|truncated"),
        (lambda raw: gzip.compress(raw[:9000]), "unreadable|truncated"),
        (lambda raw: gzip.compress(raw[:50]), "unreadable"),
        (lambda raw: gzip.compress(b"text " * 99), "unreadable"),
        (lambda raw: gzip.compress(raw[:28] + bytes(2) + raw[30:]), "left and right"),
    ],
)
def test_a_damaged_mgz_is_refused(mgz, damage, cause):
    mgz.write_bytes(damage(gzip.decompress(mgz.read_bytes())))
    with pytest.raises(UnusableScanError, match=cause):
        read_image(mgz)


@pytest.mark.slow
def test_a_plain_image_gives_the_numbers_of_the_same_scan_in_bids(bids, out, tmp_path):
    image, results = tmp_path / "in/my scan.nii.gz", tmp_path / "out"
    image.parent.mkdir()
    image.symlink_to(anat(bids, "left"))
    options = "--age", 70, "--sex", "F", "--omp-nthreads", 1, *ALL_MODELS
    assert command("braingrade", image, results, "participant", *options).returncode == 0
    for name in ("predictions.tsv", "seg-braincolor_morph.tsv"):
        assert anat(results, "myscan", name).read_text() == anat(out, "left", name).read_text()
    assert command("braingrade", image.parent, results, "group").returncode == 0
    assert table(results / "group/qc.tsv")["source"].tolist() == [image.name]
