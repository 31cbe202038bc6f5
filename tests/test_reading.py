import gzip

import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from braingrade.imaging.conforming import conform
from braingrade.imaging.geometry import Grid, Volume, grid_points
from braingrade.imaging.reading import read_image
from braingrade.runtime.errors import UnusableScanError

VALUES = np.random.default_rng(0).integers(0, 500, (20, 24, 22)).astype(np.int16)
AFFINE = np.array([[2, 0.1, 0, -20], [0, 2, 0.2, -30], [0, 0, 2.5, -10], [0, 0, 0, 1]])


def clean():
    return nib.Nifti1Image(VALUES, AFFINE)


def assert_reads_as_clean(path):
    volume = read_image(path).volume
    np.testing.assert_allclose(volume.data, VALUES, atol=0.02)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_any_storage_order(tmp_path_factory, axes, flips):
    path = tmp_path_factory.getbasetemp() / "order.nii"
    clean().to_filename(path)
    fingerprint = read_image(path).fingerprint
    clean().as_reoriented(np.c_[axes, flips]).to_filename(path)
    assert_reads_as_clean(path)
    assert read_image(path).fingerprint == fingerprint


def in_metres():
    image = nib.Nifti1Image(VALUES, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter", "sec")
    return image


def big_endian():
    return nib.Nifti1Image(VALUES, AFFINE, nib.Nifti1Header(endianness=">"))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize(
    "make",
    [
        in_metres,
        big_endian,
        lambda: nib.Nifti2Image(VALUES, AFFINE),
        lambda: nib.Nifti1Image(VALUES[..., None], AFFINE),
        lambda: nib.Nifti1Image(VALUES.astype(np.float32), AFFINE, dtype=np.int16),  # scl_slope
    ],
)
def test_other_encodings(tmp_path, make, suffix):
    make().to_filename(tmp_path / f"a{suffix}")
    assert_reads_as_clean(tmp_path / f"a{suffix}")


def test_values_that_are_not_finite_are_replaced_and_counted(tmp_path):
    values = VALUES.astype(np.float32)
    values[0, 0, :3] = np.nan, np.inf, -np.inf
    nib.Nifti1Image(values, AFFINE).to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert image.nonfinite_voxels == 3
    assert image.volume.data[0, 0, :4].tolist() == [0, 0, 0, VALUES[0, 0, 3]]


def with_header(**fields):
    header = clean().header
    for name, value in fields.items():
        header[name] = value
    return gzip.compress(header.binaryblock + bytes(4) + VALUES.tobytes("F"))


def with_wrong_checksum():
    content = gzip.compress(clean().to_bytes())
    return content[:-8] + bytes(4) + content[-4:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(clean().to_bytes())[:9000], "truncated"),
        (gzip.compress(clean().to_bytes()[:9000]), "truncated"),
        (with_wrong_checksum(), "damaged"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not a NIfTI"),
        (gzip.compress(nib.Nifti1Image(np.stack([VALUES] * 2, -1), AFFINE).to_bytes()), "one 3D"),
        (with_header(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "over the limit"),
        (with_header(sform_code=0, qform_code=0), "left and right"),
        (with_header(qform_code=1, pixdim=[-1, 2, 2, 2.5, 1, 1, 1, 1]), "opposite handedness"),
        (with_header(srow_x=[0, 0, 0, 0]), "degenerate"),
        (with_header(xyzt_units=1), "field of view"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_name_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.nii.gz").write_bytes(content)
    with pytest.raises(UnusableScanError, match=f"bad.nii.gz.*{cause}"):
        read_image(tmp_path / "bad.nii.gz")


def test_a_dangling_link_names_datalad(tmp_path):
    (tmp_path / "a.nii.gz").symlink_to(".git/annex/objects/absent")
    with pytest.raises(UnusableScanError, match="datalad get"):
        read_image(tmp_path / "a.nii.gz")


def test_a_negative_offset_is_removed():
    padded = torch.from_numpy(np.pad(VALUES, 4)).float()
    assert torch.equal(conform(Volume(padded - 1024, AFFINE)).data, padded)


@pytest.mark.parametrize("mm", [0.4, 0.5, 0.7])
def test_fine_voxels_become_about_one_millimetre_in_place(mm):
    grid = Grid((60, 61, 62), np.diag([mm, mm, mm, 1]))
    result = conform(Volume(grid_points(grid)[..., 0] + 5, grid.affine))
    assert result.grid.spacing == pytest.approx(1, abs=0.21)
    inner = (slice(3, -3),) * 3
    np.testing.assert_allclose(
        result.data[inner], grid_points(result.grid)[inner][..., 0], atol=1e-3
    )
