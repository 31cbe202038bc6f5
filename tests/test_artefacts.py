"""Each measure of artefacts, on images whose true value is known."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from benchmarks.quality_damage import Head, motion
from braingrade.imaging.artefacts.gaps import cut_surface_cm2, missing_slices, zeroed_white_cm2
from braingrade.imaging.artefacts.motion import ghost_level, measure_motion, ringing
from braingrade.imaging.artefacts.sharpness import smoothness_mm
from braingrade.imaging.artefacts.values import measure_values
from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import HALF_GRID, WORKING_GRID, Volume, grid_points
from braingrade.imaging.limits import MOTION, WRAPPED, ZEROED_WHITE
from braingrade.imaging.overflow import undo_overflow
from braingrade.imaging.regions import regions
from braingrade.imaging.template import template

EVERYWHERE = torch.ones(HALF_GRID.shape, dtype=torch.bool)


@pytest.fixture(scope="module")
def atlas():
    return regions(torch.device("cpu"))


@pytest.fixture(scope="module")
def brain(atlas):
    """The template at 2 mm, with white matter at 250."""
    image = halve(template())
    return Volume(image * 250 / image[atlas.white].median(), HALF_GRID.affine)


def stored(values):
    return Volume(torch.from_numpy(values.astype(np.float32)), HALF_GRID.affine)


@pytest.mark.parametrize(("unsigned", "signed"), [("u2", "i2"), ("u1", "i1")])
@pytest.mark.parametrize("peak", [0.52, 1.0])
def test_an_overflow_is_repaired_exactly(brain, unsigned, signed, peak):
    true = (brain.data / brain.data.max() * peak * np.iinfo(unsigned).max).numpy().astype(unsigned)
    repaired, count = undo_overflow(stored(true.view(signed)))
    np.testing.assert_array_equal(repaired.data, true)
    assert count == (true > np.iinfo(signed).max).sum() > 0


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 65535 - 32768,
        lambda x: np.where(x > 0, x * 32767, -32768),
        lambda x: x * 4095 - 2048,
        lambda x: x * 255 - 128,
    ],
    ids=["the whole signed range", "padding", "MP2RAGE", "signed bytes"],
)
def test_true_negatives_stay(brain, change):
    image = stored(change((brain.data / brain.data.max()).numpy()).round())
    assert undo_overflow(image) == (image, 0)


def test_saturation_is_the_share_that_was_clipped(brain, atlas):
    points, ceiling = atlas.points[atlas.core], brain.data[atlas.core].quantile(0.8)
    clipped = brain.with_data(brain.data.clamp(max=ceiling) + 1000)
    assert measure_values(clipped, points)["SaturatedShare"] == pytest.approx(0.2, abs=0.01)
    assert measure_values(brain, points)["SaturatedShare"] < 0.005


def test_a_plateau_below_the_brightest_voxels_is_no_saturation(brain, atlas):
    points, plateau = atlas.points[atlas.core], brain.data[atlas.core].quantile(0.8)
    levelled = brain.data.clamp(max=plateau)
    levelled[:2] = 2 * plateau
    assert measure_values(brain.with_data(levelled), points)["SaturatedShare"] == 0


def test_few_grey_levels_are_no_saturation(brain, atlas):
    points, coarse = atlas.points[atlas.core], (brain.data / 34).round()
    assert (coarse[atlas.core] == coarse[atlas.core].quantile(0.999)).float().mean() > 0.03
    assert measure_values(brain.with_data(coarse), points)["SaturatedShare"] == 0


def test_values_that_start_again_from_zero_are_found(brain, atlas):
    points = atlas.points[atlas.core]
    assert measure_values(brain, points)["WrappedShare"] < WRAPPED.high / 5
    assert measure_values(brain.with_data(brain.data % 255), points)["WrappedShare"] > WRAPPED.high


@pytest.mark.parametrize(("axis", "count", "kept"), [(0, 1, 0), (1, 12, 0), (2, 3, 0.2)])
def test_blank_and_dark_slices_are_counted_whatever_the_offset(brain, axis, count, kept):
    data = brain.data.clone()
    data.narrow(axis, 30, count).mul_(kept)
    assert missing_slices(brain.with_data(data + 100)) == count


def test_the_end_of_a_cropped_image_is_no_missing_slice(brain, atlas):
    assert missing_slices(brain.with_data(brain.data * (atlas.points[..., 2] < 50))) == 0


def test_a_cut_has_the_area_of_the_brain_in_its_plane(brain, atlas):
    zeros = torch.zeros_like(EVERYWHERE)
    zeros[:, 88:] = True
    image = brain.data * ~zeros
    face = brain.data[:, 87]
    assert cut_surface_cm2(zeros, image, EVERYWHERE) == pytest.approx(
        0.04 * int((face[atlas.core[:, 87]] > 120).sum()), rel=0.05
    )
    assert cut_surface_cm2(zeros, image, ~zeros.roll(-2, 1)) == 0
    white = 0.04 * int((face > 215).sum())
    assert 0.5 * white < zeroed_white_cm2(brain.with_data(image), image, EVERYWHERE) <= white
    assert zeroed_white_cm2(brain, brain.data, EVERYWHERE) < 0.5


def test_scattered_zeros_in_a_large_ventricle_are_no_cut(brain, atlas):
    pool = (atlas.points - torch.tensor([30, -20, 28])).norm(dim=-1) < 20
    chance = torch.rand(pool.shape, generator=torch.manual_seed(0))
    dark, hole = (brain.data.where(~pool, 5.0 * (chance > zeros)) for zeros in (0.15, 1))
    areas = [zeroed_white_cm2(brain.with_data(each), each, EVERYWHERE) for each in (dark, hole)]
    assert areas[0] < 0.03 * areas[1]
    assert areas[1] > ZEROED_WHITE.high


@pytest.mark.parametrize(("fwhm_mm", "noise"), [(4, 0), (4, 0.5), (7, 0.1)])
def test_smoothness_is_the_width_of_the_kernel_whatever_the_noise(fwhm_mm, noise):
    rng, spacing = np.random.default_rng(0), 1.2
    field = ndimage.gaussian_filter(rng.normal(size=(70,) * 3), fwhm_mm / 2.3548 / spacing)
    values = field / field.std() + noise * rng.normal(size=field.shape)
    image = Volume(torch.from_numpy(values).float(), np.diag([spacing] * 3 + [1]))
    points = grid_points(image.grid).view(-1, 3)
    assert smoothness_mm(image, points) == pytest.approx(fwhm_mm, rel=0.07)


@pytest.mark.parametrize("masked", [False, True])
def test_a_ghost_is_measured_against_white_matter_and_a_noise_floor_is_none(masked):
    grid = WORKING_GRID.every(4).crop((slice(-15, 60), slice(-15, 70), slice(0, 60)))
    points = grid_points(grid)
    head = points.norm(dim=-1) < 60
    still = torch.where(head, 200.0, 20.0) * ((points[..., 0] < 40) | head | (not masked))
    ghosted = still + 30 * ((points[..., 1] > 50) & ~head & (still > 0))
    assert ghost_level(Volume(still, grid.affine), points[head]) == 0
    assert ghost_level(Volume(ghosted, grid.affine), points[head]) == pytest.approx(30 / 200)


def test_ringing_compares_bright_lines_with_dark_ones(atlas):
    image = torch.full(HALF_GRID.shape, 200.0)
    image[::12] -= 100
    image[6::12] += 80
    assert ringing(image, atlas.upper) == pytest.approx(80 / 100)
    image[6::12] += 40
    assert ringing(image, atlas.upper) == pytest.approx(120 / 100)


def test_simulated_motion_raises_the_index_and_large_ventricles_do_not(brain, atlas):
    moved = [motion(Head(brain, EVERYWHERE), mm, 30, axis=1) for mm in (0, 1, 3)]
    indices = [measure_motion(image, atlas.upper)["MotionIndex"] for image in moved]
    assert indices[0] < indices[1] < indices[2]
    pool = ((atlas.points - torch.tensor([0, -15, 20])) / torch.tensor([30, 50, 15])).norm(dim=-1)
    atrophied = brain.data.lerp(torch.tensor(60.0), (10 * (1 - pool)).clamp(0, 1))
    index = measure_motion(atrophied, atlas.upper)["MotionIndex"]
    assert indices[0] - 0.02 < index < MOTION.warn_high
