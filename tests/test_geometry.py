import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from braingrade.imaging import filters, geometry, resampling
from braingrade.imaging.components import flooded_solid, largest_solid
from braingrade.imaging.geometry import Grid, Volume
from braingrade.imaging.itk import itk_affine_bytes, read_itk_affine

seeds = st.integers(0, 2**31)


def random_affine(rng):
    affine = np.eye(4)
    sheared = np.diag(rng.uniform(0.7, 1.6, 3) * rng.choice([-1, 1], 3)) + rng.normal(
        0, 0.05, (3, 3)
    )
    affine[:3] = np.c_[Rotation.random(random_state=rng).as_matrix() @ sheared, rng.normal(0, 2, 3)]
    return affine


def random_volume(rng):
    values = rng.random(rng.integers(5, 12, 3), dtype=np.float32)
    return Volume(torch.from_numpy(values), random_affine(rng))


@given(seeds, st.sampled_from(["bilinear", "nearest"]), st.sampled_from(["zeros", "border"]))
def test_resampling_agrees_with_scipy(seed, mode, padding):
    rng = np.random.default_rng(seed)
    volume, target, to_source = (
        random_volume(rng),
        Grid((7, 6, 9), random_affine(rng)),
        random_affine(rng),
    )
    matrix = np.linalg.inv(volume.affine) @ to_source @ target.affine
    order, beyond = int(mode == "bilinear"), "grid-constant" if padding == "zeros" else "nearest"
    expected = ndimage.affine_transform(volume.data, matrix, 0, target.shape, None, order, beyond)
    found = resampling.resample(volume, target, to_source, mode, padding)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(seeds)
def test_carrying_labels_and_maps_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    labels = np.pad(rng.integers(0, 5, (4, 5, 3), dtype=np.uint8), 2)
    target = Grid((30, 30, 30), random_affine(rng)).crop((slice(-15, 15),) * 3)
    expected = ndimage.affine_transform(
        labels, target.affine, 0, target.shape, order=0, mode="grid-constant"
    )
    carried = resampling.carry(Volume(torch.from_numpy(labels), np.eye(4)), target).numpy()
    assert (carried != expected).sum() <= 1  # a point halfway between two voxels
    with_gaps = torch.from_numpy(np.where(labels > 0, labels, np.nan)).float()
    carried_map = resampling.carry(Volume(with_gaps, np.eye(4)), target).numpy()
    np.testing.assert_array_equal(carried_map, np.where(carried > 0, carried, np.nan))


@given(seeds)
def test_a_coarser_grid_keeps_values_at_their_place_in_the_world(seed):
    grid = Grid((12, 13, 15), random_affine(np.random.default_rng(seed)))
    coarse = resampling.shrink(Volume(geometry.grid_points(grid)[..., 1], grid.affine), 3)
    assert coarse.data.numel() < np.prod(grid.shape)
    np.testing.assert_allclose(coarse.data, geometry.grid_points(coarse.grid)[..., 1], atol=1e-4)


@given(seeds)
def test_filters_agree_with_scipy(seed):
    data = torch.from_numpy(np.random.default_rng(seed).random((9, 7, 11), dtype=np.float32))
    tent = ndimage.convolve(
        data.numpy(), np.einsum("i,j,k", *[[0.25, 0.5, 0.25]] * 3), mode="constant"
    )
    np.testing.assert_allclose(filters.halve(data), tent[::2, ::2, ::2], atol=1e-5)
    assert torch.equal(filters.halve(data > 0.1), filters.halve((data > 0.1).float()))
    smooth = ndimage.gaussian_filter(data.numpy(), 1.2, mode="constant", radius=3)
    np.testing.assert_allclose(filters.gaussian(data, 1.2), smooth, atol=1e-5)
    grown = ndimage.binary_dilation(data.numpy() > 0.99, np.ones((5, 5, 5)))
    np.testing.assert_array_equal(filters.dilate(data > 0.99, 2), grown)
    between = ndimage.map_coordinates(data.numpy(), np.indices((17, 13, 21)) / 2, order=1)
    np.testing.assert_allclose(resampling.double(data), between, atol=1e-5)


@pytest.mark.ants
def test_ants_moves_points_as_our_affine_does(tmp_path):
    import ants

    affine, point, lps = (
        random_affine(np.random.default_rng(0)),
        np.array([10.0, -20, 5]),
        [-1, -1, 1],
    )
    path = tmp_path / "ours.mat"
    path.write_bytes(itk_affine_bytes(affine))
    moved = np.multiply(ants.read_transform(str(path)).apply_to_point(point * lps), lps)
    assert moved == pytest.approx(affine[:3, :3] @ point + affine[:3, 3], abs=1e-4)

    theirs = ants.create_ants_transform(
        matrix=affine[:3, :3], translation=(1, 2, 3), center=(4, 5, 6)
    )
    ants.write_transform(theirs, str(path))
    expected = np.multiply(theirs.apply_to_point(point * lps), lps)
    assert (read_itk_affine(path) @ [*point, 1])[:3] == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 1000), st.floats(0.0, 0.6))
def test_flooding_finds_the_solid_that_the_libraries_find(seed, density):
    mask = torch.from_numpy(np.random.default_rng(seed).random((9, 10, 11)) < 0.3 * density)
    mask[1:7, 1:7, 1:7], mask[3:5, 3:5, 3 : 5 + seed % 4] = True, False  # a hole, or a pit
    assert torch.equal(flooded_solid(mask), largest_solid(mask))
    assert not flooded_solid(mask & False).any()


@given(seeds, st.permutations(range(3)))
def test_a_bounding_box_is_scipys_in_any_memory_order(seed, order):
    rng = np.random.default_rng(seed)
    mask = np.zeros((7, 9, 11), dtype=bool)
    mask[tuple(rng.integers(size, size=3) for size in mask.shape)] = True
    found = geometry.bounding_box(torch.from_numpy(mask).permute(*order))
    assert found == ndimage.find_objects(mask.transpose(order).astype(int))[0]
