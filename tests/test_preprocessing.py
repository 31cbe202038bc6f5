"""Simulated heads, whose true pose and bias are known."""

import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from braingrade.imaging.denoising import denoise, estimate_noise
from braingrade.imaging.geometry import WORKING_GRID, Volume, grid_points
from braingrade.imaging.intensity import fit_tissues, standardise
from braingrade.imaging.linknet import read_linknet
from braingrade.imaging.masking import network_path
from braingrade.imaging.preprocessing import preprocess
from braingrade.imaging.resampling import resample
from braingrade.imaging.template import template, template_brain
from braingrade.simulation import SimulatedPerson, simulate_head

PERSON = SimulatedPerson(70, "F", (0.0, 0.0), seed=5)


def largest_error_mm(found, true):
    points = np.c_[
        grid_points(WORKING_GRID)[template_brain()][::997],
        np.ones(int(template_brain().sum() - 1) // 997 + 1),
    ]
    return np.linalg.norm(points @ (found - true).T, axis=1).max()


@pytest.mark.slow
@pytest.mark.parametrize("degrees", [(0, 0, 0), (30, 0, 0), (-20, 15, 20)])
def test_a_tilted_head_far_from_the_origin_is_registered(degrees):
    head, true = simulate_head(PERSON, voxel_mm=2)
    tilt, away = np.eye(4), np.eye(4)
    tilt[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    away[:3, 3] = 400, -300, 200
    room = head.grid.crop(tuple(slice(-12, size + 12) for size in head.grid.shape))
    scan, _ = preprocess(Volume(resample(head, room, np.linalg.inv(tilt)), away @ room.affine))
    assert largest_error_mm(scan.to_native, away @ tilt @ true) < 2
    assert not scan.stripped


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 15])
def test_a_stripped_brain_is_recognised(noise):
    head, true = simulate_head(PERSON, voxel_mm=2)
    brain = resample(Volume(template_brain(), WORKING_GRID.affine), head.grid, np.linalg.inv(true))
    background = noise * torch.rand(brain.shape, generator=torch.manual_seed(0))
    scan, _ = preprocess(head.with_data(head.data * (brain > 0.5) + background))
    assert scan.stripped
    assert scan.coverage[template_brain()].all()
    assert largest_error_mm(scan.to_native, true) < 2


@pytest.mark.ants
def test_the_ants_recipe_finds_the_true_pose_despite_shear():
    head, true = simulate_head(PERSON, voxel_mm=3)
    shear = np.eye(4)
    shear[0, 1] = 0.05
    scan, _ = preprocess(Volume(head.data, shear @ head.affine), "ants")
    assert largest_error_mm(scan.to_native, shear @ true) < 3
    assert scan.image[template("wm") > 0.95].median() == pytest.approx(250, abs=15)


def test_the_masking_network_gives_what_deepbets_torchscript_gave():
    image = torch.nn.functional.adaptive_avg_pool3d(template("t1").float()[None, None], 64)
    brain = read_linknet(network_path())(image / image.max())[0, 1]
    octants = brain.reshape(2, 32, 2, 32, 2, 32).mean((1, 3, 5)).flatten()
    from_torch_2_13 = [0.39493, 0.2443, 0.23428, 0.2112, 0.34961, 0.15136, 0.1858, 0.03455]
    assert octants.tolist() == pytest.approx(from_torch_2_13, abs=1e-4)


def test_a_bias_field_is_found_and_tissues_land_on_their_levels():
    grey, white = template("gm") > 0.5, template("wm") > 0.5
    phantom = 20.0 * template_brain() + 40 * grey + 80 * white
    x, y, _ = grid_points(WORKING_GRID).movedim(-1, 0)
    biased = phantom * (1 + 0.2 * x / 70) * (1 + 0.1 * (y / 60).cos())
    tissues = fit_tissues(biased, template_brain())
    result = standardise(biased / tissues.field, tissues.grey, tissues.white)
    assert biased[white].std() / biased[white].mean() > 0.08
    assert result[white].std() / result[white].mean() < 0.02
    assert [result[grey].median(), result[white].median()] == pytest.approx([150, 250], abs=4)


def test_denoising_removes_noise_and_keeps_edges():
    clean = torch.full((40, 40, 40), 50.0)
    clean[20:] = 100
    noisy = clean + 5 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    noise = estimate_noise(noisy, clean > 0)
    assert noise == pytest.approx(5, rel=0.05)
    error = denoise(noisy, noise) - clean
    assert error.std() < 2
    assert error[19].mean().abs() < 0.5


def test_denoising_is_non_local_means_in_every_slice():
    noisy = np.random.default_rng(0).normal(0, 1.3, (40, 9, 9)).astype(np.float32)
    found = denoise(torch.from_numpy(noisy), 1.0)
    steps = [step for step in itertools.product((-1, 0, 1), repeat=3) if np.abs(step).sum() <= 2]
    for x in range(2, 38):
        patches = np.stack([noisy[x + a - 1 :, 3 + b :, 3 + c :][:3, :3, :3] for a, b, c in steps])
        distances = np.square(patches - noisy[x - 1 : x + 2, 3:6, 3:6]).mean((1, 2, 3))
        weights = np.exp(np.minimum(1 - distances / 2, 0))
        expected = np.average(patches[:, 1, 1, 1], weights=weights)
        assert found[x, 4, 4] == pytest.approx(expected, abs=1e-5)
